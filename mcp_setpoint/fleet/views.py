"""A frame's signals and nudges, and the answer to a report."""

from collections.abc import Iterable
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
        if self.name == "convergence":
            gap = f"gap {self.error:.2f}"
        else:
            sign = "+" if self.error > 0 else ""
            gap = f"error {sign}{figure(self.error)}"
        aim = f"target {self.target:<5g} {gap:<13} intensity {self.intensity:.2f}"
        return f"{self.name:<12} {figure(self.value):>6}  {aim}"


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
        lines = [f"Frame at {self.at:%Y-%m-%dT%H:%M:%SZ}"]
        lines += [signal.text() for signal in self.signals]
        for nudge in self.nudges:
            lines.append(f"Nudge ({nudge.signal}, {nudge.intensity:.0%} of agents): {nudge.directive}")
        if not self.nudges:
            lines.append("No nudges.")
        return "\n".join(lines + self.recommendations + self.notes)


@dataclass(frozen=True)
class ReportedView:
    recorded: bool
    self_referential: bool
    channel: str | None  # the declared one that it counts for
    note: str | None

    def text(self) -> str:
        where = f" in {self.channel}" if self.channel else ""
        kind = "self-referential" if self.self_referential else "not self-referential"
        return f"Recorded{where}, as {kind}. {self.note or ''}".strip()


def steering_view(frame: Frame, agent: str | None = None, notes: Iterable[str] = ()) -> SteeringView:
    """With an agent, only the nudges that reach it."""
    nudges = frame.nudges
    if agent:
        nudges = [nudge for nudge in nudges if nudge.reaches(agent.strip(), frame.at.timestamp())]
    return SteeringView(
        at=frame.at,
        expires_at=frame.expires_at,
        signals=[_signal_view(signal) for signal in frame.signals],
        nudges=[NudgeView(nudge.signal, nudge.intensity, nudge.directive) for nudge in nudges],
        recommendations=[signal.recommendation for signal in frame.signals if signal.recommendation],
        notes=[one_line(note, 500) for note in notes],
    )


def figure(number: float) -> str:
    return f"{round(number, 3):g}"


def _signal_view(signal: Signal) -> SignalView:
    return SignalView(
        name=signal.name,
        status=signal.status,
        value=_rounded(signal.value),
        target=signal.target,
        error=_rounded(signal.error),
        intensity=signal.nudge.intensity if signal.nudge else 0,
        note=signal.note and one_line(signal.note, 300),
    )


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 6)
