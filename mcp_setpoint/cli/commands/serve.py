import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.places import Places

LOOPS = ("code", "autonomy", "fleet")
RATE_LIMIT = 6_000


async def command(
    places: Places,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP at /mcp instead of stdio.")] = False,
    host: Annotated[str, typer.Option(help="The address to bind.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8765,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no token. Loopback only.")] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients reach this server by. Repeatable.")
    ] = None,
    rate_limit: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="Requests a minute for each token, on this replica.")
    ] = RATE_LIMIT,
    loops: Annotated[str, typer.Option(help="Which loops' tools to offer.")] = ",".join(LOOPS),
    url: Annotated[str | None, typer.Option(help="Pass the autonomy and fleet tools on to this team server.")] = None,
) -> None:
    """Run the MCP server."""
    with _loading():
        from mcp_setpoint.server.address import Address, public_name
        from mcp_setpoint.server.transports import serve_http, serve_stdio

    chosen = {name.strip().lower() for name in loops.split(",")}
    if unexpected := chosen.difference(LOOPS):
        raise unknown("loop", unexpected.pop(), LOOPS)
    if http and url:
        raise SetpointError("--url is for the stdio server that `connect --url` registers.", "Leave out --http.")
    if http:
        address = Address(host, port, tuple(map(public_name, allow_host or ())))
        await serve_http(places, chosen, address, auth=not no_auth, rate_limit=rate_limit)
    elif no_auth or allow_host or (host, port, rate_limit) != ("127.0.0.1", 8765, RATE_LIMIT):
        raise SetpointError(
            "--host, --port, --no-auth, --allow-host and --rate-limit are for HTTP.", "Add --http, or leave them out."
        )
    elif url is not None:
        from mcp_setpoint.clients.team_address import team_url
        from mcp_setpoint.server.team import serve_member

        await serve_member(places, chosen, team_url(url))
    else:
        await serve_stdio(places, chosen)


@contextmanager
def _loading() -> Iterator[None]:
    """Modules last as long as the process, and searching them for garbage is a twentieth of the start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
