import os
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
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME...", help="One for each eval. With --plan, none is needed.")
    ] = None,
    plan: Annotated[
        str | None, typer.Option(metavar="FILE", help="Make an eval for each criterion of this plan that has none.")
    ] = None,
    wrapped: Annotated[
        str | None,
        typer.Option("--command", metavar="CMD", help="Wrap this test command, run from here, and judge each test."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make evals that fail until they are written, or wrap an existing test command."""
    if plan and places.cwd.is_relative_to(places.workspace) and (from_here := places.cwd / plan).is_file():
        plan = os.path.relpath(from_here, places.workspace)
    folder = ""
    if places.cwd.is_relative_to(places.workspace):
        folder = "/".join(places.cwd.relative_to(places.workspace).parts)
    with site_or_scratch(places) as site:
        show(new_evals(Survey(site), suite, names or [], wrapped, plan, typed_in=folder), as_json)
