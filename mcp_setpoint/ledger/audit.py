"""Checking a ledger: its chain against itself, then its state against a replay of the chain.

The replay shares no code with the tables' writers. The first fault ends the check.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Table, exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger import tables
from mcp_setpoint.ledger.chain import PAGE, Event, in_order, link
from mcp_setpoint.ledger.credentials import fingerprint
from mcp_setpoint.ledger.tables import events, predictions
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.standing import Grade, bucket_of

Row = dict[str, Any]  # a column that is absent is null
Rows = dict[tuple[Any, ...], Row]  # by primary key

FILED = "prediction.filed"
GENESIS = "0" * 64


@dataclass
class Audit:
    events: int = 0  # how many link up, from the first
    head: str = GENESIS  # the hash of the last of those
    expected_at: int | None = None  # the event whose hash the owner had noted
    fault: str | None = None


class _MismatchError(Exception):
    pass


@dataclass
class Replay:
    """The small tables. They grow with the action types, agents and policies, not with the history."""

    in_force: str | None = None
    policies: Rows = field(default_factory=dict)
    credentials: Rows = field(default_factory=dict)
    action_types: Rows = field(default_factory=dict)
    tallies: Rows = field(default_factory=dict)

    def follow(self, event: Event) -> None:
        body = json.loads(event.body)
        key = (event.subject,)
        match event.kind.split("."):
            case ["policy", "applied"]:
                self.in_force = event.subject
                self.policies[key] = {"snapshot": body}
            case ["passphrase" | "token" as kind, "added"]:
                self.credentials[kind, event.subject] = {"fingerprint": body.get("fingerprint"), "created_at": event.at}
            case ["passphrase" | "token" as kind, "revoked"]:
                self.credentials.pop((kind, event.subject), None)
            case ["prediction", "filed"]:
                self.action_types.setdefault((body["action_type"],), {})
            case ["breaker", "tripped"]:
                self.action_types[key] |= {"tripped_at": event.at, "tripped_by": body["prediction"]}
            case ["breaker", "reset"]:
                self.action_types[key] = {"reset_seq": event.seq, "reset_note": body["note"]}

    def tally(self, prediction: Row) -> None:
        if prediction["state"] == State.GRADED:
            key = (prediction["action_type"], prediction["agent"], bucket_of(prediction["probability"]))
            sums = self.tallies.setdefault(key, {"grades": 0, "worth": 0.0, "probability": 0.0})
            sums["grades"] += 1
            sums["worth"] += Grade(prediction["grade"]).worth
            sums["probability"] += prediction["probability"]


async def audit_ledger(connection: AsyncConnection, expected: str | None) -> Audit:
    audit = Audit()
    if expected and GENESIS.startswith(expected):
        audit.expected_at = 0
    replay = Replay()
    try:
        await _check_chain(connection, audit, replay, expected)
        await _check_head(connection, audit, replay)
        if expected and audit.expected_at is None:
            raise _MismatchError(f"No event has the hash {expected}: the chain was rewritten, cut short or replaced.")
        await _check_predictions(connection, replay)
        await _check_small_tables(connection, replay)
    except _MismatchError as mismatch:
        audit.fault = str(mismatch)
    return audit


async def _check_chain(connection: AsyncConnection, audit: Audit, replay: Replay, expected: str | None) -> None:
    with _readable(events):
        async for event in in_order(connection):
            if event.seq != audit.events + 1:
                raise _MismatchError(f"Event {audit.events + 1} is missing: event {event.seq} stands in its place.")
            if link(audit.head, vars(event)) != event.hash:
                raise _MismatchError(f"Event {event.seq} does not match its hash.")
            replay.follow(event)
            audit.events, audit.head = event.seq, event.hash
            if expected and event.hash.startswith(expected):
                audit.expected_at = event.seq


async def _check_head(connection: AsyncConnection, audit: Audit, replay: Replay) -> None:
    end = {"seq": audit.events, "hash": audit.head, "policy": replay.in_force}
    _compare(tables.head, await _stored(connection, tables.head), {(1,): end})


async def _check_predictions(connection: AsyncConnection, replay: Replay) -> None:
    rowless = (
        select(events.c.subject).filter_by(kind=FILED).where(~exists().where(predictions.c.id == events.c.subject))
    )
    if lost := await connection.scalar(rowless.order_by(events.c.seq).limit(1)):
        raise _MismatchError(f"In predictions, {lost} is missing.")
    query = first = select(predictions).order_by(predictions.c.id).limit(PAGE)
    with _readable(predictions):
        while page := (await connection.execute(query)).mappings().all():
            replayed = await _replayed(connection, [row["id"] for row in page])
            _compare(predictions, dict(_keyed(predictions, row) for row in page), replayed)
            for row in replayed.values():
                replay.tally(row)
            query = first.where(predictions.c.id > page[-1]["id"])


async def _replayed(connection: AsyncConnection, ids: list[str]) -> Rows:
    histories = defaultdict(list)
    query = select(events).where(events.c.subject.in_(ids), events.c.kind.startswith("prediction."))
    for row in await connection.execute(query.order_by(events.c.subject, events.c.seq)):
        histories[row.subject].append(Event(*row))
    return {(id,): prediction_row(history) for id, history in histories.items()}


def prediction_row(history: Iterable[Event]) -> Row:
    """From one prediction's events, oldest first."""
    row: Row = {}
    for event in history:
        was_at_fault = _at_fault(row)
        row |= json.loads(event.body)
        match event.kind.removeprefix("prediction."):
            case "filed":
                row["filed_seq"] = event.seq
            case Move.APPROVE | Move.REJECT | Move.WITHDRAW:
                row["decided_seq"] = event.seq
            case Move.GRADE | Move.OVERTAKE:
                row["graded_seq"] = event.seq
        if _at_fault(row) != was_at_fault:
            row["faulted_seq"] = None if was_at_fault else event.seq
    return row


