"""An action type's track record, and its scores. No data is None, never zero."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from math import fsum

BUCKETS = 10


class Grade(StrEnum):
    HIT = "hit"
    PARTIAL = "partial"
    MISS = "miss"

    @property
    def worth(self) -> float:
        return {Grade.HIT: 1.0, Grade.PARTIAL: 0.5, Grade.MISS: 0.0}[self]


@dataclass(frozen=True)
class Mark:
    probability: float
    grade: Grade
    confirmed: bool = True
    disputed: bool = False


@dataclass(frozen=True)
class Tally:
    """Running sums over every counted grade whose probability falls in one bucket."""

    bucket: int
    grades: int
    worth: float
    probability: float


@dataclass(frozen=True)
class Record:
    """The recent past, newest first, and the sums of all history."""

    decisions: tuple[bool, ...] = ()  # the owner's, within the window: True is approved
    marks: tuple[Mark, ...] = ()  # the window's counted grades, with recent disputed ones in their places
    tallies: tuple[Tally, ...] = ()

    @property
    def counted(self) -> list[Mark]:
        return [mark for mark in self.marks if not mark.disputed]

    @property
    def approval_rate(self) -> float | None:
        return _mean(self.decisions)

    @property
    def hit_rate(self) -> float | None:
        return _mean(mark.grade.worth for mark in self.counted)

    @property
    def brier(self) -> float | None:
        return _mean((mark.probability - mark.grade.worth) ** 2 for mark in self.counted)

    @property
    def totals(self) -> tuple[float, int]:
        """The sum of all counted grades, and their number."""
        return sum(tally.worth for tally in self.tallies), sum(tally.grades for tally in self.tallies)

    @property
    def approvals_in_a_row(self) -> int:
        return len(list(takewhile(bool, self.decisions)))

    @property
    def clean_grades_in_a_row(self) -> int:
        return len(list(takewhile(lambda mark: mark.grade is not Grade.MISS and not mark.disputed, self.marks)))

    @property
    def unconfirmed(self) -> int:
        return sum(not mark.confirmed for mark in self.counted)


def bucket_of(probability: float) -> int:
    return min(int(probability * BUCKETS), BUCKETS - 1)


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fsum(listed) / len(listed) if listed else None
