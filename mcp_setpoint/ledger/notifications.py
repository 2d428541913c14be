"""The events that the owner is told of, and how far each channel has been told.

Events are joined to the present state, so that what no longer matters is left out. Telling is outside the chain.
"""

from collections.abc import AsyncGenerator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.rows import from_row
from mcp_setpoint.ledger.tables import action_types, deliveries, events, policies, predictions
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.prediction import Clearer, Prediction
from mcp_setpoint.rules.notify import Progress


@dataclass(frozen=True)
class EventRange:
    """Of the chain: the events after one, up to another, and not too old."""

    after: int
    to: int
    since: datetime

    def holds(self) -> ColumnElement[bool]:
        return events.c.seq.between(self.after + 1, self.to) & (events.c.at >= self.since)


async def still_waiting(connection: AsyncConnection, span: EventRange, now: datetime) -> list[Prediction]:
    waits = (predictions.c.state == State.PENDING, predictions.c.lapses_at > now)
    asked = events.c.kind.in_(["prediction.filed", f"prediction.{Move.REFER}"])
    return await _subjects(connection, span, asked, *waits)


async def ran_unattended(connection: AsyncConnection, span: EventRange) -> list[Prediction]:
    """However it ended. The owner's settling of one is no news to them."""
    ended = events.c.kind.in_([f"prediction.{move}" for move in (Move.TAKE, Move.FAIL, Move.LOSE)])
    unattended = (predictions.c.cleared_by == Clearer.AUTONOMY, ~events.c.actor.startswith("owner"))
    return await _subjects(connection, span, ended, *unattended)


async def still_tripped(connection: AsyncConnection, span: EventRange) -> list[Prediction]:
    """For each breaker, the prediction that tripped it."""
    tripped = select(events.c.subject).where(span.holds(), events.c.kind == "breaker.tripped")
    causes = select(action_types.c.tripped_by).where(action_types.c.name.in_(tripped))
    return [from_row(row) for row in await connection.execute(select(predictions).where(predictions.c.id.in_(causes)))]


async def applications(connection: AsyncConnection) -> AsyncGenerator[tuple[int, datetime, dict[str, Any]], None]:
    """Each time that a policy was applied, newest first: its place in the chain, its time and the snapshot."""
    applied = (events.c.subject.in_(select(policies.c.digest)), events.c.kind == "policy.applied")
    rows = await connection.execute(select(events.c.seq, events.c.at, events.c.subject).where(*applied))
    for seq, at, digest in sorted(map(tuple, rows), reverse=True):  # ORDER BY could make it scan the chain
        snapshots = await connection.execute(select(policies.c.snapshot).filter_by(digest=digest))
        yield seq, at, snapshots.scalar_one()


async def progress_of(connection: AsyncConnection, channel: str) -> Progress:
    row = (await connection.execute(select(deliveries).filter_by(channel=channel))).mappings().first()
    return Progress(**row) if row else Progress(channel)


async def advance(writing: Writing, before: Progress, after: Progress) -> bool:
    """False, and nothing changes, if another process has had a turn since `before`."""
    stored = await progress_of(writing.connection, before.channel)
    if stored.turn != before.turn:
        return False
    await store(writing, after)
    return True


async def store(writing: Writing, progress: Progress) -> None:
    row: dict[str, Any] = asdict(progress)
    updated = await writing.connection.execute(update(deliveries).filter_by(channel=progress.channel).values(row))
    if not updated.rowcount:
        await writing.connection.execute(insert(deliveries), row)


async def _subjects(
    connection: AsyncConnection, span: EventRange, *conditions: ColumnElement[bool]
) -> list[Prediction]:
    query = select(predictions).join(events, events.c.subject == predictions.c.id).where(span.holds(), *conditions)
    rows = await connection.execute(query.order_by(events.c.seq))
    by_id = {row.id: from_row(row) for row in rows}  # one prediction may have several of these events
    return list(by_id.values())
