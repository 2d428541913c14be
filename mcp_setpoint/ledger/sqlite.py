"""What the ledger needs of SQLite: real transactions, durable commits, and readers that never wait."""

import contextlib
import os
import sqlite3
import stat
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event, exc, insert, text, update
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.sqlite_version import require_sqlite
from mcp_setpoint.ledger.store import TRY_SECONDS, UnavailableError
from mcp_setpoint.ledger.tables import head, marks

_WAIT_SECONDS = 30
_RETIRED = "it was moved to PostgreSQL"
_LEAST_FREE_BYTES = 256 << 10  # the probe's one page may fit in the log where a real write's many would not
_TOUCH_HEAD = update(head).values(seq=head.c.seq)  # SQLite spares the disk this, since it changes nothing
_MARK = insert(marks).prefix_with("OR REPLACE").values(name="probe")
_COMMITS_OF_OTHERS = text("PRAGMA data_version")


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
        event.listen(self.reader.sync_engine, "do_connect", self._mend_modes)
        event.listen(self.reader.sync_engine, "connect", _make_durable)
        event.listen(self.reader.sync_engine, "begin", self._begin)
        event.listen(self.reader.sync_engine, "connect", self._note_access)
        event.listen(self.reader.sync_engine, "checkin", _close_if_read_only)
        self.writer = self.reader.execution_options(sqlite_begin="BEGIN IMMEDIATE")
        self.glancer = self.reader.execution_options(sqlite_begin=None)

    def _begin(self, connection: Connection) -> None:
        """The driver would begin no transaction for a read or a migration."""
        if begin := connection.get_execution_options().get("sqlite_begin", "BEGIN"):
            connection.exec_driver_sql(begin)
        if self._home.has_database():  # asked only now: a writer may have been waiting for the move to end
            raise SetpointError(f"The ledger has moved from {self.name} to PostgreSQL.", "Restart this process.")

    def _mend_modes(self, *_: object) -> None:
        """SQLite gives -wal and -shm the ledger's mode as it makes them. Made read-only, they would stay so."""
        ledger = os.path.realpath(self.name)
        for path in (f"{ledger}-wal", f"{ledger}-shm"):
            if os.access(ledger, os.W_OK) and not os.access(path, os.W_OK):
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IMODE(os.stat(ledger).st_mode))

    def _note_access(self, _connection: Any, record: Any) -> None:
        record.info["is_read_only"] = self._read_only_path() is not None

    def _read_only_path(self) -> str | None:
        ledger = os.path.realpath(self.name)
        for path in (os.path.dirname(ledger), ledger, f"{ledger}-wal", f"{ledger}-shm"):
            if not os.access(path, os.W_OK) and os.path.exists(path):
                return path
        return None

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

    async def try_write(self, connection: AsyncConnection, now: datetime) -> bool:
        self._require_access_and_room()
        before = await connection.scalar(_COMMITS_OF_OTHERS)
        await connection.exec_driver_sql(f"PRAGMA busy_timeout = {TRY_SECONDS * 1000:.0f}")
        try:
            await connection.execute(_TOUCH_HEAD)
            await connection.execute(_MARK, {"at": now})
        except exc.OperationalError as error:
            if not getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise
            return bool(await connection.scalar(_COMMITS_OF_OTHERS) != before)
        finally:
            await connection.exec_driver_sql(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000:.0f}")
        return True

    def _require_access_and_room(self) -> None:
        """A connection that is open goes on writing whatever the modes become, but the next one could not."""
        self._mend_modes()
        if path := self._read_only_path():
            raise self.unavailable(OSError(f"{path} is read-only"))
        try:
            disk = os.statvfs(self.name)
        except OSError as error:
            raise self.unavailable(error) from error
        free_blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
        if disk.f_blocks and free_blocks * disk.f_frsize < _LEAST_FREE_BYTES:
            raise self.unavailable(OSError("its disk is full"))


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


def _close_if_read_only(_connection: Any, record: Any) -> None:
    """SQLite opens what it may not write for reading only, and such a connection would stay so in the pool."""
    if record.info.get("is_read_only"):
        record.invalidate()


def _make_durable(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
