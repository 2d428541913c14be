"""The earlier predictions that bear on a request. Each is found by an index, however long the history is."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    bindparam,
    delete,
    false,
    insert,
    literal,
    select,
    true,
    union_all,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.rows import from_row
from mcp_setpoint.ledger.tables import events, predictions, subjects
from mcp_setpoint.rules.autonomy.decision import Ending, Precedent
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.prediction import Clearer, Prediction
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.subjects import keys_to_seek, keys_to_store

LOOK_BACK = 50  # of a type's decisions, and of its failures. The very same request is remembered for good
column = predictions.c


def _latest(limit: int, place: ColumnElement[int], *conditions: ColumnElement[bool]) -> Select[Any]:
    facts = (column.id, column.arguments, column.agent, column.note, column.cleared_by)
    query = select(place.label("seq"), literal(place is column.decided_seq).label("decided"), *facts)
    return select(query.where(*conditions).order_by(place.desc()).limit(limit).subquery())


_OF_TYPE, _SAME = column.action_type == bindparam("name"), column.fingerprint == bindparam("fingerprint")
_DECISIONS = _latest(LOOK_BACK, column.decided_seq, _OF_TYPE, column.decided_seq > 0)
_LAST_DECISION = _latest(1, column.decided_seq, _SAME, column.decided_seq > 0)
_PRECEDENTS = union_all(
    _DECISIONS,
    _LAST_DECISION,
    _latest(LOOK_BACK, column.filed_seq, _OF_TYPE, column.may_have_acted == true()),
    _latest(1, column.filed_seq, _SAME, column.state == State.FAILED, column.may_have_acted == true()),
)
_ACTING = select(predictions).where(column.acting_until >= bindparam("now"))
_WITH_KEYS = select(subjects.c.id).where(subjects.c.key.in_(bindparam("keys", expanding=True)))
_OPEN_TO_OVERTAKING = select(predictions).where(column.id.in_(_WITH_KEYS))


async def precedents(connection: AsyncConnection, request: Request) -> list[Precedent]:
    return await _precedents(connection, _PRECEDENTS, name=request.action_type, fingerprint=request.fingerprint)


async def decisions_before(connection: AsyncConnection, requests: Sequence[Request]) -> list[list[Precedent]]:
    """Of each one's precedents, those that the owner decided. What they share is read once."""
    names = {request.action_type for request in requests}
    of_type = {name: await _precedents(connection, _DECISIONS, name=name) for name in names}
    asked = column.fingerprint.in_([request.fingerprint for request in requests])
    repeated = set(await connection.scalars(select(column.fingerprint).where(asked, column.decided_seq > 0).distinct()))
    same = {each: await _precedents(connection, _LAST_DECISION, fingerprint=each) for each in repeated}
    return [of_type[request.action_type] + same.get(request.fingerprint, []) for request in requests]


async def _precedents(connection: AsyncConnection, query: Executable, **values: str) -> list[Precedent]:
    rows = await connection.execute(query, values)
    return [Precedent(row.id, _ending(row), row.seq, row.arguments, row.agent, row.note) for row in rows]


def _ending(row: Any) -> Ending:
    if not row.decided:
        return Ending.FAILED
    return Ending.APPROVED if row.cleared_by == Clearer.OWNER else Ending.REJECTED


async def may_overlap(connection: AsyncConnection, later: Request) -> list[Prediction]:
    """Ungraded actions: all whose subject this request could touch, and perhaps others."""
    rows = await connection.execute(_OPEN_TO_OVERTAKING, {"keys": sorted(keys_to_seek(later))})
    return [from_row(row) for row in sorted(rows, key=lambda row: row.filed_seq)]


async def still_acting(connection: AsyncConnection, now: datetime) -> list[Prediction]:
    """Those whose actuator is running, or may be although its server has died."""
    return [from_row(row) for row in await connection.execute(_ACTING, {"now": now})]


async def overtaken_by(connection: AsyncConnection, id: str) -> list[Prediction]:
    """Less those that the owner has reviewed since."""
    unreviewed = (column.state.in_((State.UNKNOWN, State.OVERTAKEN)), column.confirmed == false())
    rows = await connection.execute(select(predictions).where(*unreviewed, column.overtaken_by == id))
    return [from_row(row) for row in rows]


async def acted_since_start(connection: AsyncConnection, id: str) -> list[Prediction]:
    """The other actions that have begun or ended since this one began."""
    start = select(events.c.seq).filter_by(subject=id, kind=f"prediction.{Move.START}").correlate(None)
    acts = events.c.kind.in_([f"prediction.{Move.START}", f"prediction.{Move.TAKE}"])
    ids = select(events.c.subject).where(events.c.seq > start.scalar_subquery(), acts, events.c.subject != id)
    return [from_row(row) for row in await connection.execute(select(predictions).where(column.id.in_(ids)))]


async def follow(writing: Writing, before: Prediction, after: Prediction) -> None:
    """Keep the table of subjects in step with a prediction's move."""
    if after.can_be_overtaken and not before.can_be_overtaken:
        rows = [{"key": key, "id": after.id} for key in keys_to_store(after.request)]
        await writing.connection.execute(insert(subjects), rows)
    elif before.can_be_overtaken and not after.can_be_overtaken:
        await writing.connection.execute(delete(subjects).filter_by(id=after.id))
