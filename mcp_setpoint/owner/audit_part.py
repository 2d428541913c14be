"""Reading the ledger's history, and checking it. None of this writes, so none needs the passphrase."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import events
from mcp_setpoint.ledger.audit import Audit, audit_ledger
from mcp_setpoint.ledger.events import Event
from mcp_setpoint.ledger.ledger import Ledger


@dataclass(frozen=True)
class EventPage:
    events: list[Event]
    older: int | None  # the next page's `before`, if there is one


async def verify_ledger(ledger: Ledger, expected: str | None = None) -> Audit:
    """`expected` is an earlier head, or the start of one, that the chain must pass through."""
    if expected is not None and not re.fullmatch(r"[0-9a-f]{16,64}", expected := expected.strip().lower()):
        raise SetpointError(
            f"{expected[:80]!r} is not a hash.",
            "Give a head that `audit verify` printed: at least its first 16 digits.",
        )
    async with ledger.reading() as connection:
        return await audit_ledger(connection, expected)


async def all_events(ledger: Ledger, after: int | None = None) -> AsyncIterator[list[Event]]:
    """Oldest first, in pages. No transaction stays open while a slow reader takes one."""
    while True:
        async with ledger.reading() as connection:
            page = await events.oldest(connection, after)
        yield page
        if len(page) < events.PAGE:
            return
        after = page[-1].seq


async def recent_events(
    ledger: Ledger, before: int | None = None, subject: str | None = None, limit: int = 50
) -> EventPage:
    """Newest first. A subject is a prediction's id, an action type, a policy's digest or a token's name."""
    limit = max(1, min(limit, events.PAGE))
    async with ledger.reading() as connection:
        found = await events.newest(connection, before, subject, limit + 1)
    return EventPage(found[:limit], found[limit - 1].seq if len(found) > limit else None)
