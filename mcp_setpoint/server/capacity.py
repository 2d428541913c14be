"""How many requests and sessions a replica holds: for each token, so that one cannot shut out the others, and in all.

Few clients on revision 2025-11-25 close their sessions, and the SDK would refuse everyone once it held too many. Here a
new session closes an old one.
"""

import resource
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import anyio
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUESTS_PER_TOKEN = 800  # its sessions' streams, its subscriptions and its waiting calls leave 200 for the rest
SUBSCRIPTIONS_PER_TOKEN = 200
REQUESTS_IN_ALL = 10_000
SESSIONS_PER_TOKEN = 200
SESSIONS_IN_ALL = 10_000
_SPARE_FILES = 200  # for the ledger, actuators, the console and /health
_FILES_WANTED = 16_384
_RETRY = {"Retry-After": "5"}
_HEADER = "mcp-session-id"


class Capacity:
    def __init__(self) -> None:
        self._in_all = _requests_in_all()
        self._per_token = min(REQUESTS_PER_TOKEN, self._in_all // 2)
        self._requests: Counter[str] = Counter()
        self._subscriptions: Counter[str] = Counter()
        self._open = 0

    def is_full(self) -> bool:
        return self._open >= self._in_all

    @contextmanager
    def holding(self, agent: str, *, subscription: bool) -> Iterator[None]:
        """For as long as a request is open."""
        if subscription and self._subscriptions[agent] >= SUBSCRIPTIONS_PER_TOKEN:
            raise _at_limit(agent, f"{SUBSCRIPTIONS_PER_TOKEN} subscriptions")
        if self._requests[agent] >= self._per_token:
            raise _at_limit(agent, f"{self._per_token} requests")
        if self.is_full():
            problem = f"This server has {self._in_all} requests open, and can take no more; nothing was done."
            raise HTTPException(503, f"{problem} Try again shortly.", _RETRY)
        self._count(agent, subscription, +1)
        try:
            yield
        finally:
            self._count(agent, subscription, -1)

    def _count(self, agent: str, subscription: bool, change: int) -> None:
        self._open += change
        self._requests[agent] += change
        if subscription:
            self._subscriptions[agent] += change


@dataclass
class _McpSession:
    id: str
    user: object  # the SDK lets only the one who opened a session close it
    used_at: float = field(default_factory=time.monotonic)
    calls: int = 0
    streams: int = 0


class McpSessions:
    """One that the SDK has ended for being idle stays listed, and is then among the first to be closed."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._by_agent: dict[str, dict[str, _McpSession]] = {}

    async def serve(self, agent: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own = self._by_agent.setdefault(agent, {})
        version = headers.get("mcp-protocol-version")
        has_sessions = scope["path"] == "/mcp" and (version is None or version in HANDSHAKE_PROTOCOL_VERSIONS)
        if has_sessions and _HEADER not in headers:
            await self._open(agent, scope, receive, send)
        elif has_sessions and headers[_HEADER] in own:
            await self._use(own, own[headers[_HEADER]], scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _open(self, agent: str, scope: Scope, receive: Receive, send: Send) -> None:
        own = self._by_agent[agent]
        if len(own) >= SESSIONS_PER_TOKEN and _least_needed(own) is None:
            raise _at_limit(agent, f"{SESSIONS_PER_TOKEN} sessions with a call under way")
        opened = _McpSession("", scope["user"], calls=1)

        async def send_and_note(message: Message) -> None:
            id = Headers(raw=message["headers"]).get(_HEADER) if _is_success(message) else None
            if id:
                opened.id = id
                own[id] = opened
                await self._make_room(own)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            opened.calls -= 1

    async def _use(
        self, own: dict[str, _McpSession], session: _McpSession, scope: Scope, receive: Receive, send: Send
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

    async def _make_room(self, own: dict[str, _McpSession]) -> None:
        """When the replica as a whole has too many, the token that has the most gives one up."""
        while len(own) > SESSIONS_PER_TOKEN:
            session = _least_needed(own)
            if session is None:
                break
            await self._close(own, session)
        while sum(map(len, self._by_agent.values())) > SESSIONS_IN_ALL:
            holders = [held for held in self._by_agent.values() if any(not each.calls for each in held.values())]
            largest = max(holders, key=len, default={})
            session = _least_needed(largest)
            if session is None:
                return
            await self._close(largest, session)

    async def _close(self, held: dict[str, _McpSession], session: _McpSession) -> None:
        """As its client would have. That client now gets 404, which tells it to open another."""

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            """Nobody awaits the answer."""

        del held[session.id]
        request = {"type": "http", "method": "DELETE", "path": "/mcp", "query_string": b"", "user": session.user}
        with anyio.CancelScope(shield=True):
            await self._app(request | {"headers": [(_HEADER.encode(), session.id.encode())]}, no_body, ignore)


def allow_more_files() -> None:
    """Each connection is an open file, and many systems start a process with leave for only 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # the capacity then follows the limit as it is
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _at_limit(agent: str, what: str) -> HTTPException:
    remedy = "Try again when one has ended, or have the owner give each client a token of its own."
    return HTTPException(429, f"{agent} has {what} open, which is the limit; nothing was done. {remedy}", _RETRY)


def _requests_in_all() -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return REQUESTS_IN_ALL
    return min(REQUESTS_IN_ALL, max(files - _SPARE_FILES, files // 2))


def _least_needed(held: dict[str, _McpSession]) -> _McpSession | None:
    """Never one with a call under way. One that is listening goes last, since its client is probably still there."""
    without_calls = [session for session in held.values() if not session.calls]
    return min(without_calls, key=lambda session: (session.streams > 0, session.used_at), default=None)


def _is_success(message: Message) -> bool:
    return bool(message["type"] == "http.response.start" and message["status"] < 400)
