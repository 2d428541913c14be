from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.sites import site_or_scratch
from mcp_setpoint.evals.listing import listing
from mcp_setpoint.evals.starting import chosen_suite
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.places import Places


def command(
    places: Places,
    suite: Annotated[str | None, typer.Argument(help="Default: the adopted suite, or else all evals.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the evals that `run` would run."""
    with site_or_scratch(places) as site:
        survey = Survey(site)
        show(listing(survey, chosen_suite(survey, suite)), as_json)
