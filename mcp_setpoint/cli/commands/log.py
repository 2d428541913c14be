from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.evals.logs import excerpt, find_log, log_view
from mcp_setpoint.places import Places
from mcp_setpoint.runner.log_files import numbered_lines
from mcp_setpoint.site import Site


def command(
    places: Places,
    name: Annotated[str, typer.Argument(metavar="EVAL", help="An eval, or a suite's service.")],
    run: Annotated[str | None, typer.Option(help="Default: the latest.")] = None,
    line: Annotated[int | None, typer.Option(min=1, help="Show only the lines around this one.")] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Show only the lines that hold this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print an eval's log."""
    with Site(places.home, places.workspace) as site:
        log = find_log(site, name, run)
    if line or search or as_json:
        show(log_view(log, excerpt(log, line, search)), as_json)
        return
    for _, text in numbered_lines(log.file):
        say(text)
