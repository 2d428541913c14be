"""Telling each channel its news. No transaction is open while a message is on its way."""

from datetime import timedelta
from typing import Any

import anyio
from anyio import to_thread

from mcp_setpoint.autonomy.toolbelt.toolbelt import read_secrets
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.gate.notes import recent_blocks
from mcp_setpoint.home.applying import lacks_policy
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.notifying import notifying_of
from mcp_setpoint.journal.notes import Block
from mcp_setpoint.ledger import deliveries
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.notify.delivery import gather
from mcp_setpoint.notify.sending import PATIENCE, send
from mcp_setpoint.rules.messages import Message, message_of
from mcp_setpoint.rules.notify import Channel, Kind

CLAIM = timedelta(seconds=2 * PATIENCE)  # after this, its holder is taken for dead
_READ_AGAIN = 200  # so many events with no news are cheaper to read again than to take the ledger's lock for


async def deliver_news(ledger: Ledger, home: Home) -> None:
    """One round: at most one message to each channel, all at once."""
    async with ledger.reading() as connection:
        snapshot = await applied_snapshot(connection) or {}
    channels = notifying_of(snapshot).channels
    if lacks_policy(home, snapshot or None):  # and so perhaps a new channel's secret, which another replica has
        known = (await to_thread.run_sync(read_secrets, home)).by_name
        channels = tuple(channel for channel in channels if known.get(channel.secret))
    blocks = await to_thread.run_sync(_blocks, home) if any(Kind.BLOCKED in it.kinds for it in channels) else []
    async with anyio.create_task_group() as group:
        for channel in channels:
            group.start_soon(_deliver, ledger, home, snapshot, channel, blocks)


async def _deliver(ledger: Ledger, home: Home, snapshot: dict[str, Any], channel: Channel, blocks: list[Block]) -> None:
    settings, now = notifying_of(snapshot), ledger.clock()
    async with ledger.reading() as connection:
        told = await deliveries.progress_of(connection, channel.name)
        if not told.is_free(now, settings.at_most_every):
            return
        notices, reached = await gather(connection, channel, told, blocks, now - settings.give_up_after, now)
    if not notices and reached.told_seq - told.told_seq < _READ_AGAIN:
        return
    async with ledger.writing() as writing:
        held = told.claimed(writing.now + CLAIM) if notices else reached.claimed(writing.now)
        if not await deliveries.advance(writing, told, held) or not notices:
            return
    fault = await fault_in_sending(home, channel, message_of(notices, settings.console))
    async with ledger.writing() as writing:
        ended = told.failed(fault, writing.now) if fault else reached.delivered(writing.now + settings.at_most_every)
        await deliveries.advance(writing, held, ended)


async def fault_in_sending(home: Home, channel: Channel, message: Message) -> str | None:
    """secrets.env is read each time, so mending a URL needs no restart."""
    try:
        await send(await to_thread.run_sync(read_secrets, home), channel.secret, message)
    except SetpointError as error:
        return str(error)
    return None


def _blocks(home: Home) -> list[Block]:
    try:
        return recent_blocks(home)
    except SetpointError:  # the code loop says so at every call, and the ledger's news must still go out
        return []
