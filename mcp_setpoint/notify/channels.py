"""Whether the channels work: by their latest delivery, or by trying each now."""

from dataclasses import dataclass, replace

import anyio

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.resolved import notify_settings
from mcp_setpoint.ledger import notifications
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.notify.sending import NO_APPRISE, has_apprise, send_message
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.notify import Channel, DeliveryFault, delivery_fault, trial_message


async def delivery_faults(ledger: Ledger) -> list[DeliveryFault]:
    """The channels whose latest message failed; without Apprise, all of them."""
    async with ledger.reading() as connection:
        settings = notify_settings(await applied_snapshot(connection))
        names = [channel.name for channel in settings.channels]
        if names and not has_apprise():
            return [delivery_fault(name, " ".join(NO_APPRISE)) for name in names]
        latest = [await notifications.progress_of(connection, name) for name in names]
    return [delivery_fault(each.channel, each.fault) for each in latest if each.fault]


async def try_channels(ledger: Ledger, home: Home, owner: Owner) -> dict[str, str | None]:
    """Each channel's fault, if it has one. One that works again need not sit out its wait."""
    async with ledger.reading() as connection:
        snapshot = await applied_snapshot(connection) or {}
    settings = notify_settings(snapshot)
    if not settings.channels:
        remedy = "Add one to policies/notify.toml, and run `mcp-setpoint policy apply`."
        raise SetpointError("The policy in force has no channel.", remedy)
    faults: dict[str, str | None] = {channel.name: None for channel in settings.channels}

    async def try_one(channel: Channel) -> None:
        message = trial_message(channel.name, settings.console)
        _, fault = await send_message(home, channel, message)
        faults[channel.name] = fault
        async with ledger.writing() as writing:
            progress = await notifications.progress_of(writing.connection, channel.name)
            progress = replace(progress, fault=fault)
            if not fault:
                progress = replace(progress, failures=0, next_at=None)
            await notifications.store(writing, progress)

    async with anyio.create_task_group() as group:
        for channel in settings.channels:
            group.start_soon(try_one, channel)
    return faults


@dataclass(frozen=True)
class TrialView:
    channel: str
    delivered: bool
    fault: str | None

    def text(self) -> str:
        if self.delivered:
            return f"{self.channel}: sent."
        return f"{self.channel}: failed. {self.fault}"


@dataclass(frozen=True)
class TrialsView:
    channels: list[TrialView]

    def text(self) -> str:
        return "\n".join(trial.text() for trial in self.channels)


def trials_view(faults: dict[str, str | None]) -> TrialsView:
    return TrialsView([TrialView(name, fault is None, fault) for name, fault in faults.items()])
