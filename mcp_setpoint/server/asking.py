"""Asking the user through the client. An answer does not prove that a person gave it, so none approves an action."""

from typing import Any

from mcp.server.elicitation import AcceptedElicitation
from mcp.server.mcpserver import Context, Elicit, ElicitationResult
from pydantic import BaseModel, Field

from mcp_setpoint.evals.accepting import Amendment, digest
from mcp_setpoint.gate.drafts import Draft
from mcp_setpoint.rules.gate.setpoint import Kind
from mcp_setpoint.text import inert, some_of


class Answer(BaseModel):
    confirm: bool = Field(default=False, title="Yes, I agree")


def ask(context: Context[Any, Any], question: str | None) -> Elicit[Answer] | Answer:
    """A client that cannot ask, or nothing to ask, is a no."""
    capabilities = context.client_capabilities
    forms = capabilities and capabilities.elicitation
    if question and forms and (forms.form is not None or forms.url is None):
        return Elicit(inert(question), Answer)
    return Answer()


def agreed(result: ElicitationResult[Answer]) -> bool:
    return isinstance(result, AcceptedElicitation) and result.data.confirm


def about_changes(proposed: list[Amendment]) -> str | None:
    """The SDK ties an answer to its question's text, and the digest ties that to the files' content."""
    changes = [f"{change.path} ({change.what})" for amendment in proposed for change in amendment.changes]
    question = f'Locked evals have changed: {some_of(changes, most=12)}. Do they now define "done"?'
    question += f" [{digest(proposed)[:12]}]"
    return question if changes else None


def about_draft(draft: Draft | None) -> str | None:
    if draft is None:
        return None
    kind, name, criteria = draft.setpoint[:3]
    listed = f" Its criteria: {some_of(criteria, most=8)}." if kind is Kind.PLAN else ""
    why = f"You are asked because {draft.why}. [{draft.digest[:12]}]"
    return f'Does this {kind} define "done" for the task? {name}.{listed} {why}'
