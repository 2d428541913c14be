"""How far each channel has been told, and how it fares. Outside the chain: telling changes nothing."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import deliveries
from mcp_setpoint.rules.notify import Progress


async def progress_of(connection: AsyncConnection, channel: str) -> Progress:
    row = (await connection.execute(select(deliveries).filter_by(channel=channel))).mappings().first()
    return Progress(**row) if row else Progress(channel)


async def advance(writing: Writing, before: Progress, after: Progress) -> bool:
    """False, and nothing changes, if another process has had a turn since `before`."""
    if (await progress_of(writing.connection, before.channel)).turn != before.turn:
        return False
    await store(writing, after)
    return True


async def store(writing: Writing, progress: Progress) -> None:
    row: dict[str, Any] = asdict(progress)
    if not (
        await writing.connection.execute(update(deliveries).filter_by(channel=progress.channel).values(row))
    ).rowcount:
        await writing.connection.execute(insert(deliveries), row)
