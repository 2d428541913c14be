"""The decision on a filed prediction: a value that lists every rule that settled it.

It must not know the scores. They recommend; only the owner's promotion lets a type act unattended.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from mcp_setpoint.errors import nearest
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.policy import FORECAST, Action, Policy
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.standing import Standing
from mcp_setpoint.rules.autonomy.subjects import is_prose, same_thing, spellings

Arguments = dict[str, Any]


class Ending(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"  # or taken back
    FAILED = "failed"  # after its program had started


@dataclass(frozen=True)
class Precedent:
    """An earlier request of the same type."""

    id: str
    ending: Ending
    seq: int  # its place in the chain
    arguments: Arguments
    agent: str
    note: str | None


def standing_against(request: Request, precedents: Sequence[Precedent], ending: Ending) -> Precedent | None:
    """The latest that ended so and is like the request, unless the owner has since approved one as like both.

    A small change to the arguments must be no way round it, so the two are compared in four ways.
    """

    def same_subject(one: Arguments, other: Arguments) -> bool:
        names = request.subject or ()
        return bool(names) and all(
            name in one and name in other and same_thing(one[name], other[name]) for name in names
        )

    for precedent in sorted(precedents, key=lambda each: each.seq, reverse=True):
        if precedent.ending is not ending:
            continue
        for alike in (_equal, _nested, _agreeing, same_subject):
            if not alike(precedent.arguments, request.arguments):
                continue
            approved = _approved_since(precedent, precedents)
            if not any(alike(each, precedent.arguments) and alike(each, request.arguments) for each in approved):
                return precedent
    return None


def _approved_since(precedent: Precedent, precedents: Sequence[Precedent]) -> list[Arguments]:
    since = [each for each in precedents if each.seq > precedent.seq and each.id != precedent.id]
    return [each.arguments for each in since if each.ending is Ending.APPROVED]


def _equal(one: Arguments, other: Arguments) -> bool:
    return one.keys() == other.keys() and _nested(one, other)


def _nested(one: Arguments, other: Arguments) -> bool:
    """They differ only by arguments that were added, or left out."""
    fewer, more = sorted((one, other), key=len)
    return all(name in more and spellings(value) == spellings(more[name]) for name, value in fewer.items())


def _agreeing(one: Arguments, other: Arguments) -> bool:
    """They agree on every argument that both give, but for prose such as a reason."""
    shared = [name for name in one.keys() & other.keys() if not is_prose(name, one[name])]
    return bool(shared) and all(spellings(one[name]) == spellings(other[name]) for name in shared)


class Rule(StrEnum):
    FORBIDDEN = "forbidden"
    UNAPPLIED = "policy_unapplied"
    UNDECLARED = "undeclared"
    NEVER_PROMOTABLE = "never_promotable"
    NOT_PROMOTED = "not_promoted"
    TRIPPED = "tripped"
    OVERDUE = "overdue_grades"
    UNKNOWN_ACTION = "unknown_action"
    NO_READING = "no_reading"
    REPEAT = "repeat"
    REJECTED = "rejected_before"
    RETRY = "retry"
    REDEFINED = "redefined"
    CLOCK = "clock"
    OUT_OF_BOUNDS = "out_of_bounds"
    CAPPED = "daily_cap"
    IN_FLIGHT = "in_flight"
    PROMOTED = "promoted"
    FORECAST = "forecast"


@dataclass(frozen=True)
class Reason:
    rule: Rule
    text: str


@dataclass(frozen=True)
class Decision:
    state: State
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Past:
    """What has become of requests like this one."""

    repeats: str | None = None  # the id of the same action, if one is under way, unknown or not yet graded
    precedents: Sequence[Precedent] = ()


NO_PAST = Past()


def may_pass(reasons: Sequence[Reason]) -> bool:
    """Whether a request is held only by what ends by itself, so that it is worth deciding again."""
    return all(reason.rule in (Rule.IN_FLIGHT, Rule.NO_READING) for reason in reasons)


def decide(policy: Policy, standing: Standing, request: Request, past: Past = NO_PAST, agent: str = "") -> Decision:
    name = request.action_type
    if name == FORECAST:
        return Decision(State.OPEN, (Reason(Rule.FORECAST, "A forecast needs no approval."),))
    if pattern := policy.forbids(name):
        return Decision(State.REFUSED, (Reason(Rule.FORBIDDEN, f"An interlock forbids '{pattern}'."),))
    if holds := (
        *_policy_holds(policy, name, agent),
        *_standing_holds(standing),
        *_past_holds(request, past, agent),
        *_limits(policy, standing, request),
    ):
        return Decision(State.PENDING, holds)
    use = f"{standing.used_today + 1} of {policy.promoted[name].daily_cap}"
    return Decision(State.CLEARED, (Reason(Rule.PROMOTED, f"{name} is promoted; this is {use} today."),))


def holds_on_use(
    policy: Policy, standing: Standing, request: Request, past: Past, agent: str, *, by_owner: bool
) -> tuple[Reason, ...]:
    """Why a clearance may not be used now. It took its place under the cap, and in flight, when it was given."""
    others = replace(standing, used_today=0, in_flight=standing.in_flight - 1)
    decision = decide(policy, others, request, past, agent)
    holding = (State.REFUSED,) if by_owner else (State.REFUSED, State.PENDING)
    return decision.reasons if decision.state in holding else ()


def _policy_holds(policy: Policy, name: str, agent: str) -> Iterator[Reason]:
    if policy.unapplied:
        yield Reason(Rule.UNAPPLIED, policy.unapplied)
    if name not in policy.actions:
        hint = f" {nearest(name, policy.actions)}" if policy.actions else ""
        yield Reason(Rule.UNDECLARED, f"{name} is not declared in actions.toml.{hint}")
    if why := policy.never_promotable(name):
        yield Reason(Rule.NEVER_PROMOTABLE, f"{name} is never promotable: {why}.")
    if name not in policy.promoted:
        yield Reason(Rule.NOT_PROMOTED, f"{name} is not promoted.")
    elif not policy.promoted[name].covers(agent):
        yield Reason(Rule.NOT_PROMOTED, f"{name} is promoted for other agents, not for {agent}.")


def _standing_holds(standing: Standing) -> Iterator[Reason]:
    if standing.tripped:
        yield Reason(Rule.TRIPPED, "Its breaker is tripped, until the owner resets it.")
    if standing.overdue:
        yield Reason(Rule.OVERDUE, f"This type has overdue grades ({standing.overdue}).")
    if standing.unknown:
        yield Reason(Rule.UNKNOWN_ACTION, "An action of this type has an unknown result, for the owner to settle.")
    if standing.misread:
        yield Reason(Rule.NO_READING, "Its sensor is failing, so the type is manual until it reads again.")


def _past_holds(request: Request, past: Past, agent: str) -> Iterator[Reason]:
    if past.repeats:
        yield Reason(Rule.REPEAT, f"It repeats {past.repeats}, which is unknown or not yet graded.")
    if rejected := standing_against(request, past.precedents, Ending.REJECTED):
        note = f" Their note: {rejected.note}" if rejected.agent == agent else ""  # a note is for its own agent
        yield Reason(Rule.REJECTED, f"The owner rejected {rejected.id}, which is like it.{note}")
    if failed := standing_against(request, past.precedents, Ending.FAILED):
        yield Reason(Rule.RETRY, f"It is like {failed.id}, whose program failed but may have acted first.")


def _limits(policy: Policy, standing: Standing, request: Request) -> Iterator[Reason]:
    from mcp_setpoint.rules.autonomy.schemas import out_of_bounds  # jsonschema is slow to import

    name = request.action_type
    action = policy.actions.get(name, Action())
    if fault := out_of_bounds(action.unattended, request.arguments):
        yield Reason(Rule.OUT_OF_BOUNDS, f"The arguments are outside the unattended bounds: {fault}.")
    if (promotion := policy.promoted.get(name)) and standing.used_today >= promotion.daily_cap:
        yield Reason(Rule.CAPPED, f"The daily cap of {promotion.daily_cap} is reached.")
    if action.in_flight and standing.in_flight >= action.in_flight:
        yield Reason(Rule.IN_FLIGHT, f"Its limit of {action.in_flight} unattended and not yet graded is reached.")
