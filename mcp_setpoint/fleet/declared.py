"""The fleet that the applied policy declares."""

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.resolved import declared_fleet
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.rules.fleet.fleet import Fleet


async def fleet_in_force(connection: AsyncConnection) -> Fleet | None:
    snapshot = await applied_snapshot(connection)
    return declared_fleet(snapshot["policy"]) if snapshot else None


async def require_fleet(connection: AsyncConnection) -> Fleet:
    if fleet := await fleet_in_force(connection):
        return fleet
    remedy = "The owner lists its channels in policies/fleet.toml, and runs `mcp-setpoint policy apply`."
    raise SetpointError("The applied policy declares no fleet.", remedy)
