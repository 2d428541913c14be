"""Looking predictions up. With an `agent`, it is as if no other agent had filed any."""

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.in_force import known_type, policy_in_force
from mcp_setpoint.autonomy.lapses import reading_after_lapses
from mcp_setpoint.autonomy.status import type_known_to
from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.autonomy.action_types import canonical
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.prediction import Prediction


async def find_prediction(ledger: Ledger, id: str, agent: str | None = None) -> Prediction:
    async with reading_after_lapses(ledger) as connection:
        return await predictions.find(connection, id, agent)


async def require_visible(ledger: Ledger, id: str, agent: str | None) -> None:
    """For use before an act whose own refusal would tell whose the prediction is, or its state."""
    if agent:
        async with ledger.glancing() as connection:
            await predictions.find(connection, id, agent)


async def list_predictions(
    ledger: Ledger,
    home: Home,
    *,
    limit: int,
    state: str | None = None,
    action_type: str | None = None,
    due_only: bool = False,
    cursor: str | None = None,
    agent: str | None = None,
) -> list[Prediction]:
    """Newest first. The cursor is the id of the last one already seen."""
    async with reading_after_lapses(ledger) as connection:
        if action_type:
            action_type = await _type(connection, home, action_type, agent)
        try:
            before = (await predictions.find(connection, cursor, agent)).id if cursor else None
        except SetpointError:
            raise SetpointError("Unknown cursor.", "Pass the last result's cursor, or none.") from None
        owed_by = ledger.clock() if due_only else None
        selection = predictions.Selection(_state(state), action_type, owed_by, before, agent=agent)
        return await predictions.newest(connection, selection, limit)


async def _type(connection: AsyncConnection, home: Home, spelling: str, agent: str | None) -> str:
    policy = await policy_in_force(connection, home)
    if agent:
        return await type_known_to(connection, policy, agent, spelling)
    return await known_type(connection, policy, spelling)


def _state(name: str | None) -> State | None:
    if name and canonical(name) not in list(State):
        raise unknown("state", name[:120], State)
    return State(canonical(name)) if name else None
