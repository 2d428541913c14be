"""What time alone does: requests lapse, and actions are lost. It is recorded when next looked at."""

import functools
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.prediction import Prediction


@asynccontextmanager
async def writing_after_lapses(ledger: Ledger) -> AsyncIterator[Writing]:
    """Lapses are committed first: a refusal would roll them back, and a clock set back would then undo them."""
    while True:
        async with ledger.writing() as writing:
            start = writing.seq
            await _expire(writing)
            if writing.seq == start:
                yield writing
                return


@asynccontextmanager
async def reading_after_lapses(ledger: Ledger) -> AsyncIterator[AsyncConnection]:
    async with ledger.reading() as connection:
        behind = await predictions.lapsed(connection, ledger.clock()) or await _lost(connection, ledger.clock())
    if behind:
        async with ledger.writing() as writing:
            await _expire(writing)
    async with ledger.reading() as connection:
        yield connection


async def _expire(writing: Writing) -> None:
    for lapsed in await predictions.lapsed(writing.connection, writing.now):
        await predictions.record_move(writing, Move.LAPSE, lapsed, lapsed.moved(Move.LAPSE, writing.now), "clock")
    for action in await _lost(writing.connection, writing.now):
        await predictions.record_move(writing, Move.LOSE, action, action.lost(writing.now), "clock")


def this_process() -> str:
    return f"{os.getpid()}@{_this_machine()}"


@functools.cache
def _this_machine() -> str:
    """Containers can share a host's name, and yet not see each other's processes."""
    try:
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return socket.gethostname()


async def _lost(connection: AsyncConnection, now: datetime) -> list[Prediction]:
    under_way = await predictions.under_way(connection)
    return await predictions.find_all(connection, (id for id, by, until in under_way if until < now or _has_died(by)))


def _has_died(process: str) -> bool:
    """Of a process on another machine, only its deadline tells."""
    pid, _, host = process.partition("@")
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return host == _this_machine()
    except PermissionError:
        pass
    return False
