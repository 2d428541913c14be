"""The sensor readings that are owed. A queue, outside the chain: only a reading that changes something is an event."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import predictions, readings
from mcp_setpoint.rules.autonomy.grading import next_reading
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.prediction import Prediction

_TOO_FAR = timedelta(hours=2)  # no retry is put off for so long, except by a clock that was ahead
_FAILING = select(readings.c.id).where(readings.c.failures > 0)
_DUE = select(readings.c.id).where(readings.c.at <= bindparam("now")).order_by(readings.c.at).limit(bindparam("limit"))
_ANY_DUE = select(_DUE.subquery()).union_all(_FAILING.where(readings.c.at > bindparam("too_far")))
_TYPE = select(predictions.c.action_type).filter_by(id=readings.c.id).scalar_subquery()
_UNREAD = select(_TYPE).where(readings.c.owed_at <= bindparam("by"), readings.c.failures <= 0)


class Owed(NamedTuple):
    since: datetime  # when the check wanted it, which a claim or a retry does not move
    failures: int


async def follow(writing: Writing, before: Prediction | None, after: Prediction) -> None:
    """Keep the queue in step with a prediction's move."""
    was_owed = before is not None and before.awaits_reading
    if after.awaits_reading and not was_owed:
        last_read = before.moved_at if before and before.state is State.OVERTAKEN else after.taken_at
        at = next_reading(after, last_read or writing.now)
        await writing.connection.execute(insert(readings), {"id": after.id, "at": at, "owed_at": at, "failures": 0})
    elif was_owed and not after.awaits_reading:
        await writing.connection.execute(delete(readings).filter_by(id=after.id))


async def due(connection: AsyncConnection, now: datetime, limit: int) -> list[str]:
    ids = await connection.scalars(_ANY_DUE, {"now": now, "limit": limit, "too_far": now + _TOO_FAR})
    return list(ids)[:limit]


async def unread(connection: AsyncConnection, action_types: Collection[str], by: datetime) -> set[str]:
    """Those of these types with a reading that was due by then, claimed or not, and has neither come nor failed."""
    return set(await connection.scalars(_UNREAD, {"by": by})).intersection(action_types)


async def owed(connection: AsyncConnection, id: str) -> Owed:
    return Owed(*(await connection.execute(select(readings.c.owed_at, readings.c.failures).filter_by(id=id))).one())


async def claim(writing: Writing, id: str, until: datetime) -> None:
    await writing.connection.execute(update(readings).filter_by(id=id), {"at": until})


async def retry(writing: Writing, id: str, at: datetime, failures: int) -> None:
    await writing.connection.execute(update(readings).filter_by(id=id), {"at": at, "failures": failures})


async def schedule(writing: Writing, id: str, at: datetime) -> None:
    await writing.connection.execute(update(readings).filter_by(id=id), {"at": at, "owed_at": at, "failures": 0})
