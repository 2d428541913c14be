"""Whether the channels work: by their latest delivery, or by trying each now."""

from dataclasses import replace

import anyio

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.notifying import notifying_of
from mcp_setpoint.ledger import deliveries
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.notify.delivering import fault_in_sending
from mcp_setpoint.notify.sending import NO_APPRISE, has_apprise
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.messages import trial_message
from mcp_setpoint.rules.notify import Channel, DeliveryFault, delivery_fault


async def delivery_faults(ledger: Ledger) -> list[DeliveryFault]:
    """The channels whose latest message failed; without Apprise, all of them."""
    async with ledger.reading() as connection:
        names = [channel.name for channel in notifying_of(await applied_snapshot(connection)).channels]
        if names and not has_apprise():
            return [delivery_fault(name, " ".join(NO_APPRISE)) for name in names]
        latest = [await deliveries.progress_of(connection, name) for name in names]
    return [delivery_fault(each.channel, each.fault) for each in latest if each.fault]


async def try_channels(ledger: Ledger, home: Home, owner: Owner) -> dict[str, str | None]:
    """Each channel's fault, if it has one. One that works again need not sit out its wait."""
    async with ledger.reading() as connection:
        snapshot = await applied_snapshot(connection) or {}
    settings = notifying_of(snapshot)
    if not settings.channels:
        remedy = "Add one to policies/notify.toml, and run `mcp-setpoint policy apply`."
        raise SetpointError("The policy in force has no channel.", remedy)
    faults: dict[str, str | None] = {channel.name: None for channel in settings.channels}

    async def try_one(channel: Channel) -> None:
        message = trial_message(channel.name, settings.console)
        fault = faults[channel.name] = await fault_in_sending(home, channel, message)
        async with ledger.writing() as writing:
            progress = replace(await deliveries.progress_of(writing.connection, channel.name), fault=fault)
            await deliveries.store(writing, progress if fault else replace(progress, failures=0, next_at=None))

    async with anyio.create_task_group() as group:
        for channel in settings.channels:
            group.start_soon(try_one, channel)
    return faults
