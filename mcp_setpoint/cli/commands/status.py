from typing import Annotated

import typer

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.autonomy.views.status import glance, in_full, status_view
from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    action_type: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Only this action type.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's record.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each action type's record, what it lacks for promotion, and the calibration."""
    async with open_ledger(places.home) as ledger:
        await read_due_sensors(ledger, places.home)
        view = status_view(await read_status(ledger, places.home, action_type, agent))
    if as_json:
        show(view, as_json)
    else:
        say(in_full(view) if action_type else glance(view))
