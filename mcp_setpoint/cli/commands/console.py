from typing import Annotated

import typer

from mcp_setpoint.places import Places


async def command(
    places: Places, port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8766
) -> None:
    """Serve the owner's web console on this machine. `serve --http` has it too."""
    from mcp_setpoint.server.address import Address
    from mcp_setpoint.server.transports import serve_console

    await serve_console(places, Address("127.0.0.1", port))
