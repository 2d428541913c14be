"""A team server's part in its members' hooks: telling them the policy, and spending their clearances."""

import os
import socket

from mcp_setpoint.autonomy.clearances import spend_clearances
from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.clients.team_terms import ServerLocation, Spending, Spent, Steering, TeamGuards, TeamPolicy
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.resolved import declared_fleet
from mcp_setpoint.home.snapshot import guards_in
from mcp_setpoint.ledger.fleet import latest_frames
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.autonomy.prediction import Filer


async def policy_for_hooks(ledger: Ledger, home: Home, agent: str) -> TeamPolicy:
    """From the ledger, so that every replica gives the same."""
    now, steering = ledger.clock(), None
    async with ledger.reading() as connection:
        if (snapshot := await applied_snapshot(connection)) is None:
            raise SetpointError("No policy is applied yet.", "The server's owner begins with `mcp-setpoint init`.")
        if fleet := declared_fleet(snapshot["policy"]):
            for frame in await latest_frames(connection, now, limit=1):
                left, folders = (frame.expires_at - now).total_seconds(), list(fleet.prompts)
                steering = Steering(
                    frame=frame.at.timestamp(), seconds_left=left, folders=folders, nudges=list(frame.nudges)
                )
    return TeamPolicy(
        agent=agent,
        guards=TeamGuards(**guards_in(snapshot["policy"]).as_written()),
        fleet=fleet is not None,
        steering=steering,
        seat=ServerLocation(machine=socket.gethostname(), user=os.geteuid(), home=str(home.root), code=str(PACKAGE)),
    )


async def spend_for_hook(ledger: Ledger, home: Home, filer: Filer, spending: Spending) -> Spent:
    """Anyone with a token can pose as a hook, and must not get an actuator's action on record without running it."""
    async with ledger.reading() as connection:
        actions = (await policy_in_force(connection, home)).actions
    for name, action in actions.items():
        if name in spending.needs and action.actuated and not (action.commands or action.tools):
            raise SetpointError(f"The server itself carries out {name}.", "Use take_action.")
    return Spent(lacking=await spend_clearances(ledger, home, filer, spending.needs, spending.call))
