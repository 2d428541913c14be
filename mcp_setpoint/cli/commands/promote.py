from functools import partial
from typing import Annotated

import typer

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.promotion import promote
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.cli.inbox_dialogue import InboxDialogue
from mcp_setpoint.cli.output import AsJson, say
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.cli.standing import show_standing
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places


async def command(
    places: Places,
    action_type: Annotated[str, typer.Argument(metavar="TYPE")],
    daily_cap: Annotated[int, typer.Option(metavar="N", help="The most unattended actions in a day.")],
    agent: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only for this agent. Repeatable.")] = None,
    all_agents: Annotated[bool, typer.Option("--all-agents", help="Lift an earlier limit to named agents.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Although it is not yet eligible, or not reviewed.")] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Let a type act without asking, up to a daily cap. You first review the grades that this rests on."""
    if agent and all_agents:
        raise SetpointError("--agent and --all-agents do not go together.", "Give one of them.")
    agents = [] if all_agents else agent or None
    async with open_ledger(places.home) as ledger:
        owner = await ask_owner(ledger, from_stdin)
        await read_due_sensors(ledger, places.home)
        attempt = partial(promote, ledger, places.home, owner, action_type, daily_cap, agents=agents, force=force)
        promoted = await InboxDialogue(ledger, places.home, owner).reviewing_first(attempt, can_ask=not from_stdin)
        show_standing(await read_status(ledger, places.home, promoted.name), as_json)
    for appraisal in promoted.appraisals:
        say(appraisal, err=as_json)
