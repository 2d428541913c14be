"""Notifications to the owner."""

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.notify.channels import trials_view, try_channels
from mcp_setpoint.places import Places


async def trial(places: Places, from_stdin: FromStdin = False, as_json: AsJson = False) -> None:
    """Send one message to each channel, and say how it went."""
    async with open_ledger(places.home) as ledger:
        faults = await try_channels(ledger, places.home, await ask_owner(ledger, from_stdin))
    show(trials_view(faults), as_json, good=not any(faults.values()))


SUBCOMMANDS = {"test": trial}
