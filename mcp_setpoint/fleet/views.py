"""A frame's signals and nudges, and the answer to a report."""

from dataclasses import dataclass
from datetime import datetime

from mcp_setpoint.rules.fleet.frame import Frame, Signal, Status
from mcp_setpoint.text import one_line


@dataclass(frozen=True)
class SignalView:
    name: str
    status: Status
    value: float | None
    target: float | None
    error: float | None
    intensity: float
    note: str | None

    def text(self) -> str:
        if self.value is None:
            return f"{self.name:<12} {self.status.replace('_', ' ')}: {self.note}"
        if self.error is None:
            return f"{self.name:<12} {figure(self.value):>6}  {self.note}"
        gap = (
            f"gap {self.error:.2f}"
            if self.name == "convergence"
            else f"error {'+' * (self.error > 0)}{figure(self.error)}"
        )
        aim = f"target {self.target:<5g} {gap:<13} intensity {self.intensity:.2f}"
        return f"{self.name:<12} {figure(self.value):>6}  {aim}"


def figure(number: float) -> str:
    return f"{round(number, 3):g}"


@dataclass(frozen=True)
class NudgeView:
    signal: str
    intensity: float
    directive: str


@dataclass(frozen=True)
class SteeringView:
    at: datetime
    expires_at: datetime
    signals: list[SignalView]
    nudges: list[NudgeView]
    recommendations: list[str]
    notes: list[str]

    def text(self) -> str:
        nudges = [
            f"Nudge ({nudge.signal}, {nudge.intensity:.0%} of agents): {nudge.directive}" for nudge in self.nudges
        ]
        lines = [f"Frame at {self.at:%Y-%m-%dT%H:%M:%SZ}", *(signal.text() for signal in self.signals)]
        return "\n".join([*lines, *(nudges or ["No nudges."]), *self.recommendations, *self.notes])


def steering_view(frame: Frame, agent: str | None = None, *notes: str | None) -> SteeringView:
    """With an agent, only the nudges that reach it."""
    nudges = [nudge for nudge in frame.nudges if not agent or nudge.reaches(agent.strip(), frame.at.timestamp())]
    return SteeringView(
        frame.at,
        frame.expires_at,
        [_signal_view(signal) for signal in frame.signals],
        [NudgeView(*nudge) for nudge in nudges],
        [signal.recommendation for signal in frame.signals if signal.recommendation],
        [one_line(note, 500) for note in notes if note],
    )


def _signal_view(signal: Signal) -> SignalView:
    value, error = (None if number is None else round(number, 6) for number in (signal.value, signal.error))
    intensity, note = signal.nudge.intensity if signal.nudge else 0, signal.note and one_line(signal.note, 300)
    return SignalView(signal.name, signal.status, value, signal.target, error, intensity, note)


@dataclass(frozen=True)
class ReportedView:
    recorded: bool
    self_referential: bool
    channel: str | None  # the declared one that it counts for
    note: str | None

    def text(self) -> str:
        where = f" in {self.channel}" if self.channel else ""
        return (
            f"Recorded{where}, as {'' if self.self_referential else 'not '}self-referential. {self.note or ''}".strip()
        )
