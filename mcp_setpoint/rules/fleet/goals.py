"""The queue of goals. The first that has not ended is current, and it ends by being met or exhausted.

A goal is known by its name, so its end stands however the owner rearranges the queue. Each frame carries the whole
queue forward, and so an end is decided once, by whoever stores that frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from mcp_setpoint.rules.fleet import directives
from mcp_setpoint.rules.fleet.fleet import MOST_GOALS, Goal
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.signals import LONG_SATURATED, Fault, Unmet

Reading = float | Unmet | Fault
Readings = Mapping[str, Reading]  # by the goal's name


class GoalState(StrEnum):
    QUEUED = "queued"
    CURRENT = "current"
    MET = "met"
    EXHAUSTED = "exhausted"


@dataclass(frozen=True)
class Progress:
    name: str
    place: int  # a checksum of where it is read
    state: GoalState = GoalState.QUEUED
    since: float | None = None  # the time of the frame in which it entered that state
    value: float | None = None  # its last reading
    best: float = 0
    stuck: int = 0  # readings since the best
    is_news: bool = False  # it has just taken over, or has had no reading since
    is_untried: bool = False  # the fleet has made no item since it took over
    shows_earlier_result: bool = False  # a goal was met at the same place, and the number has not come down since
    is_spent: bool = False  # it would be exhausted, had it a successor

    @property
    def has_ended(self) -> bool:
        return self.state in (GoalState.MET, GoalState.EXHAUSTED)

    def is_still_earlier_result(self, reading: Reading) -> bool:
        """A suite whose evals all pass has not come down, though its run be stale."""
        share = reading.share if isinstance(reading, Unmet) else reading
        return self.shows_earlier_result and share == 1


@dataclass(frozen=True)
class Queue:
    goals: tuple[Progress, ...] = ()
    removed: tuple[Progress, ...] = ()  # ended goals that the owner no longer lists

    @property
    def current(self) -> Progress | None:
        return next((goal for goal in self.goals if goal.state is GoalState.CURRENT), None)

    @property
    def ended(self) -> list[Progress]:
        return [goal for goal in (*self.removed, *self.goals) if goal.has_ended]

    @property
    def has_run_out(self) -> bool:
        return bool(self.goals) and self.current is None

    @property
    def nudge(self) -> Nudge | None:
        """For every agent. A new goal may have no reading until they have heard of it."""
        if self.has_run_out:
            return Nudge("goal", 1.0, directives.NO_GOAL_LEFT)
        if self.current and self.current.is_news:
            return Nudge("goal", 1.0, directives.new_goal(self.current.name))
        return None

    @property
    def recommendation(self) -> str | None:
        add = "Add the next to `[[goals]]` in fleet.toml."
        if self.has_run_out:
            return f"The queue of goals is at its end: no goal is left. {add}"
        if self.current and self.current.is_spent:
            return f"The queue of goals is at its end: {self.current.name} is exhausted, and none follows it. {add}"
        return None


@dataclass(frozen=True)
class Facts:
    at: float
    readings: Readings
    has_items: bool
    nudges_are_spent: bool
    decides: bool  # a frame that is filled in behind a later one ends nothing


def open_goals(goals: Sequence[Goal], queue: Queue) -> list[Goal]:
    ended = {goal.name for goal in queue.ended}
    return [goal for goal in goals if goal.name not in ended]


def advance(before: Queue, goals: Sequence[Goal], facts: Facts) -> Queue:
    """Several goals may end in one frame, since those next in line may be met already."""
    known = {goal.name: goal for goal in before.ended}
    waiting = open_goals(goals, before)
    for goal in waiting:
        ended = list(known.values())
        progress = _taken_up(goal, before.current, ended, facts.at)
        progress = _after_frame(progress, facts, has_successor=goal is not waiting[-1])
        known[goal.name] = progress
        if not progress.has_ended:
            break
    listed = [known.pop(goal.name, Progress(goal.name, goal.place)) for goal in goals]
    return Queue(tuple(listed), removed=tuple(known.values())[-MOST_GOALS:])


def _taken_up(goal: Goal, current: Progress | None, ended: list[Progress], at: float) -> Progress:
    was_current = current is not None and current.name == goal.name
    if current and was_current and current.place == goal.place:
        return replace(current, is_news=current.is_news and current.value is None)
    takes_over = not was_current and bool(current or ended)
    met_there = any(earlier.state is GoalState.MET and earlier.place == goal.place for earlier in ended)
    return Progress(
        goal.name,
        goal.place,
        GoalState.CURRENT,
        since=at,
        is_news=takes_over,
        is_untried=takes_over,
        shows_earlier_result=met_there,
    )


def _after_frame(goal: Progress, facts: Facts, *, has_successor: bool) -> Progress:
    has_been_tried = facts.has_items and goal.since != facts.at  # the items of its first frame were for the last goal
    goal = replace(goal, is_untried=goal.is_untried and not has_been_tried, is_spent=False)
    reading = facts.readings.get(goal.name)
    if reading is None or isinstance(reading, Fault) or goal.is_still_earlier_result(reading):
        return goal
    if isinstance(reading, Unmet):
        reading = reading.value

    stuck = 0 if reading > goal.best else goal.stuck + 1
    goal = replace(goal, value=reading, best=max(goal.best, reading), stuck=stuck, shows_earlier_result=False)
    if not facts.decides:
        return goal
    if reading == 1:
        return replace(goal, state=GoalState.MET, since=facts.at)
    if not facts.nudges_are_spent or goal.stuck < LONG_SATURATED or goal.is_untried:
        return goal
    if has_successor:
        return replace(goal, state=GoalState.EXHAUSTED, since=facts.at)
    return replace(goal, is_spent=True)
