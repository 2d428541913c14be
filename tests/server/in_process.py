"""A team's service on a loopback port, run in the test's own process so that the test can act as its owner."""

import contextlib
import socket

import anyio
import httpx
import uvicorn

from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import Access, add_token
from mcp_setpoint.rules.autonomy.prediction import Filer
from mcp_setpoint.server.address import Address
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.service import build_service
from tests.autonomy.desk import ACTUATED, Desk
from tests.server.service import Service, bearer


class Team(Service):
    def __init__(self, url, desk, server, backend, listening, http):
        super().__init__(url)
        self.desk, self.server, self.backend = desk, server, backend
        self.listening, self.http = listening, http

    async def token(self, name, access=Access.OWN):
        return bearer(await add_token(self.desk.ledger, Owner(), name, access))

    async def file(self, agent, action_type="pause", **arguments):
        return (await self.desk.file(action_type, filer=Filer(agent, ""), **arguments)).id

    async def result(self, headers, tool, /, **arguments):
        result = await self.call(headers, tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def refusal(self, headers, tool, /, **arguments):
        result = await self.call(headers, tool, **arguments)
        assert result.is_error
        return result.content[0].text


async def until(is_so):
    with anyio.fail_after(60):
        while not is_so():
            await anyio.sleep(0.01)


class _Server(uvicorn.Server):
    capture_signals = contextlib.nullcontext


@contextlib.asynccontextmanager
async def open_team(places, *, auth=True):
    """The owner has a connection of their own to the ledger, as another process would."""
    desk = Desk(places.home)
    async with (
        open_ledger(places.home) as desk.ledger,
        contextlib.aclosing(Backend(places.without_workspace())) as backend,
    ):
        desk.install_actuator()
        await desk.apply(ACTUATED, fleet='channels = ["api", "web"]')
        server = build_server(backend, {"autonomy", "fleet"})
        app = await build_service(server, backend, Address("127.0.0.1", 0), auth=auth, rate_limit=10**6)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        listening = _Server(uvicorn.Config(app, interface="asgi3", ws="none", log_config=None))
        async with anyio.create_task_group() as meanwhile:
            meanwhile.start_soon(listening.serve, [listener])
            await until(lambda: listening.started)
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
                yield Team(url, desk, server, backend, listening, http)
            listening.should_exit = True
