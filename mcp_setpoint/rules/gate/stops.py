"""May the agent stop? A turn that took on a suite is sent back until it is done, or plainly cannot be."""

from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.code_policy import GatePolicy
from mcp_setpoint.rules.gate.conversation import Conversation, Work
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint

SENT_BACK = "The Setpoint Gate sends this turn back."
MOST_REFUSALS = 3  # without progress


class Rule(StrEnum):
    GATE_OFF = "gate_off"
    NO_SETPOINT = "no_setpoint"
    BLOCKED = "blocked"  # the agent has reported that it is
    WAITING = "waiting"  # for background work, so the turn has not ended
    NOTHING_TO_MEET = "nothing_to_meet"  # but the project's tests, which have a rule of their own
    TESTS = "tests"  # that rule sends it back
    CRITERIA = "criteria"  # of a plan or a statement, which only the agent can check
    DONE = "done"
    NOT_DONE = "not_done"


class Facts(NamedTuple):
    policy: GatePolicy
    conversation: Conversation
    setpoint: Setpoint | None
    waits: bool = False
    blocked: bool = False
    done: bool = False  # the suite is. This and those below are needed only if `depends_on_suite`
    passing: int = 0  # of its evals
    advances: int = 0  # how often a failing eval has got further than before, since the agent was woken
    hands_over: bool = False  # to the next agent that `work` starts
    statements: tuple[str, ...] = ()  # that the user gave beside it


class Decision(NamedTuple):
    allowed: bool
    rule: Rule


def decide(facts: Facts) -> Decision:
    work, enforces = facts.conversation.work, facts.policy.mode == "enforce"
    if facts.waits:
        return Decision(True, Rule.WAITING)
    if facts.policy.mode == "off" or facts.conversation.suspended:
        return Decision(True, Rule.GATE_OFF)
    if facts.setpoint is None and facts.blocked:
        return Decision(True, Rule.BLOCKED)
    if facts.setpoint is None:
        return Decision(True, Rule.NO_SETPOINT)
    if facts.done and not work.has_begun:  # as after a patch, when all that was left was to run it
        return Decision(True, Rule.DONE)
    if facts.setpoint.kind not in (Kind.SUITE, Kind.PLAN, Kind.STATEMENT) or not work.has_begun:
        return Decision(True, Rule.NOTHING_TO_MEET)
    if facts.setpoint.kind is not Kind.SUITE:
        was_reminded = bool(work.sent_back)
        return Decision(was_reminded or not enforces, Rule.CRITERIA)
    if facts.done and facts.statements and enforces and not work.sent_back:
        return Decision(False, Rule.CRITERIA)
    if facts.done:
        return Decision(True, Rule.DONE)
    is_stuck = facts.hands_over or _refused_again(work, facts).stops_refused > MOST_REFUSALS
    return Decision(is_stuck or not enforces, Rule.NOT_DONE)


def depends_on_suite(facts: Facts) -> bool:
    """Looking at a suite's last run is slow, so that is done only where it could settle the matter."""
    rule = decide(facts._replace(done=False)).rule
    was_just_met = facts.setpoint is not None and facts.setpoint.kind is Kind.SUITE and facts.setpoint.done
    return rule is Rule.NOT_DONE or (rule is Rule.NOTHING_TO_MEET and was_just_met)


def lets_tests_refuse(facts: Facts, decision: Decision) -> bool:
    """Not where the agent has given up, or the gate only warns. The user gets the receipt all the same."""
    has_other_work = decision.rule in (Rule.WAITING, Rule.GATE_OFF, Rule.BLOCKED, Rule.NOT_DONE)
    return facts.policy.mode == "enforce" and not has_other_work


def is_measured_now(facts: Facts, decision: Decision) -> bool:
    """Background work that outlasts a whole turn may never end, and must not keep every later one unmeasured."""
    if decision.rule is Rule.WAITING:
        return facts.conversation.last_stop.waits_since not in (None, facts.conversation.turn.number)
    return decision.allowed or decision.rule is not Rule.NOT_DONE


def remembered(facts: Facts, decision: Decision, now: float) -> Conversation:
    """The conversation once this has been decided."""
    conversation = facts.conversation
    if decision.rule is Rule.WAITING:
        return conversation.waiting()
    if decision.allowed:
        return conversation.stopped(now)
    work = conversation.work._replace(sent_back=SENT_BACK)
    if decision.rule is Rule.NOT_DONE:
        work = _refused_again(work, facts)
    return conversation._replace(work=work)


def _refused_again(work: Work, facts: Facts) -> Work:
    """Progress begins the count afresh."""
    if facts.passing > work.most_passing or facts.advances > work.advances:
        most_passing = max(facts.passing, work.most_passing)
        return work._replace(stops_refused=1, most_passing=most_passing, advances=max(facts.advances, work.advances))
    return work._replace(stops_refused=work.stops_refused + 1)
