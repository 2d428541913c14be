"""Serving over stdio, and over streamable HTTP."""

import logging
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import aclosing, asynccontextmanager

import anyio

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.places import Places
from mcp_setpoint.server.address import Address
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.background import keep_notifying, keep_reading_sensors, keep_steering


async def serve_stdio(places: Places, loops: Collection[str]) -> None:
    """SIGTERM needs no handler: all that was acknowledged is stored, and a worker notices that its starter has gone."""
    async with _running(places, loops) as backend:
        await build_server(backend, loops).run_stdio_async()


async def serve_http(places: Places, loops: Collection[str], address: Address, *, auth: bool, rate_limit: int) -> None:
    from mcp_setpoint.server.capacity import allow_more_files
    from mcp_setpoint.server.listening import listen
    from mcp_setpoint.server.service import build_service

    def ready(url: str) -> None:
        _tell(f"Serving MCP at {url}/mcp\nServing the console at {url}/")

    if not auth and (address.public_names or not address.is_loopback):
        name = address.public_names[0] if address.public_names else address.host
        raise SetpointError(f"--no-auth is for loopback only, not {name}.", "Leave it out, and use a token.")
    if not address.is_loopback and not address.public_names:
        _tell("warning: a request to any name but the one bound is refused. Give each name with --allow-host.")
    allow_more_files()
    if "code" not in loops:
        places = places.without_workspace()
    async with _running(places, loops) as backend:
        server = build_server(backend, loops)
        service = await build_service(server, backend, address, auth=auth, rate_limit=rate_limit)
        if auth:
            await _warn_if_shut(backend)
        await listen(service, address, ready, lambda: server.actions_under_way > 0, backend.end_waits)


async def serve_console(places: Places, address: Address, ready: Callable[[str], object] = bool) -> None:
    from mcp_setpoint.owner.passphrase import require_owner
    from mcp_setpoint.server.listening import listen
    from mcp_setpoint.server.service import console_with_health

    def announce(url: str) -> None:
        _tell(f"Serving the console at {url}/")
        ready(url)

    async with _running(places, {"autonomy", "fleet"}) as backend:
        await require_owner(await backend.ledger())
        await listen(console_with_health(backend, address), address, announce)


@asynccontextmanager
async def _running(places: Places, loops: Collection[str]) -> AsyncIterator[Backend]:
    logging.basicConfig(format="%(levelname)s: %(message)s")  # before the SDK can: it would wrap lines in a log
    async with aclosing(Backend(places)) as backend, anyio.create_task_group() as background:
        if "autonomy" in loops:
            background.start_soon(keep_reading_sensors, backend)
        if "fleet" in loops:
            background.start_soon(keep_steering, backend)
        background.start_soon(keep_notifying, backend)
        yield backend
        background.cancel_scope.cancel()


async def _warn_if_shut(backend: Backend) -> None:
    """It starts all the same: a token can be added, and a database can come back."""
    from mcp_setpoint.owner.tokens import token_hashes

    try:
        if not await token_hashes(await backend.ledger()):
            _tell("warning: there is no token yet, so every request is refused. Run `mcp-setpoint token add NAME`.")
    except SetpointError as error:
        _tell(f"warning: every request is refused for now. {error}")


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
