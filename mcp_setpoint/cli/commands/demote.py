from typing import Annotated

import typer

from mcp_setpoint.autonomy.promotion import demote
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.cli.output import AsJson
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.cli.standing import show_standing
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    action_type: Annotated[str, typer.Argument(metavar="TYPE")],
    note: Annotated[str | None, typer.Option(help="Why, for the audit trail.")] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Put a type back to manual."""
    async with open_ledger(places.home) as ledger:
        name = await demote(ledger, places.home, await ask_owner(ledger, from_stdin), action_type, note)
        show_standing(await read_status(ledger, places.home, name), as_json)
