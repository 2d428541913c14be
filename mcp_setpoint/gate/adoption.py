"""Reading the gate, and adopting a setpoint."""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.evals import locking
from mcp_setpoint.evals.locking import changes_to
from mcp_setpoint.evals.results import stale_files
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.gate.shell_changes import begin_small_change, judge_shell_changes
from mcp_setpoint.journal import locks, notes, runs, setpoints
from mcp_setpoint.rules.evals.lock import Change
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.gate.agreement import is_yes_to
from mcp_setpoint.rules.gate.conversation import Conversation, joined
from mcp_setpoint.rules.gate.orders import is_quoted, read_orders, without_opening
from mcp_setpoint.rules.gate.setpoint import WORKSPACE, Kind, Setpoint, Source, is_other_task
from mcp_setpoint.rules.plans.criterion import why_not_checkable
from mcp_setpoint.rules.plans.plan import read_plan
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.discovery import find_plans, guess_test_command
from mcp_setpoint.workspace.files import read_text, read_whole
from mcp_setpoint.workspace.lock_scope import own_files, unlocked_tests
from mcp_setpoint.workspace.manifest import written_since
from mcp_setpoint.workspace.root import inside

_PLANS_READ = 40


class Candidate(NamedTuple):
    kind: Kind
    name: str
    size: int  # evals or criteria


class Draft(NamedTuple):
    setpoint: Setpoint
    why: str
    digest: str  # of all that the user would be agreeing to


class Gate(NamedTuple):
    setpoint: Setpoint | None
    reasons: Sequence[str] = ()
    candidates: Sequence[Candidate] = ()
    test_command: str | None = None
    changes: Sequence[Change] = ()
    unlocked_tests: Sequence[str] = ()
    idle_globs: Sequence[str] = ()  # patterns of `lock` that match no file
    agents_evals: Sequence[str] = ()
    draft: Draft | None = None
    off: bool = False  # by the policy, or for this conversation
    hooked: bool = False


class Proposal(NamedTuple):
    task: str | None = None
    suite: str | None = None
    plan: str | None = None
    done_when: str | None = None

    @property
    def names_setpoint(self) -> bool:
        return (self.suite, self.plan, self.done_when) != (None, None, None)


def check_gate(site: Site, proposal: Proposal, confirmed: Draft | None = None, *, by_user: bool = False) -> Gate:
    """`confirmed` is the draft that the user has just agreed to. `by_user`: the proposal is their own command."""
    survey = Survey(site)
    if proposal.names_setpoint:
        judge_shell_changes(survey)
    current, conversation = site.setpoint(), site.recall()
    if conversation is None and site.conversation != WORKSPACE and proposal.names_setpoint:
        raise SetpointError(
            f"This is an agent's command, and no hook has seen its conversation in {site.workspace}.",
            "Adopt a setpoint in the workspace where the user spoke, or ask them to run this in their own terminal.",
        )
    proposed = _vouched(survey, proposal, conversation)
    if isinstance(proposed, Setpoint):
        _note_what_is_left(site, proposed)
        return adopt(survey, proposed, by_user=by_user)
    if isinstance(proposed, Draft):
        if confirmed and confirmed.digest == proposed.digest:
            return adopt(survey, proposed.setpoint, by_user=True)
        return _put_to_user(survey, current, proposed)
    if current and (conversation or not (proposed or is_other_task(current, proposal.task))):
        return _kept(survey, current, proposed)  # else naming a faulty setpoint would be a way out of a suite
    setpoints.end(site.journal, site.workspace, site.conversation)
    moved_on = [f"The setpoint {current.name} was adopted for another task."] if current else []
    off = site.policy.gate.mode == "off" or bool(conversation and conversation.suspended)
    return closed(survey, proposed or moved_on)._replace(off=off, hooked=conversation is not None)


def _put_to_user(survey: Survey, current: Setpoint | None, draft: Draft) -> Gate:
    survey.site.revise(lambda conversation: conversation.with_draft(draft.setpoint.name, draft.digest))
    gate = _kept(survey, current, []) if current else closed(survey, [])
    return gate._replace(draft=draft, reasons=[how_to_confirm(draft.setpoint)])


def _note_what_is_left(site: Site, proposed: Setpoint) -> None:
    """The stop hook judges only the last setpoint, so the user is told of an unmet one that it displaces."""
    if (conversation := site.recall()) is None:
        return
    current = site.setpoint()
    unmet = [current.name] if current and current.kind is Kind.SUITE and not current.done else []
    block = notes.block_since(site.journal, site.workspace, site.conversation, conversation.awake_since)
    given_up = [block.setpoint] if block and block.setpoint else []
    site.amend(left=tuple(name for name in joined(conversation.left, unmet + given_up) if name != proposed.name))


