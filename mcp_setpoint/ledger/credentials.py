"""The hashes of the owner's passphrase and of agents' tokens. They stay out of the events, which get exported."""

import hashlib
import json
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import credentials, events

Kind = Literal["passphrase", "token"]
_HOLDER = select(credentials.c.name).filter_by(kind=bindparam("kind"), hash=bindparam("hash"))


def fingerprint(hashed: str) -> str:
    """Shows that a stored hash was swapped. It helps no guesser, who would need the salt inside that hash."""
    return hashlib.sha256(hashed.encode()).hexdigest()


async def hashes(connection: AsyncConnection, kind: Kind) -> dict[str, str]:
    rows = await connection.execute(select(credentials).where(credentials.c.kind == kind))
    return {row.name: row.hash for row in rows}


async def added_at(connection: AsyncConnection, kind: Kind) -> dict[str, datetime]:
    rows = await connection.execute(select(credentials).where(credentials.c.kind == kind))
    return {row.name: row.created_at for row in rows}


async def holder(connection: AsyncConnection, kind: Kind, hashed: str) -> str | None:
    name: str | None = await connection.scalar(_HOLDER, {"kind": kind, "hash": hashed})
    return name


async def last_addition(connection: AsyncConnection, kind: Kind, name: str) -> dict[str, Any]:
    """What its event says."""
    latest = select(events.c.body).filter_by(subject=name, kind=f"{kind}.added").order_by(events.c.seq.desc())
    body: dict[str, Any] = json.loads(await connection.scalar(latest.limit(1)) or "{}")
    return body


async def add(writing: Writing, kind: Kind, name: str, hashed: str, actor: str, **facts: object) -> None:
    row = {"kind": kind, "name": name, "hash": hashed, "created_at": writing.now}
    await writing.connection.execute(insert(credentials), row)
    await writing.append(f"{kind}.added", name, actor, {"fingerprint": fingerprint(hashed), **facts})


async def revoke(writing: Writing, kind: Kind, name: str, actor: str) -> None:
    await writing.connection.execute(delete(credentials).filter_by(kind=kind, name=name))
    await writing.append(f"{kind}.revoked", name, actor, {})
