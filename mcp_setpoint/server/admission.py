"""What an agent's HTTP request must pass before any route sees it: Host, Origin, token, rate, room and size."""

import json
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import unquote_to_bytes

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_setpoint.console.guard import OwnSite
from mcp_setpoint.owner.tokens import Access, Token
from mcp_setpoint.rules.autonomy.prediction import LOCAL, Filer
from mcp_setpoint.server.backend import CALLER, Caller
from mcp_setpoint.server.bearers import Bearers
from mcp_setpoint.server.capacity import Capacity
from mcp_setpoint.server.limits import MAX_BODY, MAX_KEPT_BODY, MAX_WORKSPACE, Allowance
from mcp_setpoint.server.sessions import Sessions
from mcp_setpoint.text import inert

_SERVER_ERROR = -32000
_SUBSCRIBE = "subscriptions/listen"


class Admission:
    """With no bearers, no token is asked for, and all callers share one name and one allowance."""

    def __init__(
        self,
        app: ASGIApp,
        site: OwnSite,
        bearers: Bearers | None,
        per_minute: int,
        capacity: Capacity,
        refused: Callable[[int], None],
    ) -> None:
        self._sessions, self._site, self._bearers = Sessions(app), site, bearers
        self._per_minute, self._capacity, self._refused = per_minute, capacity, refused
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(per_minute))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._site.check(request.headers, request.method)
            token = await self._bearers.token(request.headers.get("authorization", "")) if self._bearers else None
            agent = token.agent if token else LOCAL
            self._count(agent)
            _check_access(token, scope["path"])
            with self._capacity.holding(agent, subscription=request.headers.get("mcp-method") == _SUBSCRIBE):
                await self._serve(request, Filer(agent, _workspace(request), remote=True), token, send)
        except HTTPException as refusal:
            self._refused(refusal.status_code)
            await _answer(refusal, scope["path"])(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _serve(self, request: Request, filer: Filer, token: Token | None, send: Send) -> None:
        body = await _body(request)
        _check_kept_size(body)
        # By this the SDK keeps an older client's session to the agent that began it.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=filer.agent, scopes=[]))
        connected = anyio.CancelScope()
        before = CALLER.set(Caller(filer, token, connected))
        try:
            await self._sessions.serve(filer.agent, request.scope, _replaying(body, request.receive), send)
        finally:
            connected.cancel()
            CALLER.reset(before)

    def _count(self, agent: str) -> None:
        if wait := self._allowances[agent].wait():
            problem = f"{agent} is over the limit of {self._per_minute} requests a minute; nothing was done."
            raise HTTPException(429, f"{problem} Try again in {wait} s.", {"Retry-After": str(wait)})
        self._allowances[agent].spend()


def _check_access(token: Token | None, path: str) -> None:
    if token and token.access is Access.METRICS and path.rstrip("/") != "/metrics":
        remedy = "The owner makes one for an agent with `mcp-setpoint token add NAME`."
        raise HTTPException(403, f"The token of {token.agent} opens only /metrics; nothing was done. {remedy}")


def _workspace(request: Request) -> str:
    sent = request.headers.get("setpoint-workspace", "").encode("latin-1")
    name = unquote_to_bytes(sent).decode(errors="backslashreplace")
    if len(name) > MAX_WORKSPACE:
        raise HTTPException(431, f"Setpoint-Workspace has {len(name)} characters. Keep it within {MAX_WORKSPACE}.")
    return inert(name).replace("\n", r"\n")


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The request is over {MAX_BODY} bytes; nothing was done. Refer to large content.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    return bytes(body)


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
        return unread.pop() if unread else await receive()

    return replay


def _answer(refusal: HTTPException, path: str) -> Response:
    """An MCP client shows the message of a JSON-RPC error, and may drop any other body."""
    if not path.startswith("/mcp"):
        return PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": _SERVER_ERROR, "message": refusal.detail}}
    return JSONResponse(error, refusal.status_code, refusal.headers)
