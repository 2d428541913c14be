from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals.hiding import unhide
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


async def command(
    places: Places,
    name: Annotated[str, typer.Argument(metavar="EVAL", help="A hidden eval, as `list` names it.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Move a hidden eval back into the workspace."""
    with Site(places.home, places.workspace) as site:
        await ask_user(site, "Put it back where the agent can read it?", from_stdin)
        show(unhide(Survey(site), name), as_json)
