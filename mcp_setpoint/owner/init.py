"""Giving a home its starters, its owner and its first policy. Nothing that is there is overwritten."""

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import OwnerFile, read_files, starters, write_files
from mcp_setpoint.ledger import credentials
from mcp_setpoint.ledger.database import Database, remember
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner.passphrase import OWNER, Owner, hash_passphrase
from mcp_setpoint.owner.policy import compare_with_snapshot, put_in_force

SECRETS = OwnerFile(b"# Secrets for the toolbelt, one NAME=value a line. Keep agents away from this file.\n")


async def initialise(
    ledger: Ledger, home: Home, passphrase: str, database: Database | None = None, *, typed: bool = False
) -> list[str]:
    """Returns the policy and toolbelt files that were there already, and are now in force as they were."""
    hashed, owner = await hash_passphrase(passphrase), Owner()
    async with ledger.writing() as writing:
        if await credentials.hashes(writing.connection, "passphrase"):
            raise SetpointError(f"{home.root} already has an owner.", "Use `mcp-setpoint policy apply` for changes.")
        kept = list(read_files(home.root))
        write_files(home.root, {**starters(), home.secrets.name: SECRETS})
        await credentials.add(writing, "passphrase", OWNER, hashed, owner.actor, typed=typed)
        await put_in_force(writing, home, owner, compare_with_snapshot(home).checked)
        if database:
            remember(home, database)
    return kept
