"""A signal in one frame: its reading, the state of its controller, and its nudge."""

from dataclasses import dataclass, field
from enum import StrEnum

from mcp_setpoint.rules.fleet.controller import Control
from mcp_setpoint.rules.fleet.nudge import Nudge

LONG_SATURATED = 12  # frames
ALL_BUT_MET = 0.99


class Status(StrEnum):
    OK = "ok"
    NO_READING = "no_reading"
    FAULT = "fault"


@dataclass(frozen=True)
class Fault:
    text: str


@dataclass(frozen=True)
class Unmet:
    """A suite's passing share, and why its goal is not met. All its evals may pass."""

    share: float
    note: str

    @property
    def value(self) -> float:
        return self.share if self.share < 1 else ALL_BUT_MET


@dataclass(frozen=True)
class Signal:
    name: str
    status: Status
    value: float | None = None
    target: float | None = None
    control: Control = field(default_factory=Control)
    note: str | None = None  # why there is no reading, or why the goal is not met
    nudge: Nudge | None = None
    settings: int | None = None  # a checksum of those under which the controller got its state
    read_at: float = 0  # when the controller last had a reading

    @property
    def error(self) -> float | None:
        if self.value is None or self.target is None:
            return None
        if self.name == "convergence":
            return self.target - self.value
        return self.value - self.target

    @property
    def is_spent(self) -> bool:
        """Nudges have done all that they can, and the reading is still off its target."""
        return self.status is Status.OK and self.control.saturated >= LONG_SATURATED

    @property
    def recommendation(self) -> str | None:
        if not self.is_spent:
            return None
        effort = f"{self.name} has been at full intensity for {self.control.saturated} frames"
        return f"Nudges are not enough: {effort}. Change the goal or the target."
