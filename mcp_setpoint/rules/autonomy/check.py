"""A check: the sensor, the comparison and the times that grade a prediction in the agent's place."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from mcp_setpoint.rules.autonomy.due import parse_duration

EVALS = "evals"  # the built-in sensor


@dataclass(frozen=True)
class Check:
    sensor: str
    op: str | None = None
    value: bool | int | float | str | None = None
    partial: int | float | None = None
    suite: str | None = None
    baseline: int | float | None = None  # in place of `value`: so many times the reading before the action
    after: str | None = None
    every: str | None = None

    @property
    def wait(self) -> timedelta | None:
        return parse_duration(self.after or "")

    @property
    def interval(self) -> timedelta | None:
        return parse_duration(self.every or "")

    def as_written(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}
