"""The policy in force. The ledger says which that is, so a damaged or edited home loses no interlock."""

from contextlib import suppress
from dataclasses import replace

from anyio import to_thread
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.applying import copies, departure, own_snapshot, sound_copies
from mcp_setpoint.home.hashing import hashes_in, is_costly
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import Files
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.home.snapshot import FORMAT
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.ledger.standings import used_types
from mcp_setpoint.rules.autonomy.policy import FORECAST, Policy, canonical


async def policy_in_force(connection: AsyncConnection, home: Home) -> Policy:
    snapshot = await applied_snapshot(connection)
    if snapshot is None:
        return Policy(unapplied="No policy is applied yet. `mcp-setpoint init`, in the owner's terminal, applies one.")
    if snapshot["format"] > FORMAT:
        raise SetpointError("The policy in force was applied by a newer mcp-setpoint.", "Upgrade mcp-setpoint.")
    return replace(autonomy_policy(snapshot["policy"]), unapplied=departure(home, snapshot))


async def hash_ahead(home: Home) -> None:
    """Before the ledger's lock is taken, so that nobody waits while `policy_in_force` reads a large tool."""
    folders = [home.root]
    if snapshot := own_snapshot(home):
        folders.append(copies(home, snapshot["digest"]))
    with suppress(OSError):  # `policy_in_force` says so
        for folder in filter(is_costly, folders):
            await to_thread.run_sync(hashes_in, folder)


async def known_type(connection: AsyncConnection, policy: Policy, spelling: str) -> str:
    known = [*await all_types(connection, policy), FORECAST]
    if (name := canonical(spelling[:200])) not in known:
        raise unknown("action type", name, known)
    return name


async def all_types(connection: AsyncConnection, policy: Policy) -> list[str]:
    """The declared ones first, then those that were only used."""
    return sorted(policy.actions) + sorted(set(await used_types(connection)) - policy.actions.keys())


async def read_policy(ledger: Ledger, home: Home) -> tuple[Policy, Files]:
    """With those of its files that this home has."""
    async with ledger.reading() as connection:
        return await policy_in_force(connection, home), sound_copies(home, await applied_snapshot(connection) or {})
