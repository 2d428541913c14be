"""Looking back over the frames."""

from datetime import UTC, datetime

from mcp_setpoint.fleet.declared import fleet_in_force
from mcp_setpoint.ledger.fleet import latest_frames
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.fleet.fleet import Fleet
from mcp_setpoint.rules.fleet.frame import Frame


async def frame_history(ledger: Ledger, before: datetime | None, limit: int) -> tuple[Fleet | None, list[Frame]]:
    """Newest first."""
    async with ledger.reading() as connection:
        frames = await latest_frames(connection, before or datetime.max.replace(tzinfo=UTC), limit)
        return await fleet_in_force(connection), frames
