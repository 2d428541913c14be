"""All that `serve --http` offers on its one port: the agents' routes, /health, and the console."""

from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_setpoint.console.app import build_console
from mcp_setpoint.server.address import Address
from mcp_setpoint.server.admission import Admission, Authenticator
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.capacity import REQUESTS_IN_ALL, Capacity
from mcp_setpoint.server.hook_routes import hook_routes
from mcp_setpoint.server.monitoring import Health, Metrics
from mcp_setpoint.server.tools import StrictServer

_FOR_AGENTS = ("mcp", "hooks", "metrics")


def console_with_health(backend: Backend, address: Address) -> ASGIApp:
    """All that `console` offers."""
    console = build_console(backend.places.home, backend.ledger, address.site())
    return Router([Route("/health", Health(backend, Capacity()))], redirect_slashes=False, default=console)


async def build_service(
    server: StrictServer, backend: Backend, address: Address, *, auth: bool, rate_limit: int
) -> ASGIApp:
    """The agents' routes and the console share only the port, so neither's credentials mean anything to the other."""
    metrics = Metrics(backend, {tool.name for tool in await server.list_tools()})
    server.measure = metrics.measure
    # The SDK's caps on sessions and subscriptions are for all tokens together. Admission has them for each.
    server.allow_subscriptions(REQUESTS_IN_ALL)
    # The SDK would check Host and Origin for /mcp alone. Admission does it for every route.
    routes = server.streamable_http_app(
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False), max_sessions=None
    )
    routes.router.routes += [Route("/metrics", metrics.page), *hook_routes(backend)]
    authenticator = Authenticator(backend.ledger) if auth else None
    site = address.site()
    capacity = Capacity()
    admitted = Admission(routes, site, authenticator, rate_limit, capacity, metrics.count_refusal)
    health = Health(backend, capacity)
    console = build_console(backend.places.home, backend.ledger, site)

    async def service(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await routes(scope, receive, send)
            return
        first_part, _, _ = scope["path"][1:].partition("/")
        if first_part == "health":
            await health(scope, receive, send)
        elif first_part in _FOR_AGENTS:
            # Starlette would redirect, and behind a proxy it does not know the scheme.
            await admitted({**scope, "path": scope["path"].rstrip("/")}, receive, send)
        else:
            await console(scope, receive, send)

    return service
