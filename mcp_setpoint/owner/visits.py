"""When the owner last looked, and whether anything has happened since a page was shown."""

from datetime import datetime
from typing import NamedTuple

from mcp_setpoint.ledger import marks, predictions
from mcp_setpoint.ledger.chain import chain_end
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.autonomy.life import State

_VISIT = "owner's visit"


class Pulse(NamedTuple):
    events: int
    policy: str | None
    waiting: int  # requests


async def last_visit(ledger: Ledger) -> datetime | None:
    async with ledger.reading() as connection:
        return await marks.moment_of(connection, _VISIT)


async def note_visit(ledger: Ledger) -> None:
    async with ledger.writing() as writing:
        await marks.mark_now(writing, _VISIT)


async def pulse(ledger: Ledger) -> Pulse:
    async with ledger.reading() as connection:
        events, policy = await chain_end(connection)
        waiting = await predictions.count_in(connection, State.PENDING, ledger.clock())
    return Pulse(events, policy, waiting)
