"""What the agent is told when its turn is sent back, and the user when it is let go."""

from collections.abc import Iterator

from mcp_setpoint.gate.stops import SENT_BACK, Ending
from mcp_setpoint.hooks.event import Answer
from mcp_setpoint.text import count, one_line, some_of

_WAY_OUT = "If it cannot be done, call report_blocked with the reason."
_MOST_CRITERIA = 15
_CRITERIA_CHARACTERS = 6000


def ending_answer(ending: Ending) -> Answer:
    return Answer(block=_sending_back(ending), notice="\n".join(_notices(ending)) or None)


def _sending_back(ending: Ending) -> str | None:
    if (setpoint := ending.setpoint) is None:
        return None
    if ending.verdict == "hold":
        return f"{SENT_BACK} The suite {setpoint.name} is not done.\n{_report(ending)}\n{_WAY_OUT}"
    if ending.verdict != "remind":
        return None
    shown = setpoint.criteria[:_MOST_CRITERIA]
    lines = [f"{SENT_BACK} Check each criterion once, then tell the user the evidence, or what is not met:"]
    lines += [f"- {one_line(criterion, _CRITERIA_CHARACTERS // len(shown))}" for criterion in shown]
    if len(setpoint.criteria) > len(shown):
        lines.append(f"and {len(setpoint.criteria) - len(shown)} more in {setpoint.name}")
    return "\n".join(lines)


def _notices(ending: Ending) -> Iterator[str]:
    if ending.verdict == "unmet" and ending.setpoint:
        yield f"NOT DONE: the suite {ending.setpoint.name} is not met. {_shortfall(ending)}"
    if ending.verdict == "blocked":
        yield f"NOT DONE: the agent says that it is blocked: {one_line(ending.reason, 400)}"
    if ending.left:
        yield f"NOT DONE: the agent left {some_of(ending.left)} for another setpoint."
    if ending.ungated:
        yield f"Files changed while the Setpoint Gate was closed: {some_of(ending.ungated)}."
    if ending.overrun:
        lines = "lines that could not be counted"
        if ending.overrun_lines is not None:
            lines = count(ending.overrun_lines, "line")
        size = f"{lines} in {count(len(ending.overrun), 'file')} ({some_of(ending.overrun)})"
        yield f'Shell commands made this more than a small change, and "done" was never defined: {size}.'
    if ending.unhooked:
        yield (
            f"mcp-setpoint's hooks or server were taken out of {some_of(ending.unhooked)} in this turn, so the gate "
            "and the guards may be off. If a stash or a switch of branch did it, undo that. "
            f"Otherwise run `{ending.connect}`."
        )


def _report(ending: Ending) -> str:
    if ending.assessment is None:
        return ending.reason or "It has not been run. Call run_evals."
    from mcp_setpoint.evals.report import short_report

    return short_report(ending.assessment).text()


def _shortfall(ending: Ending) -> str:
    if ending.assessment is None:
        return one_line(ending.reason, 400) or "It has not been run."
    from mcp_setpoint.evals.advice import why_not_done

    return f"Why: {' '.join(why_not_done(ending.assessment))}"
