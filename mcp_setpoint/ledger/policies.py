"""Every policy that was applied, by its digest. The chain's head names the one in force."""

from typing import Any

from sqlalchemy import bindparam, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import events, head, policies

_IN_FORCE = select(policies.c.snapshot).where(policies.c.digest == select(head.c.policy).scalar_subquery())
_AT_LAST_MOVE = select(events.c.policy).filter_by(subject=bindparam("id")).order_by(events.c.seq.desc()).limit(1)


async def applied_snapshot(connection: AsyncConnection) -> dict[str, Any] | None:
    snapshot: dict[str, Any] | None = await connection.scalar(_IN_FORCE)
    return snapshot


async def snapshot_after(connection: AsyncConnection, seq: int) -> dict[str, Any] | None:
    """The one that was in force once that event had happened."""
    digest = select(events.c.policy).filter_by(seq=seq).scalar_subquery()
    snapshot: dict[str, Any] | None = await connection.scalar(
        select(policies.c.snapshot).where(policies.c.digest == digest)
    )
    return snapshot


async def replaced_snapshot(writing: Writing, prediction_id: str) -> dict[str, Any] | None:
    """The one in force at the prediction's last move, unless that still is. Empty, if none was."""
    digest = await writing.connection.scalar(_AT_LAST_MOVE, {"id": prediction_id})
    if digest == writing.policy:
        return None
    return await writing.connection.scalar(select(policies.c.snapshot).filter_by(digest=digest)) or {}


async def record_policy(writing: Writing, snapshot: dict[str, Any], actor: str) -> None:
    digest = writing.policy = snapshot["digest"]
    if not await writing.connection.scalar(select(policies.c.digest).where(policies.c.digest == digest)):
        await writing.connection.execute(insert(policies), {"digest": digest, "snapshot": snapshot})
    await writing.append("policy.applied", digest, actor, snapshot)
