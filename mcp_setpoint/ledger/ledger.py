"""The ledger: opening it, and its kinds of transaction."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from datetime import UTC, datetime

import anyio
from sqlalchemy import exc, update
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.database import Database, remembered
from mcp_setpoint.ledger.postgresql import PostgreSQL
from mcp_setpoint.ledger.probe import WriteProbe
from mcp_setpoint.ledger.schema import migrate
from mcp_setpoint.ledger.sqlite import SQLite
from mcp_setpoint.ledger.store import Store, UnavailableError
from mcp_setpoint.ledger.tables import head

Clock = Callable[[], datetime]

_LOCK_HEAD = update(head).values(seq=head.c.seq).returning(head.c.seq, head.c.hash, head.c.policy)


def system_clock() -> datetime:
    return datetime.now(UTC)


class Ledger:
    def __init__(self, store: Store, clock: Clock = system_clock) -> None:
        self.clock, self.name = clock, store.name
        self._store = store
        self._turn = anyio.Lock()  # this process's writers queue here, not in the database with a connection each
        self._last_failure: UnavailableError | None = None
        self._probe = WriteProbe(store.name, self._try_write)

    def reading(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """All that is read in here is of one moment."""
        return self._connected(self._store.reader)

    def glancing(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """A cheaper read, for statements that need not agree with each other."""
        return self._connected(self._store.glancer)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Writing]:
        """One writer at a time, across processes: whatever is read in here still holds when it commits."""
        async with self._in_turn(), self._connected(self._store.writer) as connection:
            end = (await connection.execute(_LOCK_HEAD)).one()
            yield Writing(connection, self.clock(), end.seq, end.hash, end.policy)
            await connection.commit()

    async def write_fault(self) -> SetpointError | None:
        """Why it cannot be written, if it cannot. Ask as often as you like: the answer takes a second at most."""
        return await self._probe.fault()

    async def migrate(self, *, create: bool) -> None:
        async with self._guarded():
            await migrate(self._store, create=create)

    async def aclose(self) -> None:
        async with self._guarded():
            await self._probe.aclose()
            await self._store.writer.dispose()

    async def _try_write(self) -> bool:
        async with self.glancing() as connection:
            return await self._store.try_write(connection, self.clock())

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        """Those in the queue share a failure to get at the store, or each would wait out its own time-out in turn."""
        on_arrival = self._last_failure
        async with self._turn:
            failure = self._last_failure
            if failure and failure is not on_arrival:
                raise UnavailableError(failure.problem, failure.remedy)
            try:
                yield
            except UnavailableError as error:
                self._last_failure = error
                raise

    @asynccontextmanager
    async def _connected(self, engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
        async with self._guarded(), engine.connect() as connection:
            yield connection

    @asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        """Shielded, because a cancelled call could not await its rollback and would keep the lock."""
        with anyio.CancelScope(shield=True):
            try:
                yield
            except exc.DBAPIError as error:
                await self._store.recover(error.orig or error)
                raise self._store.unavailable(error.orig or error) from error
            except exc.TimeoutError as error:
                raise self._store.unavailable(TimeoutError("no connection came free in time")) from error


@asynccontextmanager
async def open_ledger(
    home: Home, clock: Clock = system_clock, *, database: Database | None = None
) -> AsyncIterator[Ledger]:
    """The home's, migrated if it is behind. One is made only for a new home, or in a `database` that is given."""
    home.create()
    chosen = database or remembered(home)
    store: Store
    if chosen:
        create = database is not None
        store = PostgreSQL(chosen)
    else:
        create = not home.snapshot.exists()
        store = SQLite(home, create=create)
    async with aclosing(Ledger(store, clock)) as ledger:
        await ledger.migrate(create=create)
        yield ledger
