"""What the agent is told on every prompt. It is paid for each time, so it has a fixed size."""

from mcp_setpoint.gate.prompts import Briefing, LastRun
from mcp_setpoint.rules.evals.history import WARNINGS
from mcp_setpoint.rules.gate.setpoint import IN_OWN_WORDS, Kind, Setpoint
from mcp_setpoint.rules.jobs.job import Job, Outcome
from mcp_setpoint.text import inert, one_line, some_of

MAX_CHARACTERS = 1200
_CLOSED = (
    "Setpoint Gate: closed. Questions and reading need nothing. Before you edit code, call check_gate: "
    "for a small change, with done_when quoting the user's prompt."
)
_UNASKED = "Setpoint Gate: closed, since the user has asked for no change yet. Prose and tests need no gate."
_WISH = (
    "Setpoint Gate: the user's words are a wish, which allows a change of {files} files and {lines} lines. "
    "For more, first say what you would change and how you would check it, and end your turn: their yes opens the gate."
)
_IN_OWN_WORDS = "Setpoint Gate: open on the user's words. You need not call check_gate."
_VERIFIED = "When you stop, the project's tests judge what you changed, and the user is told."
_STEPS = {Kind.SUITE: "Work until run_evals says done", Kind.TESTS: "Make the failing tests pass, unchanged"}
_AGREED = "The user said yes to the draft. Name it again, unchanged, in check_gate."
_NOT_AGREED = (
    "This reply is no plain yes, so the draft is not confirmed. Answer it. Then name the draft in check_gate again, "
    'changed if need be, and ask for "yes".'
)
_MOST_RULES = 12


def briefing_text(briefing: Briefing) -> str:
    """The longest lines are shortened first, so that nothing is left out whole."""
    lines = [
        _gate(briefing),
        *([_VERIFIED] if briefing.verifies else []),
        *_draft(briefing.agreed),
        *(answer for answer in briefing.answers if not _repeats_setpoint(answer, briefing)),
        *(line for receipt in briefing.receipts for line in receipt.splitlines()),
        *_job(briefing.job),
        *_debts(briefing),
        *_last_run(briefing.last_run, briefing.setpoint),
        *_rules(briefing.policy.rules),
        *(f"Fleet: {nudge}" for nudge in briefing.nudges),
        *(f"Lesson: {lesson}" for lesson in briefing.lessons),
    ]
    lines = [inert(one_line(line, 500)) for line in lines]
    width = next((w for w in range(500, 20, -4) if sum(min(len(line), w) + 1 for line in lines) <= MAX_CHARACTERS), 20)
    return "\n".join(one_line(line, width) for line in lines)[:MAX_CHARACTERS]


def _gate(briefing: Briefing) -> str:
    if briefing.suspended or briefing.policy.gate.mode == "off":
        return "Setpoint Gate: off. You may edit without a setpoint."
    setpoint, policy = briefing.setpoint, briefing.policy.gate
    if setpoint is None:
        return _UNASKED if policy.words == "any" else _CLOSED
    if setpoint.kind is Kind.SMALL and policy.words == "any":
        return _WISH.format(files=policy.small_files, lines=policy.small_lines)
    if setpoint.kind in IN_OWN_WORDS:
        return _IN_OWN_WORDS
    step = _STEPS.get(setpoint.kind, "For another task, call check_gate")
    return f"Setpoint Gate: open. {step}. The {setpoint.kind}: {setpoint.name}"


def _repeats_setpoint(answer: str, briefing: Briefing) -> bool:
    return briefing.setpoint is not None and answer.endswith(f": {briefing.setpoint.name}")


def _job(job: Job | None) -> list[str]:
    if job is None:
        return []
    if job.is_driven:
        return [f"`mcp-setpoint work` has an agent on the job {job.suite} here: {job.how_far}. Leave that to it."]
    state = "in another conversation" if job.outcome is Outcome.RUNNING else job.outcome.spelt
    step = "Only if the user wants it continued, name its suite in check_gate. `mcp-setpoint summary` has more."
    return [f"Unfinished job: {job.suite}, {state}; {job.how_far}. {step} {job.reason}"]


def _debts(briefing: Briefing) -> list[str]:
    owed = (
        [f"You left these tests failing, and still owe them: {some_of(briefing.owed, most=3)}."]
        if briefing.owed
        else []
    )
    return [*owed, briefing.warning] if briefing.warning else owed


def _draft(agreed: bool | None) -> list[str]:
    if agreed is None:
        return []
    return [_AGREED if agreed else _NOT_AGREED]


def _rules(rules: tuple[str, ...]) -> list[str]:
    lines = [f"Rule: {rule}" for rule in rules[:_MOST_RULES]]
    if len(rules) > _MOST_RULES:
        lines.append(f"{len(rules) - _MOST_RULES} more rules are in the owner's policies/code.toml.")
    return lines


def _last_run(run: LastRun | None, setpoint: Setpoint | None) -> list[str]:
    if run is None:
        return []
    failing = f"; failing: {some_of(run.failing, most=3)}" if run.failing else ""
    if run.passed == run.total and setpoint and setpoint.is_unmet_suite:
        failing = ", which is not yet done"
    state = "" if run.state == "finished" else f" ({run.state})"
    warning = [f"Watchdog: {run.trend}. {WARNINGS[run.trend]}"] if run.trend in WARNINGS else []
    return [f"Last run, {run.id}{state}: {run.passed}/{run.total} passed{failing}.", *warning]
