"""Moving a home's ledger from SQLite to PostgreSQL. Until the copy is verified, the home stays where it was."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.audit import audit_ledger
from mcp_setpoint.ledger.copying import copy_tables, is_empty
from mcp_setpoint.ledger.database import Database, remember, remembered
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.ledger.sqlite import retire
from mcp_setpoint.owner.passphrase import Owner


@dataclass(frozen=True)
class Moved:
    to: str
    head: str
    rows: dict[str, int]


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
    if fault := (await audit_ledger(connection, None)).fault:
        problem = f"The ledger does not verify, so nothing was moved. {fault}"
        raise SetpointError(problem, "Restore it from a backup that passes `mcp-setpoint audit verify`.")
