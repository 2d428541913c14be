from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals.hiding import hide
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


async def command(
    places: Places,
    name: Annotated[str, typer.Argument(metavar="EVAL", help="An eval that git has never held.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Move an eval into the home, where it still runs and the agent cannot read it."""
    with Site(places.home, places.workspace) as site:
        await ask_user(site, "Hide it?", from_stdin)
        show(hide(Survey(site), name), as_json)
