"""Each signal against its target over time, with the goals and the nudges, and whether those are still given."""

from datetime import UTC, datetime
from enum import StrEnum

from mcp_setpoint.console.plots import Plot
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.fleet.frames import frame_history, has_unapplied_changes
from mcp_setpoint.fleet.views import SignalView, figure, steering_view
from mcp_setpoint.rules.fleet.fleet import Fleet
from mcp_setpoint.rules.fleet.frame import Frame
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.signals import Signal, Status

FRAMES = 48
_LAST_TIMESTAMP = 2**36  # within the calendar


class Currency(StrEnum):
    """What the last frame on the page has to do with the present."""

    LIVE = "live"
    REMOVED = "removed"  # the policy in force has no fleet
    EARLIER = "earlier"  # the owner has paged back
    EXPIRED = "expired"  # no frame has followed it in time


async def signals(visit: Visit) -> Page:
    now, timestamp = visit.ledger.clock(), visit.number("before")
    before = datetime.fromtimestamp(min(timestamp, _LAST_TIMESTAMP), UTC) if timestamp else None
    fleet, frames = await frame_history(visit.ledger, before or now, FRAMES + 1)
    shown = frames[:FRAMES][::-1]
    currency = _currency(fleet, shown, before, now)
    every_series = zip(*(frame.signals for frame in shown), strict=True)
    return {
        "fleet": fleet,
        "frames": shown,
        "latest": steering_view(shown[-1]) if shown else None,
        "reading": _reading,
        "currency": currency,
        "is_unapplied": await has_unapplied_changes(visit.ledger, visit.home),
        "plots": [_plot(shown, series, is_live=currency is Currency.LIVE) for series in every_series],
        "changes": _changes(frames[::-1], shown),
        "older": int(shown[0].at.timestamp()) if len(frames) > FRAMES else None,
        "before": before,
    }


def _currency(fleet: Fleet | None, shown: list[Frame], before: datetime | None, now: datetime) -> Currency:
    if fleet is None:
        return Currency.REMOVED
    if before:
        return Currency.EARLIER
    return Currency.LIVE if shown and now < shown[-1].expires_at else Currency.EXPIRED


def _reading(signal: SignalView) -> str:
    """To two places, unless it would then seem to be on a target that it has missed."""
    assert signal.value is not None
    rounded = round(signal.value, 2)
    return f"{signal.value:g}" if rounded == signal.target else figure(rounded)


def _plot(frames: list[Frame], series: tuple[Signal, ...], *, is_live: bool) -> Plot:
    """All signals but throughput run from 0 to 1."""
    placed = list(enumerate(series))
    targets = [(index, signal.target) for index, signal in placed if signal.target is not None]
    values = [0, 1, *(signal.value or 0 for signal in series), *(target for _, target in targets)]
    plot = Plot(-0.5, len(series) - 0.5, values, is_count=series[0].name == "throughput")
    plot.columns("zone bad", [index for index, signal in placed if signal.status is Status.FAULT], width=1)
    plot.levels("aim", targets, width=1)
    points: list[tuple[float, float | None]] = []
    for index, signal in placed:
        if index and frames[index].at > frames[index - 1].expires_at:  # nothing is known of the time between
            points.append((index, None))
        points.append((index, signal.value))
    tone = "info" if is_live else "past"
    plot.line(f"line {tone}", points)
    plot.dots(f"small {tone}", [(index, value) for index, value in points if value is not None])
    plot.bars_below([(index, signal.nudge.intensity) for index, signal in placed if signal.nudge], width=0.7)
    return plot


def _changes(frames: list[Frame], shown: list[Frame]) -> list[tuple[datetime, Nudge]]:
    """Each nudge that was first given in a frame that is shown, newest first. `frames` has the one before those too."""
    changes = []
    previous: set[str] = set()
    for frame in frames:
        if frame.at >= shown[0].at:
            changes += [(frame.at, nudge) for nudge in frame.nudges if nudge.directive not in previous]
        previous = {nudge.directive for nudge in frame.nudges}
    return changes[::-1]
