from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson
from mcp_setpoint.cli.progress import follow
from mcp_setpoint.cli.sites import reader_of_command, show_report
from mcp_setpoint.evals.results import assess_run, find_run
from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.places import Places
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site


def command(
    places: Places,
    run: Annotated[str | None, typer.Argument(help="Default: the latest.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow a run that is still going to its end.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the report of a run, as it stands against today's workspace."""
    with Site(places.home, places.workspace, agents_conversation(places.home) or WORKSPACE) as site:
        found = find_run(site, run)
        if wait:
            found = follow(site, found, quiet=as_json, owned=False)
        show_report(assess_run(site, found), reader_of_command(places), as_json)
