"""Which requests still await the owner. It is asked often, so it reads only ids, by their key."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.life import State
from mcp_setpoint.ledger.tables import predictions

column = predictions.c
_STATES = select(column.id, column.state, column.lapses_at).where(column.id.in_(bindparam("ids", expanding=True)))


async def undecided_among(connection: AsyncConnection, ids: Collection[str], now: datetime) -> set[str]:
    """Less those that have lapsed, though that be not yet recorded."""
    rows = await connection.execute(_STATES, {"ids": list(ids)})
    return {id for id, state, lapses_at in rows if state == State.PENDING and lapses_at > now}
