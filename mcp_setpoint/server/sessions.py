"""The sessions of clients on revision 2025-11-25, capped for each token.

Few clients close theirs, and the SDK would refuse everyone once it held too many. Here a new session closes an old one.
"""

import time
from dataclasses import dataclass, field

import anyio
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_setpoint.server.capacity import at_limit

SESSIONS_PER_TOKEN = 200
SESSIONS_IN_ALL = 10_000
_HEADER = "mcp-session-id"


@dataclass
class _Session:
    id: str
    user: object  # the SDK lets only the one who opened a session close it
    used_at: float = field(default_factory=time.monotonic)
    calls: int = 0
    streams: int = 0


class Sessions:
    """One that the SDK has ended for being idle stays listed, and is then among the first to be closed."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._by_agent: dict[str, dict[str, _Session]] = {}

    async def serve(self, agent: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers, own = Headers(scope=scope), self._by_agent.setdefault(agent, {})
        version = headers.get("mcp-protocol-version")
        has_sessions = scope["path"] == "/mcp" and (version is None or version in HANDSHAKE_PROTOCOL_VERSIONS)
        if has_sessions and _HEADER not in headers:
            await self._open(agent, scope, receive, send)
        elif has_sessions and (session := own.get(headers[_HEADER])):
            await self._use(own, session, scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _open(self, agent: str, scope: Scope, receive: Receive, send: Send) -> None:
        own = self._by_agent[agent]
        if len(own) >= SESSIONS_PER_TOKEN and _least_needed(own) is None:
            raise at_limit(agent, f"{SESSIONS_PER_TOKEN} sessions with a call under way")
        opened = _Session("", scope["user"], calls=1)

        async def send_and_note(message: Message) -> None:
            if _is_success(message) and (id := Headers(raw=message["headers"]).get(_HEADER)):
                opened.id, own[id] = id, opened
                await self._make_room(own)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            opened.calls -= 1

    async def _use(
        self, own: dict[str, _Session], session: _Session, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_and_note(message: Message) -> None:
            if scope["method"] == "DELETE" and _is_success(message):
                own.pop(session.id, None)
            await send(message)

        is_stream = scope["method"] == "GET"
        session.streams += is_stream
        session.calls += not is_stream
        try:
            await self._app(scope, receive, send_and_note)
        finally:
            session.streams -= is_stream
            session.calls -= not is_stream
            session.used_at = time.monotonic()

    async def _make_room(self, own: dict[str, _Session]) -> None:
        """When the replica as a whole has too many, the token that has the most gives one up."""
        while len(own) > SESSIONS_PER_TOKEN and (session := _least_needed(own)):
            await self._close(own, session)
        while sum(map(len, self._by_agent.values())) > SESSIONS_IN_ALL:
            holders = [held for held in self._by_agent.values() if any(not each.calls for each in held.values())]
            largest = max(holders, key=len, default={})
            if (session := _least_needed(largest)) is None:
                return
            await self._close(largest, session)

    async def _close(self, held: dict[str, _Session], session: _Session) -> None:
        """As its client would have. That client now gets 404, which tells it to open another."""

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            """Nobody awaits the answer."""

        del held[session.id]
        request = {"type": "http", "method": "DELETE", "path": "/mcp", "query_string": b"", "user": session.user}
        with anyio.CancelScope(shield=True):
            await self._app(request | {"headers": [(_HEADER.encode(), session.id.encode())]}, no_body, ignore)


def _least_needed(held: dict[str, _Session]) -> _Session | None:
    """Never one with a call under way. One that is listening goes last, since its client is probably still there."""
    without_calls = [session for session in held.values() if not session.calls]
    return min(without_calls, key=lambda session: (session.streams > 0, session.used_at), default=None)


def _is_success(message: Message) -> bool:
    return bool(message["type"] == "http.response.start" and message["status"] < 400)
