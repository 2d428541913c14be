"""The weekly review: the grades that rest on the agent's word and the actions that were overtaken, as one approval."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from mcp_setpoint.rules.autonomy.prediction import Prediction

PERIOD = timedelta(days=7)
_SITTING = timedelta(hours=1)


@dataclass(frozen=True)
class Review:
    grades: list[Prediction]  # oldest first, and perhaps not all
    total: int
    due: bool
    self_confirmed: list[Prediction] = field(default_factory=list)  # the latest, which need no answer
    self_confirmed_total: int = 0


def is_due(oldest_grade: datetime | None, last_review: datetime | None, now: datetime) -> bool:
    """A review that lies ahead was held by a wrong clock, and puts nothing off."""
    return oldest_grade is not None and abs(now - (last_review or oldest_grade)) >= PERIOD


def is_held(oldest_left: datetime | None, now: datetime) -> bool:
    """Whether the owner has been through them all. A grade that came in meanwhile waits for the next review."""
    return oldest_left is None or now - oldest_left < _SITTING
