"""Each signal against its target over time, with the nudges."""

from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.fleet.frames import frame_history
from mcp_setpoint.fleet.views import steering_view
from mcp_setpoint.rules.fleet.frame import Frame, Signal, Status
from mcp_setpoint.rules.fleet.nudge import Nudge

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
    before = datetime.fromtimestamp(moment, UTC) if (moment := visit.number("before")) else None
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
    top = max(1, *(max(signal.value or 0, 1.25 * (signal.target or 0)) for signal in series))
    top, step = round(top) if series[0].name == "throughput" else 1, WIDTH / len(series)

    def line(values: list[float | None]) -> str:
        """It breaks where there is no reading. `h0` makes a dot of a lone one."""
        runs = (run for has_value, run in groupby(enumerate(values), lambda point: point[1] is not None) if has_value)
        points = ((f"{(x + 0.5) * step:.0f},{HEIGHT * (1 - (y or 0) / top):.1f}" for x, y in run) for run in runs)
        return "".join(f"M{' '.join(run)}h0" for run in points)

    bars = ((x * step, STRIP * signal.nudge.intensity) for x, signal in enumerate(series) if signal.nudge)
    faults = (x * step for x, signal in enumerate(series) if signal.status is Status.FAULT)
    aims = ((x * step, signal.target) for x, signal in enumerate(series) if signal.target is not None)
    return Chart(
        top,
        line([signal.value for signal in series]),
        "".join(
            f"{'L' if index else 'M'}{x:.1f},{HEIGHT * (1 - y / top):.1f}h{step:.1f}"
            for index, (x, y) in enumerate(aims)
        ),
        "".join(f"M{x + step * 0.15:.1f},{STRIP}v-{height:.1f}h{step * 0.7:.1f}V{STRIP}z" for x, height in bars),
        "".join(f"M{x:.1f},0h{step:.1f}V{HEIGHT}H{x:.1f}z" for x in faults),
    )


def _changes(frames: list[Frame]) -> list[tuple[datetime, Nudge]]:
    """Each nudge when it was first given, newest first."""
    said = [set(), *({nudge.directive for nudge in frame.nudges} for frame in frames)]
    return [(f.at, n) for f, before in zip(frames, said, strict=False) for n in f.nudges if n.directive not in before][
        ::-1
    ]
