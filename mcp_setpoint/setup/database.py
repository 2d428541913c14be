"""Putting a home's ledger on PostgreSQL, by joining a database or by moving the ledger there.

Joining never changes a policy that other homes keep there. A home moves only once its copy is verified.
"""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import lacks_policy, write_snapshot
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import differing, hashes, read_files, starters, write_files
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.audit import audit_ledger
from mcp_setpoint.ledger.chain import has_events_but
from mcp_setpoint.ledger.copying import copy_tables, is_empty
from mcp_setpoint.ledger.database import Database, remember, remembered
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.ledger.sqlite import retire
from mcp_setpoint.owner.init import SECRETS
from mcp_setpoint.owner.passphrase import Owner, has_owner


@dataclass(frozen=True)
class Moved:
    to: str
    head: str
    rows: dict[str, int]


async def require_no_other_ledger(home: Home, database: Database) -> None:
    """Or anyone could give the home a new owner, and a history with no misses."""
    known = remembered(home)
    if known and known != database:
        raise SetpointError(
            f"{home.root} already keeps its ledger at {known.name}, under another URL.",
            f"If the address or the password has changed, edit {home.database}.",
        )
    if not known and home.has_ledger():
        async with open_ledger(home) as ledger, ledger.reading() as connection:
            is_in_use = await has_events_but(connection, "evals")  # changes can be accepted before there is an owner
        if is_in_use:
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
    to_write = {name: starters()[name] for name, _ in unedited}
    to_write[home.secrets.name] = SECRETS
    write_files(home.root, to_write)
    remember(home, database)
    files = read_files(home.root)
    different = differing(hashes(files), applied["files"])
    if not different:
        write_snapshot(home, applied, files)
    return different


def require_movable(home: Home) -> None:
    if database := remembered(home):
        raise SetpointError(
            f"The ledger is already on PostgreSQL, at {database.name}.",
            f"To change servers, use pg_dump and put the new URL in {home.database}.",
        )
    if not home.has_ledger():
        raise SetpointError(f"{home.root} has no ledger.", "Begin with `mcp-setpoint init --database URL`.")


async def move_ledger(ledger: Ledger, home: Home, _owner: Owner, database: Database) -> Moved:
    """The old ledger is locked throughout, so nothing is written there that the copy lacks."""
    async with open_ledger(home, database=database) as target, writing_after_lapses(ledger) as old:
        if running := await predictions.under_way(old.connection):
            problem = f"The actuator of {running[0].id} is running, and its result would be lost; nothing was moved."
            raise SetpointError(problem, "Stop the servers, or try again when it has ended.")
        async with target.writing() as new:
            if not await is_empty(new.connection):
                problem = f"{target.name} already holds a ledger; nothing was moved."
                raise SetpointError(problem, "Give the URL of an empty database.")
            rows = await copy_tables(old.connection, new.connection)
            await _require_sound(new.connection)
        await retire(old.connection)
        remember(home, database)
    return Moved(target.name, old.hash, rows)


async def _require_sound(connection: AsyncConnection) -> None:
    audit = await audit_ledger(connection, None)
    if audit.fault:
        problem = f"The ledger does not verify, so nothing was moved. {audit.fault}"
        raise SetpointError(problem, "Restore it from a backup that passes `mcp-setpoint audit verify`.")


@dataclass(frozen=True)
class JoinedView:
    home: str
    ledger: str
    different: list[str]  # from the policy in force

    def text(self) -> str:
        joined = f"{self.home} uses the ledger on {self.ledger}"
        if not self.different:
            ready = f"{joined}, and has the policy in force. See that its secrets.env is that of the other homes."
            return f"{ready}\nNext, run `mcp-setpoint doctor`, and then `serve --http` or `connect`."
        return (
            f"{joined}, but acts only in manual: it differs from the policy in force in {', '.join(self.different)}.\n"
            "Copy policies/, tools/ and secrets.env from the home that applied it, then run `mcp-setpoint init` here."
        )


@dataclass(frozen=True)
class MovedView:
    ledger: str
    head: str
    rows: dict[str, int]

    def text(self) -> str:
        return (
            f"Moved and verified {sum(self.rows.values())} rows. The ledger is now on {self.ledger}.\n"
            f"Its head is still {self.head}.\n"
            "Restart any server or console of this home. ledger.sqlite is kept, and takes no more writes."
        )
