"""Each signal against its target over time, with the goals and the nudges."""

from datetime import UTC, datetime
from typing import NamedTuple

from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.fleet.frames import frame_history
from mcp_setpoint.fleet.views import steering_view
from mcp_setpoint.rules.fleet.frame import Frame
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.signals import Signal, Status

FRAMES = 48
WIDTH, HEIGHT, STRIP = 480, 120, 28  # of the plot, and of the intensities below it


class Chart(NamedTuple):
    """SVG paths, in the plot's own units."""

    top: float
    values: str
    target: str
    intensities: str
    faults: str


async def signals(visit: Visit) -> Page:
    timestamp = visit.number("before")
    before = datetime.fromtimestamp(timestamp, UTC) if timestamp else None
    fleet, frames = await frame_history(visit.ledger, before, FRAMES + 1)
    shown = frames[:FRAMES][::-1]
    return {
        "fleet": fleet,
        "frames": shown,
        "latest": steering_view(shown[-1]) if shown else None,
        "charts": [_chart(series) for series in zip(*(frame.signals for frame in shown), strict=True)],
        "changes": _changes(shown)[:12],
        "older": int(shown[0].at.timestamp()) if len(frames) > FRAMES else None,
        "before": before,
        "size": (WIDTH, HEIGHT, STRIP),
    }


def _chart(series: tuple[Signal, ...]) -> Chart:
    top = _top(series)
    step = WIDTH / len(series)
    target = intensities = faults = ""
    for index, signal in enumerate(series):
        x = index * step
        if signal.target is not None:
            command = "L" if target else "M"
            target += f"{command}{x:.1f},{_y(signal.target, top):.1f}h{step:.1f}"
        if signal.nudge:
            height = STRIP * signal.nudge.intensity
            intensities += f"M{x + step * 0.15:.1f},{STRIP}v-{height:.1f}h{step * 0.7:.1f}V{STRIP}z"
        if signal.status is Status.FAULT:
            faults += f"M{x:.1f},0h{step:.1f}V{HEIGHT}H{x:.1f}z"
    return Chart(top, _values_path(series, step, top), target, intensities, faults)


def _top(series: tuple[Signal, ...]) -> int:
    """All signals but throughput run from 0 to 1."""
    if series[0].name != "throughput":
        return 1
    highest_value = max(signal.value or 0 for signal in series)
    highest_target = max(signal.target or 0 for signal in series)
    return round(max(1, highest_value, 1.25 * highest_target))


def _values_path(series: tuple[Signal, ...], step: float, top: float) -> str:
    """It breaks where there is no reading. `h0` makes a dot of a lone one."""
    segments: list[list[str]] = [[]]
    for index, signal in enumerate(series):
        if signal.value is None:
            segments.append([])
        else:
            segments[-1].append(f"{(index + 0.5) * step:.0f},{_y(signal.value, top):.1f}")
    return "".join(f"M{' '.join(points)}h0" for points in segments if points)


def _y(value: float, top: float) -> float:
    return HEIGHT * (1 - value / top)


def _changes(frames: list[Frame]) -> list[tuple[datetime, Nudge]]:
    """Each nudge when it was first given, newest first."""
    changes = []
    previous: set[str] = set()
    for frame in frames:
        changes += [(frame.at, nudge) for nudge in frame.nudges if nudge.directive not in previous]
        previous = {nudge.directive for nudge in frame.nudges}
    return changes[::-1]
