"""Where the action types stand, and all that awaits the owner."""

from datetime import datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.in_force import all_types, known_type, policy_in_force
from mcp_setpoint.autonomy.lapses import reading_after_lapses
from mcp_setpoint.autonomy.oversight import read_whole_review
from mcp_setpoint.autonomy.status import known_agent
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.standings import standing_of
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.status import Inbox, Status

TOLD_FOR = timedelta(days=7)  # how long an unattended clearance stays in the inbox


async def read_status(ledger: Ledger, home: Home, action_type: str | None = None, agent: str | None = None) -> Status:
    async with reading_after_lapses(ledger) as connection:
        return await _status(
            connection, home, ledger.clock(), action_type, agent and await known_agent(connection, agent)
        )


async def read_inbox(
    ledger: Ledger, home: Home, *, limit: int | None = None, skip: int = 0, since: datetime | None = None
) -> Inbox:
    """With a limit, each list is a page; `skip` is into the pending requests."""
    async with reading_after_lapses(ledger) as connection:
        now = ledger.clock()
        status = await _status(connection, home, now)
        unattended, unattended_total = await predictions.unattended_since(connection, since or now - TOLD_FOR, limit)
        return Inbox(
            status,
            pending=await predictions.oldest_in(connection, State.PENDING, limit, skip),
            unattended=unattended,
            unattended_total=unattended_total,
            unknown=[it for it in await predictions.oldest_in(connection, State.UNKNOWN, limit) if not it.acting_in],
            misread=await predictions.misread(connection, limit),
            trips=await predictions.find_all(connection, (s.tripped_by for s in status.standings if s.tripped_by)),
            review=await read_whole_review(connection, now),
        )


async def _status(
    connection: AsyncConnection, home: Home, now: datetime, only: str | None = None, agent: str | None = None
) -> Status:
    policy = await policy_in_force(connection, home)
    names = [await known_type(connection, policy, only)] if only else await all_types(connection, policy)
    return Status(policy, [await standing_of(connection, name, policy, now, agent) for name in names], agent)
