"""What an agent's HTTP request must pass before any route sees it: Host, Origin, token, rate, room and size.

The ledger is asked about the token on every request, so that revoking one takes effect at once.
"""

import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import unquote_to_bytes

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_setpoint.console.guard import OwnSite
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner.tokens import Access, Token, agent_for, hash_of, read_token, token_hashes
from mcp_setpoint.rules.autonomy.prediction import LOCAL, Filer
from mcp_setpoint.server.backend import HTTP_CALLER, HttpCaller
from mcp_setpoint.server.capacity import Capacity, McpSessions
from mcp_setpoint.server.limits import (
    FAILED_AUTHENTICATIONS_PER_MINUTE,
    MAX_BODY,
    MAX_KEPT_BODY,
    MAX_WORKSPACE,
    Allowance,
)
from mcp_setpoint.server.refusals import refusal_response, without_null_ids
from mcp_setpoint.text import inert, unicode_json

_REFUSAL_SECONDS = 1.0
_SUBSCRIBE = "subscriptions/listen"
_ASK = "The owner makes one with `mcp-setpoint token add NAME`; send it as `Authorization: Bearer TOKEN`."
_LEDGER_DOWN = (
    "The ledger's database cannot be used, so the token cannot be checked and nothing was done. "
    "Try again shortly; the server's log says why."
)


class Authenticator:
    def __init__(self, ledger: Callable[[], Awaitable[Ledger]], clock: Callable[[], float] = time.monotonic) -> None:
        self._ledger, self._clock = ledger, clock
        self._failures = Allowance(FAILED_AUTHENTICATIONS_PER_MINUTE, clock)
        self._listed: set[str] = set()
        self._listed_at = -math.inf
        self._last_fault = ""
        self._by_agent: dict[str, Token] = {}

    async def token(self, authorization: str) -> Token:
        scheme, _, credential = authorization.partition(" ")
        token = credential.strip() if scheme.lower() == "bearer" else ""
        try:
            found = await self._check(token)
        except (SetpointError, OSError) as error:  # its words may name the database, and this caller is not yet known
            if self._last_fault != str(error):
                logging.getLogger(__name__).warning("Tokens cannot be checked: %s", error)
            self._last_fault = str(error)
            self._listed_at = -math.inf
            raise HTTPException(503, _LEDGER_DOWN, {"Retry-After": "5"}) from error
        self._last_fault = ""
        return found

    async def _check(self, token: str) -> Token:
        wait = self._failures.wait()
        worth_asking = token and (not wait or await self._is_listed(token))
        found = await self._find(token) if worth_asking else None
        if found:
            return found
        problem = "The token is unknown or revoked." if token else "The request has no token."
        if wait:
            flood = f"Over {FAILED_AUTHENTICATIONS_PER_MINUTE} requests have failed to authenticate in a minute."
            raise HTTPException(429, f"{problem} {flood} {_ASK}", {"Retry-After": str(wait)})
        self._failures.spend()
        raise HTTPException(401, f"{problem} {_ASK}", {"WWW-Authenticate": 'Bearer realm="mcp-setpoint"'})

    async def _find(self, token: str) -> Token | None:
        """A token's access never changes, so that is read only once."""
        ledger = await self._ledger()
        agent = await agent_for(ledger, token)
        if agent is None:
            return None
        hashed = hash_of(token)
        known = self._by_agent.get(agent)
        if known and known.hash == hashed:
            return known
        if found := await read_token(ledger, agent, hashed):
            self._by_agent[agent] = found
        return found

    async def _is_listed(self, token: str) -> bool:
        """A flood of wrong tokens costs one query a second, and shuts out no right one."""
        if self._clock() - self._listed_at >= 1:
            self._listed_at = self._clock()
            self._listed = await token_hashes(await self._ledger())
        return hash_of(token) in self._listed


