"""Each action type's breaker, and what the owner had seen when they last reset it."""

from typing import Any

from sqlalchemy import BindParameter, ColumnElement, bindparam, func, select, union_all, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import action_types, events, predictions
from mcp_setpoint.rules.autonomy.life import Move, State

RECENT = 50  # grades
column = predictions.c


def _unseen(name: str | BindParameter[str]) -> ColumnElement[bool]:
    """A miss or dispute since the last reset. Disputing a miss from before it is a new fault."""
    seen_to = func.coalesce(select(action_types.c.reset_seq).filter_by(name=name).scalar_subquery(), 0)
    disputes = select(events.c.seq).filter_by(subject=column.id, kind=f"prediction.{Move.DISPUTE}")
    disputed_since = disputes.where(events.c.seq > seen_to).exists()
    return column.faulted_seq.is_not(None) & ((column.faulted_seq > seen_to) | disputed_since)


_NAME: BindParameter[str] = bindparam("name")
_OF_TYPE = select(column.faulted_seq, column.id).where(column.action_type == _NAME)
_LATEST = _OF_TYPE.with_only_columns(column.id).filter_by(state=State.GRADED).order_by(column.graded_seq.desc())
_RECENT_FAULTS = union_all(
    select(column.faulted_seq, column.id).where(column.id.in_(_LATEST.limit(RECENT).correlate(None)), _unseen(_NAME)),
    _OF_TYPE.where(column.state == State.DISPUTED, _unseen(_NAME)),
)


async def is_unseen_fault(connection: AsyncConnection, name: str, id: str) -> bool:
    return bool(await connection.scalar(select(_unseen(name)).where(column.id == id)))


async def latest_grades(connection: AsyncConnection, name: str, limit: int) -> list[tuple[str, bool]]:
    rows: list[Any] = []
    for state in (State.GRADED, State.DISPUTED):
        query = select(column.graded_seq, column.id, _unseen(name)).filter_by(action_type=name, state=state)
        rows += await connection.execute(query.order_by(column.graded_seq.desc()).limit(limit))
    return [(id, bool(unseen)) for _, id, unseen in sorted(rows, reverse=True)[:limit]]


async def unseen_faults(connection: AsyncConnection, name: str) -> tuple[str, ...]:
    """Newest first: those among the type's latest grades, and every dispute that is open."""
    rows = await connection.execute(_RECENT_FAULTS, {"name": name})
    return tuple(id for _, id in sorted(rows, reverse=True))


async def count_tripped(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).where(action_types.c.tripped_at.is_not(None))) or 0


async def trip(writing: Writing, name: str, id: str) -> None:
    """One that is tripped already keeps its first cause."""
    untripped = update(action_types).filter_by(name=name, tripped_at=None)
    if (await writing.connection.execute(untripped, {"tripped_at": writing.now, "tripped_by": id})).rowcount:
        await writing.append("breaker.tripped", name, "breaker", {"prediction": id})


async def reset(writing: Writing, name: str, actor: str, note: str) -> None:
    seq = await writing.append("breaker.reset", name, actor, {"note": note})
    cleared = {"tripped_at": None, "tripped_by": None, "reset_seq": seq, "reset_note": note}
    await writing.connection.execute(update(action_types).filter_by(name=name), cleared)
