from typing import Annotated

import typer

from mcp_setpoint.autonomy.oversight import void
from mcp_setpoint.autonomy.views.inbox import decided_view
from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    id: Annotated[str, typer.Argument(metavar="ID", help="A prediction that is cleared or has been acted on.")],
    note: Annotated[str, typer.Option(help="Why. The agent reads it.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Make a prediction count for nothing. A breaker that it tripped stays tripped."""
    async with open_ledger(places.home) as ledger:
        voided = await void(ledger, await ask_owner(ledger, from_stdin), id, note)
    show(decided_view([voided]), as_json)
