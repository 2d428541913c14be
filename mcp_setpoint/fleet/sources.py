"""Sensing a fleet's activity and goals. A missing, broken or stale source is a fault, and never a quiet fleet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.fleet.files import OpenFile, opened
from mcp_setpoint.fleet.suites import read_suite
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.durations import spell_duration
from mcp_setpoint.rules.fleet.fleet import Fleet, Goal, Item
from mcp_setpoint.rules.fleet.goals import Reading, Readings
from mcp_setpoint.rules.fleet.observation import Observation, Tally
from mcp_setpoint.rules.fleet.records import SourceReader, read_convergence
from mcp_setpoint.rules.fleet.signals import Fault
from mcp_setpoint.rules.fleet.times import Span
from mcp_setpoint.site import Site

MAX_BYTES = 256_000_000


def sense_activity(fleet: Fleet, reported: list[Item], span: Span) -> Observation | Fault:
    """One faulty source spoils the frame: the others alone would look like a lull, in other channels."""
    tally = Tally(fleet, span.end)
    tally.add(reported)
    notes = []
    for source in fleet.sources:
        try:
            with _fresh(source.file, span.end, fleet.stale_after) as file:
                reader = SourceReader(source, file.pieces, span)
                tally.add(reader.items())
            notes += [f"{source.file}: {note}" for note in reader.judge(file.written)]
        except SetpointError as error:
            return Fault(f"{source.file}: {error}")
    return tally.observation(notes)


def sense_goals(goals: Sequence[Goal], home: Home, at: datetime, stale_after: timedelta) -> Readings:
    """As far along the queue as one frame can get: past those that are met, and one that is exhausted."""
    readings = {}
    unmet = 0
    for goal in goals:
        readings[goal.name] = _sense_goal(goal, home, at, stale_after)
        unmet += readings[goal.name] != 1
        if unmet == 2:
            break
    return readings


def _sense_goal(goal: Goal, home: Home, at: datetime, stale_after: timedelta) -> Reading:
    try:
        if goal.file:
            with _fresh(goal.file, at, stale_after) as file:
                return read_convergence(goal, file.pieces)
        with Site(home, Path(goal.workspace or "").resolve()) as site:
            return read_suite(site, goal.suite or "", (at - stale_after).timestamp())
    except SetpointError as error:
        return Fault(f"{goal.file or goal.workspace}: {error}")


@contextmanager
def _fresh(path: str, at: datetime, stale_after: timedelta) -> Iterator[OpenFile]:
    with opened(Path(path), MAX_BYTES) as file:
        if at.timestamp() - file.written > stale_after.total_seconds():
            problem = f"It is stale: nothing has written it for over {spell_duration(stale_after)}."
            raise SetpointError(problem, "Check what writes it, or raise `stale_after` in fleet.toml.")
        yield file
