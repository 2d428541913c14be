"""Move the ledger to PostgreSQL."""

from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.database import read_url
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places
from mcp_setpoint.setup.database import MovedView, move_ledger, require_movable


async def move(
    places: Places,
    url: Annotated[str, typer.Option("--database", metavar="URL", help="An empty PostgreSQL database.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Copy the SQLite ledger to PostgreSQL, verify the copy, and switch the home to it."""
    home = places.home
    database = read_url(url)
    require_movable(home)
    async with open_ledger(home) as ledger:
        moved = await move_ledger(ledger, home, await ask_owner(ledger, from_stdin), database)
    show(MovedView(moved.to, moved.head, moved.rows), as_json)


SUBCOMMANDS = {"move": move}
