"""The agents that the ledger knows, and the status that one is shown when it may see only its own work."""

from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import reading_after_lapses
from mcp_setpoint.errors import unknown
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import by_agent, credentials
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.standings import has_filed, standing_of
from mcp_setpoint.rules.autonomy.action_types import FORECAST, canonical
from mcp_setpoint.rules.autonomy.policy import Policy, Promotion
from mcp_setpoint.rules.autonomy.prediction import LOCAL
from mcp_setpoint.rules.autonomy.standing import Standing
from mcp_setpoint.rules.autonomy.status import Status

# These stand in for a name and an id. With their spaces, they can be neither.
OTHER_AGENTS = "other agents"
ANOTHERS_PREDICTION = "another agent's prediction"


async def known_agent(connection: AsyncConnection, name: str) -> str:
    """One that has a token, or had one and used it."""
    names = [LOCAL, *await credentials.hashes(connection, "token")]
    if name not in names and not (name.isprintable() and await has_filed(connection, name)):
        raise unknown("agent", name, names)
    return name


async def read_own_status(ledger: Ledger, home: Home, agent: str, action_type: str | None = None) -> Status:
    """Its own record, and what holds every agent: the policy, the breakers and the caps."""
    async with reading_after_lapses(ledger) as connection:
        policy, now = await policy_in_force(connection, home), ledger.clock()
        if action_type:
            names = [await type_known_to(connection, policy, agent, action_type)]
        else:
            names = await _types_known_to(connection, policy, agent)
        standings = []
        for name in names:
            standing = await standing_of(connection, name, policy, now, agent)
            standings.append(await _without_others(connection, standing, agent))
    promoted = {name: _naming_no_others(promotion, agent) for name, promotion in policy.promoted.items()}
    return Status(replace(policy, promoted=promoted), standings, agent)


async def type_known_to(connection: AsyncConnection, policy: Policy, agent: str, spelling: str) -> str:
    """A type that only others have invented is unknown, and is never offered as the nearest."""
    name = canonical(spelling[:200])
    if name in policy.actions or name == FORECAST:
        return name
    known = await _types_known_to(connection, policy, agent)
    if name not in known:
        raise unknown("action type", name, [*known, FORECAST])
    return name


async def _types_known_to(connection: AsyncConnection, policy: Policy, agent: str) -> list[str]:
    """The declared ones first, then those that it has used."""
    return sorted(policy.actions) + sorted(await by_agent.types_filed_by(connection, agent) - policy.actions.keys())


async def _without_others(connection: AsyncConnection, standing: Standing, agent: str) -> Standing:
    if standing.tripped_by and not await by_agent.is_filed_by(connection, agent, standing.tripped_by):
        standing = replace(standing, tripped_by=ANOTHERS_PREDICTION)
    if standing.reset_note and not await by_agent.was_reset_for(connection, agent, standing.action_type):
        standing = replace(standing, reset_note=None)
    return standing


def _naming_no_others(promotion: Promotion, agent: str) -> Promotion:
    if promotion.agents is None:
        return promotion
    return replace(promotion, agents=(agent if promotion.covers(agent) else OTHER_AGENTS,))
