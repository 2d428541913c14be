import os
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.gate.adoption import Proposal, check_gate
from mcp_setpoint.gate.claims import take_claim
from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.gate.views import gate_view
from mcp_setpoint.places import Places
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site
from mcp_setpoint.wording import Reader


def command(
    places: Places,
    suite: Annotated[str | None, typer.Option(help="Adopt this suite, and lock its evals.")] = None,
    plan: Annotated[str | None, typer.Option(metavar="FILE", help="Adopt this plan's criteria.")] = None,
    done_when: Annotated[str | None, typer.Option(metavar="TEXT", help="Adopt this statement.")] = None,
    task: Annotated[str | None, typer.Option(metavar="TEXT", help="The task. Another one closes the gate.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the Setpoint Gate, or open it by saying what "done" is."""
    if plan and (from_here := places.cwd / plan).is_file():
        plan = os.path.relpath(from_here, places.workspace) if places.cwd.is_relative_to(places.workspace) else plan
    with Site(places.home, places.workspace) as site:
        take_claim(site, "gate", {})  # an editor's terminal may show no other sign of its agent
        site.join(agents_conversation(places.home) or site.conversation)
        by_user = site.conversation == WORKSPACE and site.has_hooks()
        reader = Reader.PERSON if site.conversation == WORKSPACE else Reader.AGENT
        view = gate_view(check_gate(site, Proposal(task, suite, plan, done_when), by_user=by_user), reader)
    show(view, as_json, good=view.open)
