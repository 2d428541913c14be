"""Listening until told to stop. A stop lets requests finish, and hangs up on streams, which never would."""

import signal
import socket
from collections.abc import Callable
from types import FrameType

import anyio
import uvicorn
from sse_starlette.sse import AppStatus
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_setpoint.server.address import Address

GRACE_SECONDS = 5.0


async def listen(
    app: ASGIApp,
    address: Address,
    ready: Callable[[str], object],
    is_acting: Callable[[], bool] = bool,
    on_stop: Callable[[], object] = bool,
) -> None:
    # Left on, a stop would cut the stream that is to deliver an action's result.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    with address.listen() as listener:
        url = f"http://{address.url_host}:{listener.getsockname()[1]}"
        await _Server(app, lambda: ready(url), is_acting, on_stop).serve([listener])


class _Server(uvicorn.Server):
    """uvicorn's own time-out on a stop is not used: it cancels tasks through their shields, in mid-action."""

    def __init__(
        self, app: ASGIApp, ready: Callable[[], object], is_acting: Callable[[], bool], on_stop: Callable[[], object]
    ) -> None:
        config = uvicorn.Config(self._counted, interface="asgi3", ws="none", log_level="warning", server_header=False)
        super().__init__(config)
        self._app = app
        self._ready = ready
        self._is_acting = is_acting
        self._on_stop = on_stop
        self._requests = 0

    async def _counted(self, scope: Scope, receive: Receive, send: Send) -> None:
        will_end = scope["type"] == "http" and not _is_stream(scope)
        self._requests += will_end
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests -= will_end

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGTERM:  # uvicorn would raise it again afterwards, and the exit status would not be 0
            self.should_exit = True
        else:
            super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        async with anyio.create_task_group() as meanwhile:
            meanwhile.start_soon(self._hang_up)
            await super().shutdown(sockets)
            meanwhile.cancel_scope.cancel()

    async def _hang_up(self) -> None:
        with anyio.move_on_after(GRACE_SECONDS) as grace:
            while self._requests:
                if self._is_acting():
                    grace.deadline = anyio.current_time() + GRACE_SECONDS
                await anyio.sleep(0.05)
        await anyio.sleep(0.2)  # for the last replies to leave
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _is_stream(scope: Scope) -> bool:
    listens = scope["method"] == "GET" or Headers(scope=scope).get("mcp-method") == "subscriptions/listen"
    return listens and scope["path"].rstrip("/") == "/mcp"
