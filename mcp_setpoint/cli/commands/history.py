from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.gate.history import history
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site

_ON_A_SCREEN = 10


def command(
    places: Places,
    most: Annotated[int | None, typer.Option(min=1, help="How many to list. Default: 10, or all with --json.")] = None,
    as_json: AsJson = False,
) -> None:
    """List past jobs and receipts, newest first, and how many turns were sent back and then mended."""
    with Site(places.home, places.workspace) as site:
        show(history(site, most or (None if as_json else _ON_A_SCREEN)), as_json)
