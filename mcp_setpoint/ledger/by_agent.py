"""Which parts of the action types' history are one agent's."""

import json

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.tables import action_types, events, predictions


async def types_filed_by(connection: AsyncConnection, agent: str) -> set[str]:
    """One pass over the agent's predictions, however many types the others have invented."""
    return set(await connection.scalars(select(predictions.c.action_type).filter_by(agent=agent).distinct()))


async def is_filed_by(connection: AsyncConnection, agent: str, id: str) -> bool:
    return await connection.scalar(select(predictions.c.id).filter_by(id=id, agent=agent)) is not None


async def was_reset_for(connection: AsyncConnection, agent: str, action_type: str) -> bool:
    """Whether the trip that the owner last reset came of this agent's prediction."""
    reset = select(action_types.c.reset_seq).filter_by(name=action_type).scalar_subquery()
    trips = select(events.c.body).filter_by(subject=action_type, kind="breaker.tripped").where(events.c.seq < reset)
    trip = await connection.scalar(trips.order_by(events.c.seq.desc()).limit(1))
    return trip is not None and await is_filed_by(connection, agent, json.loads(trip)["prediction"])
