from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals.finished import retire, suite_to_retire
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


async def command(
    places: Places,
    name: Annotated[str, typer.Argument(metavar="SUITE", help="A suite that is finished or locked.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Let a suite go: its evals are unlocked, and later jobs no longer run them."""
    with Site(places.home, places.workspace) as site:
        suite = suite_to_retire(site, name)
        await ask_user(site, f"Retire {suite}?", from_stdin)
        show(retire(site, suite), as_json)
