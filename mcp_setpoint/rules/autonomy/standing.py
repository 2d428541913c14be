"""Where an action type stands, and what it lacks to be recommended for promotion."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mcp_setpoint.rules.autonomy.evidence import is_strong
from mcp_setpoint.rules.autonomy.policy import Policy, Thresholds
from mcp_setpoint.rules.autonomy.scores import Record


@dataclass(frozen=True)
class Standing:
    action_type: str
    record: Record = field(default_factory=Record)
    tripped: bool = False
    overdue: int = 0  # grades and regrades
    unknown: int = 0  # actions that may or may not have happened
    used_today: int = 0  # autonomous clearances
    tripped_by: str | None = None  # the prediction
    reset_note: str | None = None  # the owner's, at the last reset
    misread: int = 0  # predictions whose sensor is failing
    in_flight: int = 0  # unattended actions that are not yet graded, if the policy bounds them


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
    return f"{rate * 100:.3g}%"
