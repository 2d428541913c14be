"""Checking the ledger, and exporting its events. None of this writes, so none needs the passphrase."""

import csv
import io
import json
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, fields
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import chain
from mcp_setpoint.ledger.audit import Audit, audit_ledger
from mcp_setpoint.ledger.chain import Event
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.text import count, inert

CSV_HEADER = ",".join(field.name for field in fields(Event))
# A spreadsheet that splits on semicolons or tabs starts a new cell in the middle of ours.
# An apostrophe gets one too, so that taking them out again is exact.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@'])""")


@dataclass(frozen=True)
class EventPage:
    events: list[Event]
    older: int | None  # the next page's `before`, if there is one


async def verify_ledger(ledger: Ledger, expected: str | None = None) -> Audit:
    """`expected` is an earlier head, or the start of one, that the chain must pass through."""
    if expected is not None:
        expected = expected.strip().lower()
        if not re.fullmatch(r"[0-9a-f]{16,64}", expected):
            remedy = "Give a head that `audit verify` printed: at least its first 16 digits."
            raise SetpointError(f"{expected[:80]!r} is not a hash.", remedy)
    async with ledger.reading() as connection:
        return await audit_ledger(connection, expected)


async def all_events(ledger: Ledger, after: int | None = None) -> AsyncIterator[list[Event]]:
    """Oldest first, in pages. No transaction stays open while a slow reader takes one."""
    while True:
        async with ledger.reading() as connection:
            page = await chain.oldest(connection, after)
        yield page
        if len(page) < chain.PAGE:
            return
        after = page[-1].seq


async def recent_events(
    ledger: Ledger, before: int | None = None, subject: str | None = None, limit: int = 50
) -> EventPage:
    """Newest first. A subject is a prediction's id, an action type, a policy's digest or a token's name."""
    limit = max(1, min(limit, chain.PAGE))
    async with ledger.reading() as connection:
        found = await chain.newest(connection, before, subject, limit + 1)
    page = found[:limit]
    return EventPage(page, older=page[-1].seq if len(found) > limit else None)


async def find_event(ledger: Ledger, seq: int) -> Event:
    async with ledger.reading() as connection:
        event = await chain.event_at(connection, seq)
    if event is None:
        raise SetpointError(f"There is no event {seq}.", "Choose one from the audit trail.")
    return event


@dataclass(frozen=True)
class AuditView:
    valid: bool
    events: int
    head: str | None
    expected_at: int | None
    fault: str | None

    def text(self) -> str:
        if not self.valid:
            return f"{self.fault}\nThe ledger does not verify. Stop the agents, keep a copy, and restore a backup."
        lines = [f"The ledger verifies: {count(self.events, 'event')}, and the state that follows from them."]
        if self.expected_at is not None:
            lines.append(f"Nothing up to your hash, at event {self.expected_at}, changed.")
        lines.append(f"Head: {self.head}")
        lines.append("Keep that where agents cannot write: `audit verify --expect HASH` then shows a rewritten chain.")
        return "\n".join(lines)


def audit_view(audit: Audit) -> AuditView:
    """A faulty ledger's head is not one to note."""
    head = None if audit.fault else audit.head
    return AuditView(not audit.fault, audit.events, head, audit.expected_at, audit.fault)


def json_lines(events: Iterable[Event]) -> str:
    return "\n".join(json.dumps(_as_hashed(event)) for event in events)


def csv_rows(events: Iterable[Event]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for event in events:
        writer.writerow([_cell(value) for value in _as_hashed(event).values()])
    return text.getvalue().removesuffix("\n")


def _as_hashed(event: Event) -> dict[str, Any]:
    return vars(event) | {"at": event.at.isoformat(timespec="microseconds")}


def _cell(value: object) -> str:
    return "" if value is None else _FORMULA.sub(r"\1'", inert(str(value)))
