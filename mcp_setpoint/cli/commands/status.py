from dataclasses import dataclass
from typing import Annotated

import typer

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.autonomy.views.status import StatusView, glance, in_full, status_view
from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.evals.jobs import JobView, job_view
from mcp_setpoint.gate.jobs import last_job
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site


@dataclass(frozen=True)
class _Status(StatusView):
    job: JobView | None = None


async def command(
    places: Places,
    action_type: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Only this action type.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's record.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the workspace's job, and each action type's record, what it lacks for promotion and its calibration."""
    async with open_ledger(places.home) as ledger:
        await read_due_sensors(ledger, places.home)
        view = status_view(await read_status(ledger, places.home, action_type, agent))
    job = _last_job(places)
    if as_json:
        show(_Status(**vars(view), job=job), as_json)
    elif action_type:
        say(in_full(view))
    else:
        say(f"{job.text()}\n\n{glance(view)}" if job else glance(view))


def _last_job(places: Places) -> JobView | None:
    """The owner may be in a folder that is no workspace."""
    if places.holds_home or not places.home.journal.exists():
        return None
    with Site(places.home, places.workspace) as site:
        job = last_job(site)
    return job and job_view(job)
