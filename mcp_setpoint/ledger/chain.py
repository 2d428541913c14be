"""The chain of events. Each hash covers its event and the hash before it, so an edit shows in all that follow.

It is read a page at a time, by place in the chain, so that a page costs the same anywhere.
"""

import hashlib
import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.tables import events, head

VERSION = 1  # of an event's fields and bodies
_HASHED = ("seq", "version", "at", "kind", "subject", "actor", "policy", "body")
_ADD_EVENT = insert(events)
_MOVE_HEAD = update(head)
PAGE = 500


@dataclass(frozen=True)
class Event:
    seq: int
    version: int
    at: datetime
    kind: str
    subject: str
    actor: str
    policy: str | None
    body: str  # JSON, as the very text that was hashed
    hash: str


@dataclass
class Writing:
    """A transaction that holds the chain's head. `now` was read once it did, so waiting makes nothing stale."""

    connection: AsyncConnection
    now: datetime
    seq: int
    hash: str
    policy: str | None  # the digest of the one in force

    async def append(self, kind: str, subject: str, actor: str, body: Mapping[str, Any]) -> int:
        values = (self.seq + 1, VERSION, self.now, kind, subject, actor, self.policy, _as_text(body))
        event = dict(zip(_HASHED, values, strict=True))
        self.hash = link(self.hash, event)
        self.seq += 1
        await self.connection.execute(_ADD_EVENT, event | {"hash": self.hash})
        await self.connection.execute(_MOVE_HEAD, {"seq": self.seq, "hash": self.hash, "policy": self.policy})
        return self.seq


def link(previous: str, event: Mapping[Any, Any]) -> str:
    return hashlib.sha256(_as_text([previous, *(event[field] for field in _HASHED)]).encode()).hexdigest()


async def chain_end(connection: AsyncConnection) -> tuple[int, str | None]:
    """The number of events, and the digest of the policy in force."""
    end = (await connection.execute(select(head.c.seq, head.c.policy))).one()
    return end.seq, end.policy


async def last_event_at(connection: AsyncConnection, kind: str, subject: str) -> datetime | None:
    latest = select(events.c.at).filter_by(subject=subject, kind=kind).order_by(events.c.seq.desc())
    at: datetime | None = await connection.scalar(latest.limit(1))
    return at


async def event_at(connection: AsyncConnection, seq: int) -> Event | None:
    row = (await connection.execute(select(events).filter_by(seq=seq))).first()
    return Event(*row) if row else None


async def mentions(connection: AsyncConnection, kind: str, start: str) -> bool:
    """Whether an event of this kind holds a text that starts so. This reads the whole chain."""
    holding = events.c.body.contains(_as_text(start).removesuffix('"'), autoescape=True)
    return await connection.scalar(select(events.c.seq).filter_by(kind=kind).where(holding).limit(1)) is not None


async def has_events_but(connection: AsyncConnection, topic: str) -> bool:
    others = select(events.c.seq).where(~events.c.kind.startswith(f"{topic}."))
    return await connection.scalar(others.limit(1)) is not None


async def oldest(connection: AsyncConnection, after: int | None) -> list[Event]:
    query = select(events).order_by(events.c.seq).limit(PAGE)
    if after is not None:
        query = query.where(events.c.seq > after)
    return [Event(*row) for row in await connection.execute(query)]


async def newest(connection: AsyncConnection, before: int | None, subject: str | None, limit: int) -> list[Event]:
    query = select(events).order_by(events.c.seq.desc()).limit(limit)
    if before is not None:
        query = query.where(events.c.seq < before)
    if subject is not None:
        query = query.where(events.c.subject == subject)
    return [Event(*row) for row in await connection.execute(query)]


async def in_order(connection: AsyncConnection) -> AsyncIterator[Event]:
    after = None
    while page := await oldest(connection, after):
        for event in page:
            yield event
        after = page[-1].seq


def _as_text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False, default=_utc)


def _utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")
