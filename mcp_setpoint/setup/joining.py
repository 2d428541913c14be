"""Pointing a home at a database, where other homes may keep the ledger already. That never changes its policy."""

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import lacks_policy, write_snapshot
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import differing, hashes, read_files, starters, write_files
from mcp_setpoint.ledger.chain import chain_end
from mcp_setpoint.ledger.database import Database, remember, remembered
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.owner.init import SECRETS
from mcp_setpoint.owner.passphrase import Owner, has_owner


async def require_no_other_ledger(home: Home, database: Database) -> None:
    """Or anyone could give the home a new owner, and a history with no misses."""
    if (known := remembered(home)) and known != database:
        raise SetpointError(
            f"{home.root} already keeps its ledger at {known.name}, under another URL.",
            f"If the address or the password has changed, edit {home.database}.",
        )
    if not known and home.has_ledger():
        async with open_ledger(home) as ledger, ledger.reading() as connection:
            events, _ = await chain_end(connection)
        if events:
            problem = f"{home.root} already has a ledger, in SQLite."
            raise SetpointError(problem, "Take it along with `mcp-setpoint ledger move --database URL`.")


async def require_no_owner(home: Home, database: Database) -> None:
    async with open_ledger(home, database=database) as ledger:
        if await has_owner(ledger):
            problem = f"The ledger on {database.name} has an owner already; nothing was changed."
            raise SetpointError(problem, "Give the URL of an empty database, or leave --database out for SQLite.")


async def is_behind(ledger: Ledger, home: Home) -> bool:
    async with ledger.reading() as connection:
        return lacks_policy(home, await applied_snapshot(connection))


async def join(ledger: Ledger, home: Home, _owner: Owner, database: Database) -> list[str]:
    """Returns the files that differ from the policy in force. With none, this home has that policy too."""
    async with ledger.reading() as connection:
        applied = await applied_snapshot(connection)
    assert applied, "an owner and a first policy are stored together"
    unedited = hashes(starters()).items() & applied["files"].items()
    write_files(home.root, {name: starters()[name] for name, _ in unedited} | {home.secrets.name: SECRETS})
    remember(home, database)
    files = read_files(home.root)
    if not (different := differing(hashes(files), applied["files"])):
        write_snapshot(home, applied, files)
    return different
