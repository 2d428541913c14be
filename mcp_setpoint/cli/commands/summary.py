from pathlib import Path
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show, write_report
from mcp_setpoint.jobs.markdown import markdown
from mcp_setpoint.jobs.summary import find_job, summary_of
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


def command(
    places: Places,
    job: Annotated[str | None, typer.Argument(help="An id from `history`, such as j3. Default: the last job.")] = None,
    markdown_file: Annotated[
        Path | None,
        typer.Option("--markdown", metavar="FILE", dir_okay=False, help="Also write it for a pull request."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say how a job went: what was asked, what was proven, what changed, and what to look at."""
    with Site(places.home, places.workspace) as site:
        summary = summary_of(site, find_job(site, job))
    if markdown_file:
        write_report(markdown_file, markdown(summary).encode())
    show(summary, as_json)
