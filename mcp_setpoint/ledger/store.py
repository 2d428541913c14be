"""What differs between the databases that can hold a ledger."""

from datetime import datetime
from typing import Protocol

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from mcp_setpoint.errors import SetpointError

TRY_SECONDS = 0.5  # for which `try_write` waits for a lock


class UnavailableError(SetpointError):
    """The store failed, whatever was asked of it. That may pass."""


class Store(Protocol):
    name: str
    writer: AsyncEngine
    reader: AsyncEngine  # each transaction sees one snapshot
    glancer: AsyncEngine  # spares a single statement the round trips of a transaction

    def unavailable(self, cause: BaseException) -> UnavailableError: ...

    def vacant(self) -> SetpointError:
        """The error for a store that should hold a ledger, and does not."""

    async def recover(self, cause: BaseException) -> None:
        """Whatever would let the next write succeed where this one failed."""

    async def try_write(self, connection: AsyncConnection, now: datetime) -> bool:
        """On the glancer's connection. False if the ledger was locked all the while, and nobody else wrote either.

        It adds no event, and raises for whatever else would stop a real write.
        """
