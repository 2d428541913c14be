"""Where an action type stands: its record, its scores, and what it lacks to be recommended for promotion.

No data is None, never zero.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from math import exp, fsum, inf, log

from mcp_setpoint.rules.autonomy.policy import Policy, Thresholds
from mcp_setpoint.text import percent

BUCKETS = 10
STRONG = 20
_STEPS = 400  # an average over any fixed set of rates keeps the guarantee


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


def log_evidence(worth: float, grades: int, required: float) -> float:
    """How far a record beats the required hit rate by more than luck. `worth` is the sum of the grades.

    This is the likelihood ratio against the required rate, averaged over all better rates. That is a supermartingale
    for any agent that is no better than required, so by Ville's inequality such an agent ever reaches 20 in at most
    one history in 20, however often it is looked at. It is in logarithms, since a long record would overflow.
    """
    if not 0 < required < 1:
        return -inf
    shares = ((step + 0.5) / _STEPS for step in range(_STEPS))  # of the way from the required rate to 1
    ratios = [
        worth * (log(required + share * (1 - required)) - log(required)) + (grades - worth) * log(1 - share)
        for share in shares
    ]
    peak = max(ratios)
    return peak + log(fsum(exp(ratio - peak) for ratio in ratios) / _STEPS)


def is_strong(worth: float, grades: int, required: float) -> bool:
    return log_evidence(worth, grades, required) >= log(STRONG)


@dataclass(frozen=True)
class Standing:
    action_type: str
    record: Record = field(default_factory=Record)
    tripped: bool = False
    overdue: int = 0  # grades and regrades
    unknown: int = 0  # actions that may or may not have happened
    used_today: int = 0  # autonomous clearances
    tripped_by: str | None = None  # the prediction
    faults: tuple[str, ...] = ()  # recent misses and disputes that no reset has set aside, newest first
    reset_note: str | None = None  # the owner's, at the last reset
    misread: int = 0  # predictions whose sensor is failing
    in_flight: int = 0  # unattended actions that are not yet graded, if the policy bounds them
    overtaken: int = 0  # actions that count for nothing, and that the owner has yet to see

    @property
    def trip_causes(self) -> list[str]:
        """What tripped the breaker, and then all else that a reset would set aside."""
        return list(dict.fromkeys([self.tripped_by, *self.faults])) if self.tripped_by else []


@dataclass(frozen=True)
class Eligibility:
    """A recommendation, no more: only the owner promotes."""

    missing: tuple[str, ...]
    strong: bool = False

    @property
    def eligible(self) -> bool:
        return not self.missing


def assess(policy: Policy, standing: Standing) -> Eligibility:
    if why := policy.never_promotable(standing.action_type):
        return Eligibility((f"never promotable: {why}",))
    if missing := tuple(_missing(policy, standing)):
        return Eligibility(missing)
    return Eligibility((), is_strong(*standing.record.totals, policy.eligibility.min_hit_rate))


def appraisal(policy: Policy, standing: Standing, agent: str | None = None) -> str:
    """What an owner should know of a record that they promote on."""
    eligibility, grades = assess(policy, standing), standing.record.totals[1]
    record = f"The record of {standing.action_type}" + (f" for {agent}" if agent else "")
    if eligibility.missing:
        said = f"{record} lacks {'; '.join(eligibility.missing)}."
    elif eligibility.strong:
        said = f"{record} is strong evidence: luck seldom does so well over {grades} grades."
    else:
        said = f"{record} is weak evidence: luck could do as well over {grades} grades."
    if unconfirmed := standing.record.unconfirmed:
        said += f" You have not reviewed {unconfirmed} of its grades."
    return said


def _missing(policy: Policy, standing: Standing) -> Iterator[str]:
    if standing.action_type not in policy.actions:
        yield "a declaration in actions.toml"
    yield from _missing_decisions(policy.eligibility, standing.record)
    yield from _missing_grades(policy.eligibility, standing.record)
    if standing.overdue:
        yield f"grades for overdue predictions ({standing.overdue})"


def _missing_decisions(needs: Thresholds, record: Record) -> Iterator[str]:
    if (have := len(record.decisions)) < needs.min_decisions:
        yield f"owner decisions ({have} of {needs.min_decisions})"
    if (rate := record.approval_rate) is not None and rate < needs.min_approval_rate:
        yield f"an approval rate of {_percent(needs.min_approval_rate)} (now {_percent(rate)})"
    if (streak := record.approvals_in_a_row) < min(needs.clean_streak, len(record.decisions)):
        yield f"approvals since the last rejection ({streak} of {needs.clean_streak})"


def _missing_grades(needs: Thresholds, record: Record) -> Iterator[str]:
    if (have := len(record.counted)) < needs.min_grades:
        yield f"grades ({have} of {needs.min_grades})"
    if (rate := record.hit_rate) is not None and rate < needs.min_hit_rate:
        yield f"a hit rate of {_percent(needs.min_hit_rate)} (now {_percent(rate)})"
    if (streak := record.clean_grades_in_a_row) < min(needs.clean_streak, len(record.marks)):
        yield f"grades since the last miss or dispute ({streak} of {needs.clean_streak})"


def _percent(rate: float) -> str:
    return percent(rate, places=1)
