"""What the tools work on. The ledger and its libraries load at first use, so that the server starts quickly."""

from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

import anyio

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.snapshot import declares_fleet
from mcp_setpoint.places import Places
from mcp_setpoint.rules.autonomy.prediction import LOCAL, Filer
from mcp_setpoint.server.claims import checkout_of_call
from mcp_setpoint.text import as_unicode
from mcp_setpoint.upgrades import installation

if TYPE_CHECKING:
    from mcp_setpoint.autonomy.waiting import Waiting
    from mcp_setpoint.ledger.ledger import Ledger
    from mcp_setpoint.owner.tokens import Token


class HttpCaller(NamedTuple):
    filer: Filer
    token: "Token | None" = None
    connected: anyio.CancelScope | None = None  # cancelled once no answer can reach it


HTTP_CALLER: ContextVar[HttpCaller] = ContextVar("caller")  # of the HTTP request in hand
_NOBODY = HttpCaller(Filer(LOCAL, "", remote=True))


class Backend:
    def __init__(self, places: Places) -> None:
        installation()  # which notes what is installed now
        self.places = places
        self._ledger: Ledger | None = None
        self._waiting: Waiting | None = None
        self._is_stopping = False
        self._opening = anyio.Lock()
        self._opened = AsyncExitStack()

    async def ledger(self) -> "Ledger":
        """Opened once and kept. If that fails, the next call tries again."""
        from mcp_setpoint.ledger.ledger import open_ledger

        async with self._opening:
            if self._ledger is None:
                self._ledger = await self._opened.enter_async_context(open_ledger(self.places.home))
            return self._ledger

    async def current(self) -> "Ledger":
        """The ledger, once the due sensors that no other process has claimed have been read."""
        from mcp_setpoint.autonomy.grading import read_due_sensors

        ledger = await self.ledger()
        await read_due_sensors(ledger, self.places.home)
        return ledger

    async def waiting(self) -> "Waiting":
        from mcp_setpoint.autonomy.waiting import Waiting

        ledger = await self.ledger()
        if self._waiting is None:
            self._waiting = Waiting(ledger, self.places.home, lambda: self._is_stopping)
        return self._waiting

    def end_waits(self) -> None:
        """The server is stopping. Calls that wait for the owner answer that it is still pending."""
        self._is_stopping = True

    def has_fleet(self) -> bool:
        try:
            return declares_fleet(self.places.home)
        except SetpointError:  # the home is misplaced, which every call will say
            return False

    async def aclose(self) -> None:
        self._ledger = self._waiting = None
        await self._opened.aclose()

    def agent(self) -> str:
        """Who is calling: the name on the bearer token, if there is one."""
        return HTTP_CALLER.get(_NOBODY).filer.agent

    def token(self) -> "Token | None":
        return HTTP_CALLER.get(_NOBODY).token

    def sees_only(self) -> str | None:
        """The one agent whose work the caller may see. None if it may see everyone's, as one with no token does."""
        token = self.token()
        return token.agent if token and not token.sees_all else None

    def filer(self) -> Filer:
        """In the call's checkout. Where this server has no workspace, in whichever the caller says."""
        if self.places.has_workspace:
            return Filer(self.agent(), as_unicode(str(checkout_of_call(self.places))))
        return HTTP_CALLER.get(_NOBODY).filer
