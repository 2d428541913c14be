"""What one channel has yet to be told. This only reads, and only what is committed."""

import json
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.oversight import read_review
from mcp_setpoint.home.notifying import notifying_of
from mcp_setpoint.journal.notes import Block
from mcp_setpoint.ledger import notifications
from mcp_setpoint.ledger.chain import chain_end
from mcp_setpoint.ledger.notifications import Stretch
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.review import PERIOD
from mcp_setpoint.rules.notify import Channel, Kind, Notice, Progress

_ENDINGS = {State.FAILED: "It failed. ", State.UNKNOWN: "Whether it happened is unknown: settle it. "}


async def gather(
    connection: AsyncConnection, channel: Channel, told: Progress, blocks: list[Block], since: datetime, now: datetime
) -> tuple[list[Notice], Progress]:
    """The notices, and how far the channel will have been told once it has them."""
    end, _ = await chain_end(connection)
    starts = await _starts(connection, channel, since)
    notices, reached = [], replace(told, told_seq=end)
    for kind in (kind for kind in (Kind.TRIPPED, Kind.WAITING, Kind.UNATTENDED) if kind in starts):
        notices += await _from_events(connection, kind, Stretch(max(told.told_seq, starts[kind][0]), end, since), now)
    if Kind.BLOCKED in starts:
        after = max(since, starts[Kind.BLOCKED][1], told.told_block_at or since)
        for block in (block for block in reversed(blocks) if _time_of(block) > after):
            notices.append(Notice(Kind.BLOCKED, block.workspace.rpartition("/")[2], block.reason))
            reached = replace(reached, told_block_at=_time_of(block))
    reminded = told.told_review_at is not None and abs(now - told.told_review_at) < PERIOD
    if Kind.REVIEW in starts and not reminded and (review := await read_review(connection, now, limit=1)).due:
        notices.append(Notice(Kind.REVIEW, str(review.total)))
        reached = replace(reached, told_review_at=now)
    return notices, reached


async def _starts(connection: AsyncConnection, channel: Channel, since: datetime) -> dict[Kind, tuple[int, datetime]]:
    """Where in the chain, and when, each kind was switched on. What came before is history, and is not told."""
    starts: dict[Kind, tuple[int, datetime]] = {}
    unbroken = set(channel.kinds)
    async with aclosing(notifications.applications(connection)) as applications:
        async for seq, at, snapshot in applications:
            unbroken = {kind for kind in unbroken if notifying_of(snapshot).sends(channel.name, kind)}
            starts |= dict.fromkeys(unbroken, (seq, at))
            if not unbroken or at < since:
                break
    return starts


async def _from_events(connection: AsyncConnection, kind: Kind, stretch: Stretch, now: datetime) -> list[Notice]:
    if stretch.after >= stretch.to:
        return []
    if kind is Kind.TRIPPED:
        return [_notice(kind, it, _cause(it)) for it in await notifications.still_tripped(connection, stretch)]
    if kind is Kind.WAITING:
        return [_notice(kind, it) for it in await notifications.still_waiting(connection, stretch, now)]
    return [
        _notice(kind, it, _ENDINGS.get(it.state, "")) for it in await notifications.ran_unattended(connection, stretch)
    ]


def _notice(kind: Kind, prediction: Prediction, lead: str = "") -> Notice:
    request = prediction.request
    given = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in request.arguments.items())
    given = f"{given[:79]}…" if len(given) > 80 else given
    claim = f"{prediction.filer.agent} predicted ({request.probability:.0%}): {request.outcome}"
    return Notice(kind, request.action_type, lead + (f"With {given}, {claim}" if given else claim), prediction.id)


def _time_of(block: Block) -> datetime:
    return datetime.fromtimestamp(block.at, UTC)


def _cause(prediction: Prediction) -> str:
    return f"Graded {prediction.grade}. " if prediction.state is State.GRADED else f"Now {prediction.state}. "
