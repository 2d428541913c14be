"""Attempts at the passphrase since the last right one. Each counts as wrong from before it is checked."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, delete, func, insert, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import sign_ins

_LONGEST_CHECK = timedelta(seconds=30)  # after this, its process is taken to have died


@dataclass(frozen=True)
class Attempts:
    count: int
    latest: datetime | None
    being_checked: int


async def so_far(writing: Writing) -> Attempts:
    # Otherwise a clock that was set back would add its step to the wait.
    await writing.connection.execute(update(sign_ins).where(sign_ins.c.at > writing.now), {"at": writing.now})
    query = select(func.count(), func.max(sign_ins.c.at), func.count().filter(_being_checked(writing)))
    return Attempts(*(await writing.connection.execute(query)).one())


async def wrong_so_far(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).where(sign_ins.c.checked)) or 0


async def begin(writing: Writing) -> str:
    id = secrets.token_hex(8)
    await writing.connection.execute(insert(sign_ins), {"id": id, "at": writing.now, "checked": False})
    return id


async def fail(writing: Writing, id: str, name: str) -> None:
    await writing.connection.execute(update(sign_ins).filter_by(id=id), {"checked": True})
    await writing.append("passphrase.refused", name, "unknown", {})


async def succeed(writing: Writing, id: str) -> int:
    """Forget the wrong ones, and say how many they were. Those still being checked go on counting."""
    over = delete(sign_ins).where(or_(sign_ins.c.id == id, ~_being_checked(writing))).returning(sign_ins.c.id)
    return len(set(await writing.connection.scalars(over)) - {id})


def _being_checked(writing: Writing) -> ColumnElement[bool]:
    return and_(~sign_ins.c.checked, sign_ins.c.at > writing.now - _LONGEST_CHECK)