def _at_fault(row: Row) -> bool:
    return row.get("state") == State.DISPUTED or (row.get("state"), row.get("grade")) == (State.GRADED, Grade.MISS)


async def _check_small_tables(connection: AsyncConnection, replay: Replay) -> None:
    _compare(tables.action_types, await _stored(connection, tables.action_types), replay.action_types)
    _compare(tables.policies, await _stored(connection, tables.policies), replay.policies)
    with _readable(tables.credentials):
        credentials = await _stored(connection, tables.credentials)
        for row in credentials.values():
            row["fingerprint"] = fingerprint(row.pop("hash"))
    _compare(tables.credentials, credentials, replay.credentials)
    tallies = await _stored(connection, tables.tallies)
    emptied = {key: {"grades": 0, "worth": 0, "probability": 0} for key in tallies}  # by a dispute or a void
    _compare(tables.tallies, tallies, emptied | replay.tallies)


async def _stored(connection: AsyncConnection, table: Table) -> Rows:
    with _readable(table):
        return dict(_keyed(table, row) for row in (await connection.execute(select(table))).mappings())


def _keyed(table: Table, row: Mapping[Any, Any]) -> tuple[tuple[Any, ...], Row]:
    rest = dict(row)
    return tuple(rest.pop(column.name) for column in table.primary_key), rest


def _compare(table: Table, stored: Rows, replayed: Rows) -> None:
    for key in stored | replayed:
        place = "In head, the row" if table is tables.head else f"In {table.name}, {'/'.join(map(str, key))}"
        if key not in stored:
            raise _MismatchError(f"{place} is missing.")
        if key not in replayed:
            raise _MismatchError(f"{place} has no event behind it.")
        for column, found in stored[key].items():
            due = replayed[key].get(column)
            if not _same(table, found, due):
                raise _MismatchError(f"{place} has {column} {_text(found):.80}; the events give {_text(due):.80}.")


def _same(table: Table, found: Any, due: Any) -> bool:
    if isinstance(found, float) and isinstance(due, int | float):
        # A running sum rounds differently from one made afresh.
        return math.isclose(found, due, abs_tol=1e-6) if table is tables.tallies else found == due
    if isinstance(found, dict | list | datetime):  # as text, where true is not 1
        return _text(found) == _text(due)
    return bool(found == due)


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=_spelled)


def _spelled(value: Any) -> str:
    return value.isoformat(timespec="microseconds") if isinstance(value, datetime) else repr(value)


@contextmanager
def _readable(table: Table) -> Iterator[None]:
    """SQLite stores any value in any column."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise _MismatchError(f"In {table.name}, a row cannot be read: {error!s:.200}.") from error