class Admission:
    """With no authenticator, no token is asked for, and all callers share one name and one allowance."""

    def __init__(
        self,
        app: ASGIApp,
        site: OwnSite,
        authenticator: Authenticator | None,
        per_minute: int,
        capacity: Capacity,
        refused: Callable[[int], None],
    ) -> None:
        self._sessions = McpSessions(app)
        self._site = site
        self._authenticator = authenticator
        self._per_minute = per_minute
        self._capacity = capacity
        self._refused = refused
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(per_minute))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body = _Body(request)
        try:
            self._check_site(request)
            token = None
            if self._authenticator:
                token = await self._authenticator.token(request.headers.get("authorization", ""))
            agent = token.agent if token else LOCAL
            self._check_rate(agent)
            _check_access(token, scope["path"])
            is_subscription = request.headers.get("mcp-method") == _SUBSCRIBE
            with self._capacity.holding(agent, subscription=is_subscription):
                filer = Filer(agent, _workspace(request), remote=True)
                await self._serve(request, await body.whole(), filer, token, send)
        except HTTPException as refusal:
            self._refused(refusal.status_code)
            is_for_browser = refusal.status_code == 403 and "origin" in request.headers  # which is to get no id
            response = refusal_response(refusal, scope["path"], b"" if is_for_browser else await body.beginning())
            await response(scope, receive, send)
        except ClientDisconnect:
            pass

    def _check_site(self, request: Request) -> None:
        """A scraper asks each replica by its own name. A web page that does so has no token."""
        is_scrape = self._authenticator and request.scope["path"] == "/metrics"
        if not is_scrape:
            self._site.check_host(request.headers)
        self._site.check_origin(request.headers, request.method)

    async def _serve(self, request: Request, body: bytes, filer: Filer, token: Token | None, send: Send) -> None:
        _check_kept_size(body)
        # By this the SDK keeps an older client's session to the agent that began it.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=filer.agent, scopes=[]))
        connected = anyio.CancelScope()
        before = HTTP_CALLER.set(HttpCaller(filer, token, connected))
        try:
            receive = _replaying(body, request.receive)
            await self._sessions.serve(filer.agent, request.scope, receive, without_null_ids(send, body))
        finally:
            connected.cancel()
            HTTP_CALLER.reset(before)

    def _check_rate(self, agent: str) -> None:
        if wait := self._allowances[agent].wait():
            problem = f"{agent} is over the limit of {self._per_minute} requests a minute; nothing was done."
            raise HTTPException(429, f"{problem} Try again in {wait} s.", {"Retry-After": str(wait)})
        self._allowances[agent].spend()


def _check_access(token: Token | None, path: str) -> None:
    if token and token.access is Access.METRICS and path != "/metrics":
        remedy = "The owner makes one for an agent with `mcp-setpoint token add NAME`."
        raise HTTPException(403, f"The token of {token.agent} opens only /metrics; nothing was done. {remedy}")


def _workspace(request: Request) -> str:
    sent = request.headers.get("setpoint-workspace", "").encode("latin-1")
    name = unquote_to_bytes(sent).decode(errors="backslashreplace")
    if len(name) > MAX_WORKSPACE:
        raise HTTPException(431, f"Setpoint-Workspace has {len(name)} characters. Keep it within {MAX_WORKSPACE}.")
    return inert(name).replace("\n", r"\n")


class _Body:
    """What has come of a request's body."""

    def __init__(self, request: Request) -> None:
        self._declared = int(request.headers.get("content-length", 0))
        self._chunks = request.stream()
        self._content = bytearray()

    async def whole(self) -> bytes:
        if self._declared <= MAX_BODY:
            await self._read_past(MAX_BODY)
        if max(self._declared, len(self._content)) > MAX_BODY:
            raise HTTPException(413, f"The request is over {MAX_BODY} bytes; nothing was done. Refer to large content.")
        return unicode_json(self._content.decode("latin-1")).encode("latin-1")  # the SDK cannot parse half an emoji

    async def beginning(self) -> bytes:
        """For a refusal to find the request's id in. The caller may be anyone, so it is not waited for long."""
        with anyio.move_on_after(_REFUSAL_SECONDS), suppress(ClientDisconnect):
            await self._read_past(MAX_KEPT_BODY)
        return bytes(self._content)

    async def _read_past(self, size: int) -> None:
        while len(self._content) <= size and (chunk := await anext(self._chunks, None)) is not None:
            self._content += chunk


def _check_kept_size(body: bytes) -> None:
    """What opens a session or a subscription stays in memory for as long as that lasts."""
    if len(body) <= MAX_KEPT_BODY:
        return
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):  # the route says so
        return
    if isinstance(message, dict) and message.get("method") in ("initialize", _SUBSCRIBE):
        problem = f"The request {message['method']} is over {MAX_KEPT_BODY} bytes; nothing was done."
        raise HTTPException(413, f"{problem} Refer to large content, such as an icon, by its address.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        if unread:
            return unread.pop()
        return await receive()

    return replay
