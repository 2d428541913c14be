"""Whose word a proposed setpoint rests on, as far as hooks show. The agent never adopts its own draft silently."""

import hashlib
import posixpath
from typing import NamedTuple

from mcp_setpoint.evals.locking import changes_to
from mcp_setpoint.evals.results import stale_files
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.gate.agreement import is_yes_to
from mcp_setpoint.rules.gate.conversation import Conversation
from mcp_setpoint.rules.gate.orders import is_quoted, read_orders
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint, Source
from mcp_setpoint.workspace.lock_scope import own_files
from mcp_setpoint.workspace.manifest import written_since


class Draft(NamedTuple):
    setpoint: Setpoint
    why: str
    digest: str  # of all that the user would be agreeing to


def is_users_statement(statement: str, conversation: Conversation) -> bool:
    """All of it: a part could leave out what is hard."""
    typed = [
        order.text for prompt in conversation.prompts for order in read_orders(prompt) if order.verb == "statement"
    ]
    return any(_is_same(statement, text) for text in typed)


def is_small_change(words: str, conversation: Conversation) -> bool:
    if conversation.outgrown or is_users_statement(words, conversation):
        return False
    if _is_agreed(_digest([Kind.SMALL, words, ()]), conversation):
        return True
    return any(is_quoted(words, prompt) for prompt in _quotable_prompts(words, conversation))


def _quotable_prompts(words: str, conversation: Conversation) -> tuple[str, ...]:
    """A user who quotes a draft back, as in refusing it, has not asked for it."""
    answered = [each for each in conversation.unconfirmed if each.turn < conversation.turn]
    if any(_is_same(words, each.name) for each in answered):
        return ()
    echoed = [each.turn for each in answered if is_quoted(words, each.name) or is_quoted(each.name, words)]
    return conversation.prompts_until(min(echoed, default=conversation.turn))


def _is_same(words: str, others: str) -> bool:
    return is_quoted(words, others) and is_quoted(others, words)


def vouch(survey: Survey, proposed: Setpoint, conversation: Conversation) -> Setpoint | Draft:
    current, files = survey.site.setpoint(), _files(survey, proposed)
    if current and current[:3] == proposed[:3]:
        if not (why := _outgrown(survey, current)):
            return proposed._replace(source=current.source, done=current.done)
    else:
        why = _abandons(current, conversation) or _doubt(survey, proposed, conversation, files)
    if not why:
        return proposed._replace(source=Source.USER if _was_named(proposed, conversation) else Source.AGENT)
    digest = _digest([*proposed[:3], *sorted(survey.manifest(files).digests.items())])
    if _is_agreed(digest, conversation):
        return proposed._replace(source=Source.USER)
    if survey.site.policy.gate.drafts == "allow":
        return proposed
    return Draft(proposed, why, digest)


def _is_agreed(digest: str, conversation: Conversation) -> bool:
    return conversation.agreed and conversation.draft == digest


def how_to_confirm(setpoint: Setpoint) -> str:
    typed = "`done = …` with the statement"
    if setpoint.kind in (Kind.SUITE, Kind.PLAN):
        typed = f"`setpoint: {setpoint.name}`"
    return f'Only a plain "yes" in the next reply confirms this draft, with no question or change. So does {typed}.'


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _files(survey: Survey, proposed: Setpoint) -> set[str]:
    if proposed.kind is Kind.SUITE:
        return own_files(survey.site.workspace, proposed.name, in_suite(survey.evals, proposed.name), survey.listed)
    return {proposed.name} if proposed.kind is Kind.PLAN else set()


def _outgrown(survey: Survey, current: Setpoint) -> str | None:
    lock = locks.by_suite(survey.site.journal, survey.site.workspace).get(current.name)
    return "its evals changed after it was done" if lock and lock.ended and changes_to(survey, lock) else None


def _abandons(current: Setpoint | None, conversation: Conversation) -> str | None:
    if current and current.kind is Kind.SUITE and not current.done and conversation.has_worked:
        return f"it would replace the suite {current.name}, which is not done"
    return None


def _doubt(survey: Survey, proposed: Setpoint, conversation: Conversation, files: set[str]) -> str | None:
    site = survey.site
    if proposed.kind is Kind.SMALL:
        return None
    if proposed.kind is Kind.STATEMENT:
        is_typed = is_users_statement(proposed.name, conversation) and not conversation.is_unconfirmed(proposed.name)
        return None if is_typed else 'the user did not type it as "done = …"'
    if files.intersection(conversation.drafted) or written_since(site.workspace, files, conversation.began_at):
        return "the agent wrote it in this turn"
    if any(is_yes_to(proposed.name, prompt) for prompt in conversation.prompts[-1:]):
        return None
    is_suite = proposed.kind is Kind.SUITE
    is_named = _was_named(proposed, conversation)
    if is_suite and not is_named and _is_green(survey, proposed.name):
        return "the agent chose a suite that is green already"
    if _was_answered(proposed, conversation):
        return "it was put to the user before, and has waited for their yes since"
    was_adopted = is_suite and proposed.name in locks.by_suite(site.journal, site.workspace)
    if not was_adopted and _awaits_yes(survey, files, conversation):
        return "the agent wrote it in an earlier turn, and the user has not said yes to it"
    return None


def _was_answered(proposed: Setpoint, conversation: Conversation) -> bool:
    return any(each.name == proposed.name and each.turn < conversation.turn for each in conversation.unconfirmed)


def _awaits_yes(survey: Survey, files: set[str], conversation: Conversation) -> bool:
    """The last of the agent's turns in which any of the files was written decides."""
    workspace = survey.site.workspace
    for turn in reversed(conversation.writing_turns):
        later = set(written_since(workspace, files, turn.ended_at))
        if written_since(workspace, files - later, turn.began_at):
            return not turn.agreed
    return False


def _was_named(proposed: Setpoint, conversation: Conversation) -> bool:
    name = proposed.name if proposed.kind in (Kind.STATEMENT, Kind.SMALL) else posixpath.basename(proposed.name)
    return any(is_quoted(name, prompt) for prompt in conversation.prompts)


def _is_green(survey: Survey, suite: str) -> bool:
    """Only results on the code as it is now count. An optional eval need have none."""
    site = survey.site
    run = runs.latest_of(site.journal, site.workspace, suite)
    if run is None or stale_files(survey, run):
        return False
    passed: dict[str, bool] = {}
    for past in runs.history(site.journal, site.workspace, limit=-1):
        if past.code == run.code:
            passed |= past.passed
    evals = in_suite(survey.evals, suite)
    has_results = any(each.path in passed for each in evals)
    return has_results and all(passed.get(each.path, each.metadata.optional) for each in evals)
