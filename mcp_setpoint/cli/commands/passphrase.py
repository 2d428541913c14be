from typing import Annotated

import typer

from mcp_setpoint.cli.output import say
from mcp_setpoint.cli.passphrase import ask_owner, choose_passphrase
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.passphrase import change_passphrase
from mcp_setpoint.places import Places

_FROM_STDIN = "Read the old passphrase from the first line of standard input, and the new one from the second."


async def command(
    places: Places, from_stdin: Annotated[bool, typer.Option("--passphrase-stdin", help=_FROM_STDIN)] = False
) -> None:
    """Change the owner's passphrase, and end every session of the console."""
    async with open_ledger(places.home) as ledger:
        owner = await ask_owner(ledger, from_stdin)
        await change_passphrase(ledger, owner, choose_passphrase(from_stdin), typed=not from_stdin)
    say("The passphrase is changed, and the console's sessions have ended. Agents' tokens still work.")
