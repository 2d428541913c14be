"""One frame: steer by what was observed, move the queue of goals on, and read convergence on the current goal."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from mcp_setpoint.rules.fleet import directives
from mcp_setpoint.rules.fleet.fleet import Fleet
from mcp_setpoint.rules.fleet.goals import Facts, GoalState, Queue, Reading, Readings, advance
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.observation import Observation
from mcp_setpoint.rules.fleet.signals import Fault, Signal, Status, Unmet
from mcp_setpoint.rules.fleet.steering import steer

_EPOCH = datetime.fromisoformat("1970-01-01T00:00Z")


@dataclass(frozen=True)
class Frame:
    at: datetime
    expires_at: datetime  # its nudges outlast one late frame
    signals: tuple[Signal, ...] = ()
    queue: Queue = field(default_factory=Queue)
    notes: tuple[str, ...] = ()  # on what was odd in the sources

    @property
    def nudges(self) -> list[Nudge]:
        nudges = (self.queue.nudge, *(signal.nudge for signal in self.signals))
        return [nudge for nudge in nudges if nudge]

    @property
    def recommendations(self) -> list[str]:
        advice = (*(signal.recommendation for signal in self.signals), self.queue.recommendation)
        return [text for text in advice if text]


NO_FRAME = Frame(_EPOCH, _EPOCH)  # what comes before the first


def slot_start(at: datetime, length: timedelta) -> datetime:
    """Time is cut into slots, counted from 1970, and each has one frame."""
    return at - (at - _EPOCH) % length


def next_frame(
    fleet: Fleet, before: Frame, at: datetime, seen: Observation | Fault, readings: Readings, *, decides: bool = True
) -> Frame:
    has_items = isinstance(seen, Observation) and seen.items > 0
    nudges_are_spent = steer(fleet, before.signals, at, seen).nudges_are_spent
    queue = advance(before.queue, fleet.queue, Facts(at.timestamp(), readings, has_items, nudges_are_spent, decides))
    convergence = _queued_convergence(queue, readings) if fleet.queue else _lone_convergence(fleet, readings)

    was_exhausted = any(goal.state is GoalState.EXHAUSTED and goal.since == at.timestamp() for goal in queue.goals)
    carried = () if was_exhausted else before.signals  # the effort was for that goal
    has_no_goal_left = queue.has_run_out if fleet.queue else convergence.value == 1
    drift, imbalance, throughput = steer(fleet, carried, at, seen, has_no_goal_left=has_no_goal_left)
    notes = seen.notes if isinstance(seen, Observation) else ()
    return Frame(at, at + 2 * fleet.frame, (drift, imbalance, convergence, throughput), queue, notes)


def _lone_convergence(fleet: Fleet, readings: Readings) -> Signal:
    if fleet.convergence is None:
        return _no_convergence("fleet.toml names no goal.")
    return _convergence(fleet.convergence.goal, readings[fleet.convergence.name])


def _queued_convergence(queue: Queue, readings: Readings) -> Signal:
    goal = queue.current
    if goal is None:
        just_met = [each for each in queue.goals if each.name in readings]
        return _convergence(just_met[-1].name, 1.0) if just_met else _no_convergence("No goal is left in the queue.")
    if goal.name not in readings:  # another process moved the queue on meanwhile
        return _no_convergence("The goal is read from the next frame on.")
    if goal.is_still_earlier_result(readings[goal.name]):
        return _no_convergence("Its number still shows that an earlier goal was met. It counts once it has come down.")
    return _convergence(goal.name, readings[goal.name])


def _convergence(goal: str, reading: Reading) -> Signal:
    """No controller: the closer the goal, the tighter the words and the more agents hear them."""
    if isinstance(reading, Fault):
        return Signal("convergence", Status.FAULT, target=1, note=reading.text)
    note = None
    if isinstance(reading, Unmet):
        note = reading.note
        reading = reading.value
    nudge = Nudge("convergence", round(0.25 + 0.75 * reading, 3), directives.convergence(goal, reading))
    return Signal("convergence", Status.OK, value=reading, target=1, note=note, nudge=nudge)


def _no_convergence(why: str) -> Signal:
    return Signal("convergence", Status.NO_READING, note=why)
