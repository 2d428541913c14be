from typing import Annotated

import typer

from mcp_setpoint.autonomy.oversight import reject
from mcp_setpoint.autonomy.views.inbox import decided_view
from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    id: Annotated[str, typer.Argument(metavar="ID", help="A pending request, or an unused clearance.")],
    note: Annotated[str, typer.Option(help="Why. The agent reads it.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Turn a request down, or take back a clearance that is not yet used."""
    async with open_ledger(places.home) as ledger:
        rejected = await reject(ledger, await ask_owner(ledger, from_stdin), id, note)
    show(decided_view([rejected]), as_json)
