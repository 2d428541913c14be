from typing import Annotated

import typer

from mcp_setpoint.autonomy.oversight import settle
from mcp_setpoint.autonomy.views.inbox import decided_view
from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    id: Annotated[str, typer.Argument(metavar="ID", help="An action whose result is unknown.")],
    taken: Annotated[bool, typer.Option("--taken", help="It happened.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="It did not.")] = False,
    note: Annotated[str | None, typer.Option(help="A word for the agent.")] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Say whether an action that crashed or timed out did happen."""
    if taken == failed:
        raise SetpointError("An action either happened or did not.", "Give one of --taken and --failed.")
    async with open_ledger(places.home) as ledger:
        settled = await settle(ledger, await ask_owner(ledger, from_stdin), id, taken=taken, note=note)
    show(decided_view([settled]), as_json)
