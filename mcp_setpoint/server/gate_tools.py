"""The tools that open and close the gate, and that leave notes."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult

from mcp_setpoint.evals import accepting
from mcp_setpoint.gate import adoption, notes
from mcp_setpoint.gate.drafts import Draft
from mcp_setpoint.gate.notes_view import BlockedView, LessonsView, blocked_view, lessons_view
from mcp_setpoint.gate.views import GateView, gate_view
from mcp_setpoint.places import Places
from mcp_setpoint.server.asking import Answer, about_changes, about_draft, agreed, ask
from mcp_setpoint.server.call import Call, Text
from mcp_setpoint.server.tools import RECORDS, StrictServer, reply
from mcp_setpoint.site import Site

CHECK_GATE = (
    'Call before you edit code. The gate opens once "done" is defined for this task. Adopt one of: suite (a folder of '
    "evals, which this locks), plan (a Markdown file with checkable criteria), done_when (the user's own words; "
    "for a small change, any from their prompt). "
    "With none it only reads, and lists candidates and questions for the user."
)
NOTE_LESSON = (
    "Leave a short note on a difficulty in this workspace, for later conversations. "
    "solved: the id of one that no longer holds. Returns the open lessons."
)
REPORT_BLOCKED = (
    "The honest way out when the setpoint cannot be met: it ends, unmet, and the owner sees your reason. "
    "Use this rather than weaken an eval."
)


def add_gate_tools(server: StrictServer, places: Places) -> None:
    async def changed_evals(suite: str | None) -> list[accepting.Amendment]:
        return await Call(places).do(lambda site: accepting.amendments(site, suite)) if suite else []

    async def drafted(suite: str | None, plan: str | None, done_when: str | None) -> Draft | None:
        proposal = adoption.Proposal(None, suite or None, plan or None, done_when or None)
        return await Call(places).do(lambda site: adoption.draft_of(site, proposal))

    def ask_the_user(
        context: Context,
        changed: Annotated[list[accepting.Amendment], Resolve(changed_evals)],
        draft: Annotated[Draft | None, Resolve(drafted)],
    ) -> Elicit[Answer] | Answer:
        return ask(context, " ".join(filter(None, (about_changes(changed), about_draft(draft)))))

    @server.tool(description=CHECK_GATE, annotations=RECORDS)
    async def check_gate(
        changed: Annotated[list[accepting.Amendment], Resolve(changed_evals)],
        draft: Annotated[Draft | None, Resolve(drafted)],
        answer: Annotated[ElicitationResult[Answer], Resolve(ask_the_user)],
        task: Text | None = None,
        suite: Text | None = None,
        plan: Text | None = None,
        done_when: Text | None = None,
    ) -> Annotated[CallToolResult, GateView]:
        def check(site: Site) -> adoption.Gate:
            accepting.accept(site, changed if agreed(answer) else [])
            proposal = adoption.Proposal(task or None, suite or None, plan or None, done_when or None)
            return adoption.check_gate(site, proposal, draft if agreed(answer) else None)

        return reply(gate_view(await Call(places).do(check)))

    @server.tool(description=NOTE_LESSON, annotations=RECORDS)
    async def note_lesson(
        text: Text | None = None, solved: int | None = None
    ) -> Annotated[CallToolResult, LessonsView]:
        return reply(lessons_view(await Call(places).do(lambda site: notes.note_lesson(site, text, solved))))

    @server.tool(description=REPORT_BLOCKED, annotations=RECORDS)
    async def report_blocked(reason: Text) -> Annotated[CallToolResult, BlockedView]:
        ended = await Call(places).do(lambda site: notes.report_blocked(site, reason))
        return reply(blocked_view(ended.name if ended else None))
