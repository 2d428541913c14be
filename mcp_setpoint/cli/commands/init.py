import sys
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner, choose_passphrase
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.database import Database, read_url, remembered
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.owner.init import InitView, initialise
from mcp_setpoint.owner.passphrase import PassphraseOrigin, confirm_owner, passphrase_origin
from mcp_setpoint.places import Places
from mcp_setpoint.setup.database import JoinedView, is_behind, join, require_no_other_ledger, require_no_owner
from mcp_setpoint.setup.homes import require_user, set_up_home

_DATABASE = "Keep the ledger in this PostgreSQL database, or join the ledger that is there."
_START_OVER = "For a passphrase that is lost or not yours: set the whole home aside, and start a new one."


async def command(
    places: Places,
    url: Annotated[str | None, typer.Option("--database", metavar="URL", help=_DATABASE)] = None,
    start_over: Annotated[bool, typer.Option("--start-over", help=_START_OVER)] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Create the home from the starters, set the passphrase and apply the policy. Never overwrites."""
    home = places.home
    given = None if url is None else read_url(url)
    view: InitView | JoinedView
    if start_over:
        view = await _start_over(home, given, from_stdin)
    else:
        view = await init_home(home, given, from_stdin)
    set_up_home(home)
    show(view, as_json)


async def init_home(home: Home, given: Database | None, from_stdin: bool) -> InitView | JoinedView:
    if given:  # knowing the passphrase of some database does not make one the owner of this home
        require_user(home, "init --database")
    database = given or remembered(home)
    home.make_folder()
    if database:
        await require_no_other_ledger(home, database)
    async with open_ledger(home, database=database) as ledger:
        origin = await passphrase_origin(ledger)
        if origin is None:
            require_user(home, "init")
            return await _create(ledger, home, choose_passphrase(from_stdin), database, from_stdin)
        if database and (given or await is_behind(ledger, home)):
            different = await join(ledger, home, await ask_owner(ledger, from_stdin), database)
            return JoinedView(str(home.root), ledger.name, different)
        return await _check_owner(ledger, home, origin, from_stdin)


async def _create(ledger: Ledger, home: Home, passphrase: str, database: Database | None, from_stdin: bool) -> InitView:
    kept = await initialise(ledger, home, passphrase, database, typed=not from_stdin)
    origin = PassphraseOrigin(ledger.clock(), typed=not from_stdin, confirmed=False, wrong_attempts=0)
    return InitView(str(home.root), True, kept, origin.sentence)


async def _check_owner(ledger: Ledger, home: Home, origin: PassphraseOrigin, from_stdin: bool) -> InitView:
    """Someone else may have got here first, so "already set up" is not enough."""
    view = InitView(str(home.root), False, [], origin.sentence)
    if not from_stdin and not sys.stdin.isatty():
        return view
    found = f"{home.root} already has an owner. {origin.sentence}"
    if not from_stdin:
        say(f"{found} Type it, to check that it is yours.", err=True)
    try:
        owner = await ask_owner(ledger, from_stdin)
    except SetpointError as error:
        raise SetpointError(f"{found} {error.problem}", error.remedy) from error
    if origin.is_doubtful and not from_stdin:
        await confirm_owner(ledger, owner)
    return replace(view, passphrase_checked=True)


async def _start_over(home: Home, database: Database | None, from_stdin: bool) -> InitView:
    """Nothing is moved until all that could refuse has been asked."""
    require_user(home, "init --start-over")
    passphrase = choose_passphrase(from_stdin)
    home.make_folder()
    if database:
        await require_no_owner(home, database)
    aside = home.clear_out(f"{datetime.now(UTC):%Y%m%d-%H%M%S}")
    async with open_ledger(home, database=database) as ledger:
        view = await _create(ledger, home, passphrase, database, from_stdin)
    if aside is None:
        return view
    return replace(view, set_aside=str(aside), left_database=Home(aside).has_database())
