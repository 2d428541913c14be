"""What the agent is told on every prompt. It is paid for each time, so it has a fixed size."""

from mcp_setpoint.gate.prompts import Briefing, LastRun
from mcp_setpoint.rules.evals.history import WARNINGS
from mcp_setpoint.rules.gate.setpoint import Kind
from mcp_setpoint.text import inert, one_line, some_of

MAX_CHARACTERS = 1200
_CLOSED = (
    "Setpoint Gate: closed. Questions and reading need nothing. Before you edit code, call check_gate: "
    "for a small change, with done_when quoting the user's prompt."
)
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
        *_draft(briefing.agreed),
        *(answer for answer in briefing.answers if not (briefing.setpoint and briefing.setpoint.name in answer)),
        *_last_run(briefing.last_run),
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
    if not (setpoint := briefing.setpoint):
        return _CLOSED
    step = "Work until run_evals says done" if setpoint.kind is Kind.SUITE else "For another task, call check_gate"
    return f"Setpoint Gate: open. {step}. The {setpoint.kind}: {setpoint.name}"


def _draft(agreed: bool | None) -> list[str]:
    if agreed is None:
        return []
    return [_AGREED if agreed else _NOT_AGREED]


def _rules(rules: tuple[str, ...]) -> list[str]:
    lines = [f"Rule: {rule}" for rule in rules[:_MOST_RULES]]
    if len(rules) > _MOST_RULES:
        lines.append(f"{len(rules) - _MOST_RULES} more rules are in the owner's policies/code.toml.")
    return lines


def _last_run(run: LastRun | None) -> list[str]:
    if run is None:
        return []
    failing = f"; failing: {some_of(run.failing, most=3)}" if run.failing else ""
    state = "" if run.state == "finished" else f" ({run.state})"
    warning = [f"Watchdog: {run.trend}. {WARNINGS[run.trend]}"] if run.trend in WARNINGS else []
    return [f"Last run, {run.id}{state}: {run.passed}/{run.total} passed{failing}.", *warning]
