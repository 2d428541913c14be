"""What the ledger needs of SQLite: real transactions, durable commits, and readers that never wait."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.sqlite_version import require_sqlite
from mcp_setpoint.ledger.store import UnavailableError

_WAIT_SECONDS = 30
_RETIRED = "it was moved to PostgreSQL"


class SQLite:
    def __init__(self, home: Home, *, create: bool) -> None:
        require_sqlite()
        self.name, self._home = str(home.ledger), home
        try:
            if not home.ledger.exists():
                if not create:
                    raise self.vacant()
                _create(home.ledger)
        except (OSError, sqlite3.Error) as error:
            raise self.unavailable(error) from error
        self.reader = create_async_engine(
            URL.create("sqlite+aiosqlite", database=self.name),
            connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        )
        event.listen(self.reader.sync_engine, "connect", _make_durable)
        event.listen(self.reader.sync_engine, "begin", self._begin)
        self.writer = self.reader.execution_options(sqlite_begin="BEGIN IMMEDIATE")
        self.glancer = self.reader.execution_options(sqlite_begin=None)

    def _begin(self, connection: Connection) -> None:
        """The driver would begin no transaction for a read or a migration."""
        if begin := connection.get_execution_options().get("sqlite_begin", "BEGIN"):
            connection.exec_driver_sql(begin)
        if self._home.has_database():  # asked only now: a writer may have been waiting for the move to end
            raise SetpointError(f"The ledger has moved from {self.name} to PostgreSQL.", "Restart this process.")

    def unavailable(self, cause: BaseException) -> UnavailableError:
        remedy = "Check its permissions and the free space, or restore it from a backup; then try again."
        if str(cause) == _RETIRED:
            remedy = f"Put the database's URL back in {self._home.database}."
        return UnavailableError(f"The ledger {self.name} cannot be used: {cause}.", remedy)

    def vacant(self) -> SetpointError:
        return SetpointError(
            f"{self._home.root} holds no ledger, though a policy was applied there.",
            f"Restore {self._home.ledger.name} from a backup, or {self._home.database.name} if it was on PostgreSQL. "
            f"To begin afresh, with no history, remove {self._home.applied} and run `mcp-setpoint init`.",
        )

    async def recover(self, cause: BaseException) -> None:
        """No process can take a file's lock from another."""


async def retire(connection: AsyncConnection) -> None:
    """Every write begins at the head, so the file itself then refuses them all."""
    refusal = f"SELECT RAISE(ABORT, '{_RETIRED}')"
    await connection.exec_driver_sql(f"CREATE TRIGGER retired BEFORE UPDATE ON head BEGIN {refusal}; END")


def _create(path: Path) -> None:
    """Made aside and linked into place: processes that switch one file to WAL together fail without waiting."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".ledger-") as new:
        with contextlib.closing(sqlite3.connect(new.name)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        with contextlib.suppress(FileExistsError):
            os.link(new.name, path)


def _make_durable(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