def draft_of(site: Site, proposal: Proposal) -> Draft | None:
    survey = Survey(site)
    if proposal.names_setpoint:
        judge_shell_changes(survey)
    conversation = site.recall()
    proposed = _vouched(survey, proposal, conversation) if conversation else None
    return proposed if isinstance(proposed, Draft) else None


def _vouched(survey: Survey, proposal: Proposal, conversation: Conversation | None) -> Setpoint | Draft | list[str]:
    proposed = propose(survey, proposal)
    if conversation is None:
        return proposed
    words, current = without_opening(proposal.done_when or ""), survey.site.setpoint()
    if not (current and current[:2] == (Kind.STATEMENT, words)) and is_small_change(words, conversation):
        proposed = Setpoint(Kind.SMALL, words, (), proposal.task, conversation=survey.site.conversation)
    return vouch(survey, proposed, conversation) if isinstance(proposed, Setpoint) else proposed


def _kept(survey: Survey, current: Setpoint, reasons: list[str]) -> Gate:
    site = survey.site
    setpoints.mark_used(site.journal, site.workspace, site.conversation, site.now())
    unchanged = ["The setpoint is unchanged."] if reasons else []
    return Gate(current, [*reasons, *unchanged], changes=locking.all_changes(survey))


def propose(survey: Survey, proposal: Proposal) -> Setpoint | list[str]:
    """The setpoint, or the reasons why what was named is none."""
    if sum(given is not None for given in proposal[1:]) > 1:
        raise SetpointError("A task has one setpoint.", "Name only one of suite, plan and done_when.")
    found: Setpoint | list[str] = []
    if proposal.suite is not None:
        found = _suite(survey, proposal.suite)
    elif proposal.plan is not None:
        found = _plan(survey.site, proposal.plan)
    elif proposal.done_when is not None:
        found = _statement(proposal.done_when)
    if isinstance(found, Setpoint):
        return found._replace(task=proposal.task, conversation=survey.site.conversation)
    return found


def _suite(survey: Survey, name: str) -> Setpoint | list[str]:
    suite = survey.suite(name)
    return Setpoint(Kind.SUITE, suite) if in_suite(survey.evals, suite) else [f"The suite {suite} has no evals."]


def _plan(site: Site, name: str) -> Setpoint | list[str]:
    file = inside(site.workspace, name)
    if not file.is_file():
        raise unknown("plan", name, find_plans(site.workspace))
    path = str(file.relative_to(site.workspace))
    text = read_whole(site.workspace, path)
    if "\0" in text:
        raise SetpointError(f"{path} is not UTF-8 text.", "Save it as Markdown in UTF-8.")
    plan = read_plan(text)
    if plan.criteria:
        return Setpoint(Kind.PLAN, path, tuple(criterion.text for criterion in plan.criteria))
    rejected = [f"Line {item.line}, {item.text[:80]!r}, {item.why}." for item in plan.rejected[:4]]
    return [f"{path} has no checkable criterion.", *rejected]


def _statement(text: str) -> Setpoint | list[str]:
    statement = without_opening(text)
    if fault := why_not_checkable(statement):
        return [f"The statement {statement[:80]!r} {fault}."]
    return Setpoint(Kind.STATEMENT, statement, (statement,))


def adopt(survey: Survey, setpoint: Setpoint, *, by_user: bool = False) -> Gate:
    """`by_user`: they have named it just now, in a prompt, a dialog or a command of their own."""
    if by_user:
        setpoint = setpoint._replace(source=Source.USER)
    site, gate = survey.site, Gate(setpoint)
    if setpoint.kind is Kind.SUITE:
        lock = locking.ensure_lock(survey, setpoint.name, by_user=by_user)
        loose = unlocked_tests(site.workspace, in_suite(survey.evals, lock.suite), lock.files, survey.listed)
        gate = gate._replace(unlocked_tests=loose, agents_evals=locking.agents_evals(survey, lock))
        gate = gate._replace(idle_globs=locking.idle_globs(survey, lock))
    if setpoint.kind is Kind.SMALL:
        begin_small_change(survey)
    site.revise(lambda conversation: conversation.with_adopted(setpoint.name))
    setpoints.save(site.journal, site.workspace, setpoint, site.now())
    notes.clear_block(site.journal, site.workspace, site.conversation)
    return gate._replace(changes=locking.all_changes(survey))


def closed(survey: Survey, reasons: Sequence[str]) -> Gate:
    workspace = survey.site.workspace
    suites = [Candidate(Kind.SUITE, *sized) for sized in Counter(each.suite for each in survey.evals).items()]
    texts = {path: read_text(workspace, path)[:100_000] for path in find_plans(workspace)[:_PLANS_READ]}
    plans = [Candidate(Kind.PLAN, path, len(read_plan(text).criteria)) for path, text in texts.items()]
    return Gate(None, reasons, [*suites, *(plan for plan in plans if plan.size)], guess_test_command(workspace))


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
