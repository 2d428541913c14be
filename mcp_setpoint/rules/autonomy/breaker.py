"""When a promoted type's breaker trips. Nothing here resets one: only the owner does."""

from collections.abc import Iterable

from mcp_setpoint.rules.autonomy.policy import Thresholds
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.scores import Grade, Record

LOOK_BACK = 3  # grades, on promotion


def trips_on_judgement(judged: Prediction, record: Record, needs: Thresholds) -> bool:
    """`judged` has just been graded or disputed, and `record` shows that."""
    return judged.at_fault or (judged.grade is Grade.PARTIAL and (record.hit_rate or 0) < needs.min_hit_rate)


def trips_on_promotion(latest: Iterable[tuple[str, bool]]) -> str | None:
    """The prediction to blame, given the latest grades' ids, each with whether it is an unseen fault."""
    return next((id for id, unseen_fault in list(latest)[:LOOK_BACK] if unseen_fault), None)
