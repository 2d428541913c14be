from typing import Annotated

import typer

from mcp_setpoint.places import Places


async def command(
    _: Places, console: Annotated[bool, typer.Option("--console", help="Then open the console on its history.")] = False
) -> None:
    """Take a tour: a real MCP client drives the real server on the examples, in a temporary folder."""
    from mcp_setpoint.cli.demo import autonomy_tour, code_tour
    from mcp_setpoint.cli.demo.stage import open_stage

    async with open_stage() as stage:
        await code_tour.play(stage)
        await autonomy_tour.play(stage)
        stage.part("That was the tour", "It all ran in a temporary folder. The README shows how to connect a client.")
        if console:
            await stage.open_console()
