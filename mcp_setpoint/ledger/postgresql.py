"""What the ledger needs of PostgreSQL: durable commits, a bound on every wait, and connections that mend themselves."""

import contextlib
import ssl
from importlib.util import find_spec
from typing import Any

from sqlalchemy import event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError, SQLAlchemyError
from sqlalchemy.ext.asyncio import create_async_engine

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.connecting import Connector
from mcp_setpoint.ledger.database import Database
from mcp_setpoint.ledger.store import UnavailableError

CONNECTIONS = 8
CONNECT_SECONDS = 4.0
SILENCE_SECONDS = 5.0  # a process that says nothing for this long, in a transaction, loses it
LOCK_SECONDS = 7.0  # longer, so that the next writer outlasts it
ANSWER_SECONDS = 10.0

_LOCK_TIMED_OUT, _DISK_FULL = "55P03", "53100"
_BAD_PARAMETER = "Correct that parameter in the URL, or remove it."
_READ_ONLY = "Name the primary among the URL's hosts, and check that it takes writes."
_REMEDIES = {  # by how the SQLSTATE begins
    _DISK_FULL: "Free some space on the database's disk, then try again.",
    _LOCK_TIMED_OUT: "Another session held the ledger for too long. Try again.",
    "22023": _BAD_PARAMETER,
    "25006": _READ_ONLY,
    "28": "Check the user and the password in the URL.",
    "3D": "Create that database, or check its name in the URL.",
    "42501": "Make the URL's user the owner of that database.",
    "42704": _BAD_PARAMETER,
    "55P02": _BAD_PARAMETER,
}
# Every query has an index, and a plan made while a table was small would go on scanning it as it grew.
_SET_UP = """
SET idle_in_transaction_session_timeout = {silence:.0f}; SET lock_timeout = {lock:.0f};
SET enable_seqscan = off; SET jit = off;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# The server's own time-out misses a client that falls silent between preparing a statement and running it.
_END_SILENT_WRITERS = text("""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('head') AND mode = 'RowExclusiveLock')
AND datname = current_database() AND application_name = current_setting('application_name')
AND wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => :silence)
""")


class PostgreSQL:
    def __init__(self, database: Database) -> None:
        if not find_spec("asyncpg"):
            raise SetpointError(
                "A ledger on PostgreSQL needs asyncpg, which is not installed.",
                "In the clone of mcp-setpoint, add the extra: `pipx install --force '.[postgres]'`.",
            )
        self.name = f"PostgreSQL at {database.name}"
        self._connector = Connector(database)
        self.writer = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            isolation_level="READ COMMITTED",  # once it has the head, a writer must see what the last one wrote
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_timeout=ANSWER_SECONDS,
            pool_recycle=240,  # before a firewall forgets an idle connection
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self.writer.sync_engine, "checkout", _refuse_closed)
        event.listen(self.writer.sync_engine, "handle_error", self._hang_up)
        self.reader = self.writer.execution_options(isolation_level="REPEATABLE READ")
        self.glancer = self.writer.execution_options(isolation_level="AUTOCOMMIT")

    async def _connect(self) -> Any:
        """asyncpg reads the URL itself, since it knows sslmode and its kin, and SQLAlchemy does not."""
        try:
            connection = await self._connector.connect(
                timeout=CONNECT_SECONDS,
                command_timeout=ANSWER_SECONDS,
                server_settings={"application_name": "mcp-setpoint"},
            )
            await connection.execute(_SET_UP.format(silence=SILENCE_SECONDS * 1000, lock=LOCK_SECONDS * 1000))
        except Exception as error:  # the socket's, TLS's, the driver's or the server's, with no common base
            raise self.unavailable(error) from error
        encoding = connection.get_settings().server_encoding
        if encoding not in ("UTF8", "SQL_ASCII"):
            connection.terminate()
            raise SetpointError(f"{self.name} stores text as {encoding}.", "Create the database with ENCODING UTF8.")
        return connection

    def _hang_up(self, context: ExceptionContext) -> UnavailableError | None:
        """A time-out or a broken socket. Closing politely would wait for the same server again."""
        if not isinstance(context.original_exception, OSError):
            return None
        if context.connection and not context.connection.invalidated:
            driver: Any = context.connection.connection.driver_connection
            driver.terminate()
        context.is_disconnect = True
        return self.unavailable(context.original_exception)

    def unavailable(self, cause: BaseException) -> UnavailableError:
        return UnavailableError(f"The ledger, on {self.name}, cannot be used: {_words_for(cause)}.", _remedy_for(cause))

    def vacant(self) -> SetpointError:
        return SetpointError(f"{self.name} holds no ledger.", "Restore it, or begin afresh with `mcp-setpoint init`.")

    async def recover(self, cause: BaseException) -> None:
        if getattr(cause, "sqlstate", None) == _LOCK_TIMED_OUT:
            with contextlib.suppress(SQLAlchemyError, UnavailableError):
                async with self.glancer.connect() as connection:
                    await connection.execute(_END_SILENT_WRITERS, {"silence": SILENCE_SECONDS})


def _remedy_for(cause: BaseException) -> str:
    import asyncpg

    match cause:
        case SetpointError():
            return cause.remedy
        case ssl.SSLError():
            return "Check the URL's host name, sslmode and certificates against the server's."
        case asyncpg.ClientConfigurationError():
            return _BAD_PARAMETER
        case asyncpg.TargetServerAttributeNotMatched():
            return _READ_ONLY
    state = getattr(cause, "sqlstate", None) or ""
    remedies = (remedy for start, remedy in _REMEDIES.items() if state.startswith(start))
    return next(remedies, "Check that PostgreSQL is running and can be reached, then try again.")


def _words_for(cause: BaseException) -> str:
    if isinstance(cause, TimeoutError):
        return "it did not answer in time"
    said = cause.problem if isinstance(cause, SetpointError) else str(cause)
    return said.partition("\n")[0].rstrip(".")


def _refuse_closed(connection: Any, _record: Any, _proxy: Any) -> None:
    """The pool then makes a new one. Unlike a ping, this costs no round trip."""
    if connection.driver_connection.is_closed():
        raise DisconnectionError
