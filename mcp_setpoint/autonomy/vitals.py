"""What a monitor asks of a service. It only reads, and its cost does not grow with the types that agents invent."""

from typing import NamedTuple

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.chain import chain_end
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.standings import standing_of
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.standing import Standing


class Vitals(NamedTuple):
    policy_applied: bool
    events: int
    waiting: int  # requests
    standings: list[Standing]  # of the declared types


async def is_policy_applied(ledger: Ledger, home: Home) -> bool:
    async with ledger.reading() as connection:
        return not (await policy_in_force(connection, home)).unapplied


async def read_vitals(ledger: Ledger, home: Home) -> Vitals:
    async with ledger.reading() as connection:
        policy, now = await policy_in_force(connection, home), ledger.clock()
        return Vitals(
            policy_applied=not policy.unapplied,
            events=(await chain_end(connection))[0],
            waiting=await predictions.count_in(connection, State.PENDING, now),
            standings=[await standing_of(connection, name, policy, now) for name in sorted(policy.actions)],
        )
