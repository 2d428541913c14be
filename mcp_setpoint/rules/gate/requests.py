"""What "done" means once the user has spoken in their own words, with no order that names a setpoint."""

import re

from mcp_setpoint.rules.gate.setpoint import WORKSPACE, Kind, Setpoint, Source
from mcp_setpoint.rules.gate.words import Meaning
from mcp_setpoint.text import one_line

_LONGEST_NAME = 300
_LONGEST_OFFER = 160
_ITEMS = ("-", "*", *"123456789")  # of a list, among which the user may have chosen
_STAND_UNTIL_WORKED_ON = (Kind.STATEMENT, Kind.PLAN, Kind.APPROVED_PLAN)


def after_prompt(current: Setpoint | None, meaning: Meaning, prompt: str, said: str) -> Setpoint | None:
    """`said` is the agent's last message."""
    if current and current.kind is Kind.QUESTION and not current.done:
        current = None
    if meaning is Meaning.CONTINUATION or (current and _stands(current, meaning)):
        return current
    match meaning:
        case Meaning.WISH:
            return _users(Kind.SMALL, prompt)
        case Meaning.FAILING_TESTS:
            return _users(Kind.TESTS, prompt)
        case Meaning.AGREEMENT:
            return _users(Kind.PROPOSAL, _ending_of(said))._replace(task=one_line(prompt, _LONGEST_NAME))
        case Meaning.QUESTION if current is None or current.kind in (Kind.SMALL, Kind.SUITE):
            return _users(Kind.QUESTION, prompt)
        case Meaning.REQUEST if current and current.kind is Kind.REQUEST and not current.done and said.endswith("?"):
            return _users(Kind.REQUEST, f"{one_line(current.name, _LONGEST_NAME // 2)} / {prompt}")
    return _users(Kind.REQUEST, prompt)


def after_answer(current: Setpoint | None, meaning: Meaning, answer: str, question: str) -> Setpoint | None:
    """In the client's dialog, in the middle of a turn. It can open the gate, and never closes it."""
    is_open = current is not None and current.kind is not Kind.SMALL
    if is_open or meaning not in (Meaning.REQUEST, Meaning.AGREEMENT):
        return current
    return after_prompt(None, Meaning.AGREEMENT, answer, question)


def after_plan(current: Setpoint | None, plan: str) -> Setpoint | None:
    """The user has approved it in the client's plan mode. It is known by its first line."""
    if current and _stands(current, Meaning.REQUEST) and current.kind is not Kind.APPROVED_PLAN:
        return current
    title = plan.strip().partition("\n")[0].lstrip("# ")
    return _users(Kind.APPROVED_PLAN, title or "the plan")


def _stands(current: Setpoint, meaning: Meaning) -> bool:
    """What was named on purpose gives way less easily than a request."""
    if current.is_unmet_suite or current.conversation == WORKSPACE:
        return True
    if not current.done:
        return current.kind in _STAND_UNTIL_WORKED_ON or meaning is Meaning.QUESTION
    return current.kind is Kind.PLAN and meaning is not Meaning.WISH  # one may take many turns


def _users(kind: Kind, words: str) -> Setpoint:
    return Setpoint(kind, one_line(words[: 4 * _LONGEST_NAME], _LONGEST_NAME), source=Source.USER)


def _ending_of(message: str) -> str:
    """An offer comes last. These are as many of the last sentences as a receipt shows."""
    *earlier, ending = re.split(r"(?<=[.!?])\s+|\n+", message.strip())
    while earlier and len(earlier[-1]) + len(ending) < _LONGEST_OFFER and not earlier[-1].lstrip().startswith(_ITEMS):
        ending = f"{earlier.pop()} {ending}"
    return f"… {ending}" if earlier else ending
