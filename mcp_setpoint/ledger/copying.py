"""Copying every table of a ledger into an empty one, and reading it back."""

import hashlib
from collections.abc import AsyncIterator
from typing import Any

from sqlalchemy import Table, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.chain import PAGE
from mcp_setpoint.ledger.tables import head, metadata


async def is_empty(connection: AsyncConnection) -> bool:
    tables = (table for table in metadata.sorted_tables if table is not head)
    return not any([await connection.scalar(select(func.count()).select_from(table)) for table in tables])


async def copy_tables(source: AsyncConnection, target: AsyncConnection) -> dict[str, int]:
    """Returns how many rows each has."""
    await target.execute(delete(head))
    copied = {}
    for table in metadata.sorted_tables:
        copied[table.name], difference = 0, 0
        async for page in _pages(source, table):
            await target.execute(insert(table), page)
            copied[table.name] += len(page)
            difference += _checksum(page)
        async for page in _pages(target, table):
            difference -= _checksum(page)
        if difference:
            problem = f"The copy of {table.name} reads back differently; nothing was moved."
            raise SetpointError(problem, "Use a new database, with no triggers or rules of its own.")
    return copied


async def _pages(connection: AsyncConnection, table: Table) -> AsyncIterator[list[dict[str, Any]]]:
    async with connection.stream(select(table)) as rows:
        async for page in rows.mappings().partitions(PAGE):
            yield [dict(row) for row in page]


def _checksum(rows: list[dict[str, Any]]) -> int:
    """A sum, because the stores give rows in different orders."""
    return sum(int.from_bytes(hashlib.sha256(repr(row).encode()).digest()) for row in rows)
