"""The readings that a check has had: which was the worst, and which are forgotten when there are too many."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from mcp_setpoint.rules.autonomy.policy import Check
from mcp_setpoint.rules.autonomy.standing import Grade

MOST_KEPT = 200  # for each prediction
_LATEST_KEPT = 20
_STRETCHES = 40  # into which a history is cut for thinning. Each keeps three readings at most


class PastReading(NamedTuple):
    number: int  # among all of its prediction's, from 1
    at: datetime
    grade: Grade | None  # None: it failed
    counts: bool  # towards the prediction's grade. A retry may show only that the sensor works again
    shown: str  # the value as JSON, or else words. No secret is in it

    @property
    def value(self) -> float | None:
        """None unless it read a number."""
        try:
            value = json.loads(self.shown) if self.grade else None
        except ValueError:
            return None
        return value if type(value) in (int, float) else None


def worst(readings: Sequence[PastReading], check: Check) -> PastReading | None:
    """Of those that count: the one with the lowest grade, and then the one that lies furthest on the wrong side."""
    towards_better = {"<": -1, "<=": -1, ">": 1, ">=": 1}.get(check.op or "", 0)

    def merit(reading: PastReading) -> tuple[float, float]:
        assert reading.grade
        return reading.grade.worth, towards_better * _size(reading)

    return min((reading for reading in readings if reading.counts), key=merit, default=None)


def to_forget(readings: Sequence[PastReading]) -> list[int]:
    """The numbers of those to thin away, given all that are kept, oldest first.

    The latest stay. So do the first, the lowest and the highest of each grade, among which is the worst. Each stretch
    keeps its lowest, its highest and its first failure, so that a plot keeps its shape.
    """
    if len(readings) <= MOST_KEPT:
        return []
    by_grade = defaultdict(list)
    by_stretch = defaultdict(list)
    for reading in readings:
        by_grade[reading.grade, reading.counts].append(reading)
        stretch = (reading.number - 1) * _STRETCHES // readings[-1].number
        by_stretch[stretch, reading.grade is None].append(reading)

    kept = {*readings[-_LATEST_KEPT:], *(alike[0] for alike in by_grade.values())}
    for group in (*by_grade.values(), *by_stretch.values()):
        kept |= {min(group, key=_size), max(group, key=_size)}
    return [reading.number for reading in readings if reading not in kept]


def _size(reading: PastReading) -> float:
    return reading.value or 0
