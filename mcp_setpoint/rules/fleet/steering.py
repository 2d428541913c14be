"""From what a frame observed to drift, imbalance and throughput, each with its nudge.

Two laws hold for each. Its controller keeps its state only while the cause may still be there. And its nudge never
says what the reading denies.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from mcp_setpoint.rules.fleet import directives
from mcp_setpoint.rules.fleet.controller import Control, hold_at, hold_under, is_above
from mcp_setpoint.rules.fleet.fleet import Aim, Fleet, checksum
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.observation import Observation
from mcp_setpoint.rules.fleet.signals import Fault, Signal, Status

FAINTEST = 0.02  # a weaker nudge is not given
LONGEST_PAUSE = 6  # frames from one reading to the next. After more, a controller starts afresh

Words = Callable[[float], str]  # from an urgency, 0 to 1, to a directive


class Steered(NamedTuple):
    drift: Signal
    imbalance: Signal
    throughput: Signal

    @property
    def nudges_are_spent(self) -> bool:
        """A fleet that makes too much has not run out of things to do."""
        is_too_quiet = self.throughput.is_spent and self.throughput.control.output < 0
        return self.drift.is_spent or self.imbalance.is_spent or is_too_quiet


def steer(
    fleet: Fleet, before: Iterable[Signal], at: datetime, seen: Observation | Fault, *, has_no_goal_left: bool = False
) -> Steered:
    unread = partial(_unread, fleet, {signal.name: signal for signal in before}, at)
    drift = unread("drift", fleet.drift, fleet.window, fleet.inside, fleet.outside)
    imbalance = unread("imbalance", fleet.imbalance, fleet.window, sorted(fleet.channels))
    throughput = unread("throughput", fleet.throughput)
    if isinstance(seen, Fault):
        return Steered(_faulty(drift, seen), _faulty(imbalance, seen), _faulty(throughput, seen))

    frame_number = int(at.timestamp() // fleet.frame.total_seconds())
    drift_words = partial(directives.drift, fleet, frame_number)
    return Steered(
        _steer_share(drift, fleet.drift, at, seen, seen.drift, drift_words),
        _steer_share(imbalance, fleet.imbalance, at, seen, seen.imbalance, partial(directives.imbalance, seen)),
        _steer_throughput(throughput, fleet.throughput, at, seen, has_no_goal_left),
    )


def _unread(fleet: Fleet, before: dict[str, Signal], at: datetime, name: str, aim: Aim, *measured_by: object) -> Signal:
    """The signal before this frame's reading, with its controller as the last frame left it, if that still applies."""
    settings = checksum(aim, fleet.frame, sorted(map(repr, fleet.sources)), measured_by)
    fresh = Signal(name, Status.NO_READING, target=aim.target, settings=settings)
    last = before.get(name, fresh)
    pause = (at.timestamp() - last.read_at) / fleet.frame.total_seconds()
    if last.settings != settings or round(pause) > LONGEST_PAUSE:
        return fresh
    return replace(fresh, control=last.control, read_at=last.read_at)


def _faulty(signal: Signal, fault: Fault) -> Signal:
    return replace(signal, status=Status.FAULT, note=fault.text)


def _steer_share(
    signal: Signal, aim: Aim, at: datetime, seen: Observation, value: float | None, words: Words
) -> Signal:
    """Drift or imbalance. On target, the nudge may be what holds it there, so it goes on in its mildest words."""
    if value is None or aim.target is None:
        note = "No item is in a declared channel." if seen.items else "The frame has no items."
        return replace(signal, note=note)
    control = hold_under(signal.control, aim.gains, aim.target, value, dt=seen.fresh_share)
    urgency = control.output if is_above(value, aim.target, aim.gains) else 0
    return _read(signal, at, value, control, words(urgency))


def _steer_throughput(signal: Signal, aim: Aim, at: datetime, seen: Observation, has_no_goal_left: bool) -> Signal:
    """Taken as a multiple of the target, so that the same gains suit a fleet of any size."""
    if aim.target is None:
        return Signal(signal.name, Status.OK, seen.items, note="It has no target, so it is not steered.")
    control = hold_at(signal.control, aim.gains, target=1, measured=min(seen.items / aim.target, 2))
    if control.output > 0:
        directive = directives.high_throughput(control.output)
    else:
        directive = directives.low_throughput(seen, has_no_goal_left, -control.output)
    return _read(signal, at, seen.items, control, directive)


def _read(signal: Signal, at: datetime, value: float, control: Control, directive: str) -> Signal:
    intensity = round(abs(control.output), 3)
    nudge = Nudge(signal.name, intensity, directive) if intensity >= FAINTEST else None
    return replace(signal, status=Status.OK, value=value, control=control, nudge=nudge, read_at=at.timestamp())
