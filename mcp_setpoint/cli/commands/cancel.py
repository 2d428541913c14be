from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.progress import follow
from mcp_setpoint.cli.sites import reader_of_command
from mcp_setpoint.evals.report import short_report
from mcp_setpoint.evals.results import assess_run, cancel
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


def command(
    places: Places,
    run: Annotated[str | None, typer.Argument(help="Default: the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Stop a run, whoever started it."""
    with Site(places.home, places.workspace) as site:
        ended = follow(site, cancel(site, run), quiet=True, owned=False)
        show(short_report(assess_run(site, ended), reader_of_command(places)), as_json)
