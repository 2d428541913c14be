from typing import Annotated

import typer

from mcp_setpoint.autonomy.in_force import read_policy
from mcp_setpoint.autonomy.oversight import approve
from mcp_setpoint.autonomy.status import find_prediction
from mcp_setpoint.autonomy.views.inbox import decided_view
from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places
from mcp_setpoint.rules.autonomy.seen import (
    digests,
    of_request,
)


async def command(
    places: Places,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Pending requests, as `inbox` shows them.")],
    note: Annotated[str | None, typer.Option(help="A word for the agent.")] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Clear pending requests, each for its exact arguments, once."""
    async with open_ledger(places.home) as ledger:
        seen = None
        if not from_stdin:  # the id came from the agent, so the owner sees what it stands for
            policy, _ = await read_policy(ledger, places.home)
            requests = [await find_prediction(ledger, id) for id in ids]
            seen = digests(fact for request in requests for fact in of_request(request, policy))
            say(decided_view(requests).text(), err=True)
        approved = await approve(ledger, places.home, await ask_owner(ledger, from_stdin), ids, note, seen)
    show(decided_view(approved), as_json)
