"""The fleet's reported activity and its frames. Both are outside the chain, and pruned: neither permits anything."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import activity, frames
from mcp_setpoint.rules.fleet.controller import Control
from mcp_setpoint.rules.fleet.fleet import Item
from mcp_setpoint.rules.fleet.frame import Frame
from mcp_setpoint.rules.fleet.goals import GoalState, Progress, Queue
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.signals import Signal, Status

FRAMES_KEPT = 2_000
column = activity.c


async def add_report(writing: Writing, reporter: str, item: Item) -> None:
    """Its text is not kept."""
    row = {key: value for key, value in item._asdict().items() if key != "text"}
    await writing.connection.execute(insert(activity), row | {"reporter": reporter})


async def reports_in_last_minute(writing: Writing, reporter: str, agent: str) -> tuple[int, int]:
    """For that agent, and from that reporter for any."""
    query = select(func.count().filter(column.agent == agent), func.count())
    recent = query.where(column.reporter == reporter, column.at > writing.now - timedelta(minutes=1))
    for_agent, from_reporter = (await writing.connection.execute(recent)).one()
    return for_agent, from_reporter


async def reported(connection: AsyncConnection, since: datetime, end: datetime, earlier: int) -> list[Item]:
    """All in that span, and so many from before it."""
    query = select(column.at, column.agent, column.channel, column.self_referential, column.error)
    old = await connection.execute(query.where(column.at <= since).order_by(column.at.desc()).limit(earlier))
    new = await connection.execute(query.where(column.at > since, column.at <= end))
    return [Item(at, agent, channel, "", inward, error) for at, agent, channel, inward, error in (*old, *new)]


async def latest_frames(connection: AsyncConnection, before: datetime, limit: int) -> list[Frame]:
    """Newest first."""
    rows = await connection.execute(
        select(frames).where(frames.c.at < before).order_by(frames.c.at.desc()).limit(limit)
    )
    return [_frame(row) for row in rows]


async def has_frame_after(writing: Writing, at: datetime) -> bool:
    """Not one in the future, which was left by a clock that has since been set back."""
    later = select(frames.c.at).where(frames.c.at > at, frames.c.at <= writing.now)
    return await writing.connection.scalar(later.limit(1)) is not None


async def add_frame(writing: Writing, frame: Frame) -> None:
    await writing.connection.execute(insert(frames), asdict(frame))


async def prune(writing: Writing, before: datetime, items_kept: int) -> None:
    """Of what is older than `before`, only what a later sample could still need is kept."""
    old = select(column.at).where(column.at <= before).order_by(column.at.desc()).offset(items_kept)
    if last_needed := await writing.connection.scalar(old.limit(1)):
        await writing.connection.execute(delete(activity).where(column.at < last_needed))
    surplus = select(frames.c.at).order_by(frames.c.at.desc()).offset(FRAMES_KEPT)
    if oldest := await writing.connection.scalar(surplus.limit(1)):
        await writing.connection.execute(delete(frames).where(frames.c.at <= oldest))


def _frame(row: Row[Any]) -> Frame:
    """Those of release 0.1.0 have no queue and no notes."""
    queue = Queue(**{name: tuple(map(_progress, goals)) for name, goals in (row.queue or {}).items()})
    return Frame(row.at, row.expires_at, tuple(map(_signal, row.signals)), queue, tuple(row.notes or ()))


def _progress(stored: dict[str, Any]) -> Progress:
    return replace(Progress(**stored), state=GoalState(stored["state"]))


def _signal(stored: dict[str, Any]) -> Signal:
    nudge = Nudge._make(stored["nudge"]) if stored["nudge"] else None
    control = Control(**stored["control"])
    return replace(Signal(**stored), status=Status(stored["status"]), control=control, nudge=nudge)
