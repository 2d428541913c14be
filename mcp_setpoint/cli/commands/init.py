from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner, choose_passphrase
from mcp_setpoint.ledger.database import read_url, remembered
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.loops.owner.init import initialise
from mcp_setpoint.loops.owner.joining import is_behind, join, require_no_other_ledger
from mcp_setpoint.loops.owner.passphrase import has_owner
from mcp_setpoint.loops.places import Places
from mcp_setpoint.loops.setup.homes import set_up_home
from mcp_setpoint.views.database import JoinedView
from mcp_setpoint.views.owner import InitView
from mcp_setpoint.views.view import View

_DATABASE = "Keep the ledger in this PostgreSQL database, or join the ledger that is there."


async def command(
    places: Places,
    url: Annotated[str | None, typer.Option("--database", metavar="URL", help=_DATABASE)] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Create the home from the starters, set the passphrase and apply the policy. Never overwrites."""
    home = places.home
    database = remembered(home) if url is None else read_url(url)
    if database:
        await require_no_other_ledger(home, database)
    home.make_folder()
    async with open_ledger(home, database=database) as ledger:
        if not await has_owner(ledger):
            kept = await initialise(ledger, home, choose_passphrase(from_stdin), database)
            view: View = InitView(str(home.root), True, kept)
        elif database and (url or await is_behind(ledger, home)):
            different = await join(ledger, home, await ask_owner(ledger, from_stdin), database)
            view = JoinedView(str(home.root), ledger.name, different)
        else:
            view = InitView(str(home.root), False, [])
    set_up_home(home)
    show(view, as_json)
