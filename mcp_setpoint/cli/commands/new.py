from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.sites import site_or_scratch
from mcp_setpoint.evals.scaffolding import new_evals
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.places import Places


def command(
    places: Places,
    suite: Annotated[str, typer.Argument(help="An existing suite, or a new one under setpoint-evals/.")],
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="One for each eval.")],
    wrapped: Annotated[
        str | None, typer.Option("--command", metavar="CMD", help="Wrap this test command, and judge each test.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make evals that fail until they are written, or wrap an existing test command."""
    with site_or_scratch(places) as site:
        show(new_evals(Survey(site), suite, names, wrapped), as_json)
