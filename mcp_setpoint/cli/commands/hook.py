from typing import Annotated

import typer

from mcp_setpoint.errors import unknown
from mcp_setpoint.hooks.dialects import CLIENTS
from mcp_setpoint.hooks.main import run
from mcp_setpoint.places import Places


def command(
    places: Places,
    client: Annotated[str, typer.Argument(help=", ".join(CLIENTS))],
    url: Annotated[str | None, typer.Option(help="The team server that `connect --url` was given.")] = None,
) -> None:
    """The hook that `connect` installs. It reads the client's payload, for any event, on standard input."""
    if client not in CLIENTS:
        raise unknown("client", client, CLIENTS)
    run(client, *places.as_given, url)
