import sys
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.cli.terminal import confirm
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.locking import accept, amendments
from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.gate.notes import AcceptedView
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.passphrase import has_owner
from mcp_setpoint.places import Places
from mcp_setpoint.rules.evals.lock import Change
from mcp_setpoint.site import Site
from mcp_setpoint.text import inert, one_line


async def command(
    places: Places,
    suite: Annotated[str | None, typer.Argument(help="Default: every suite with changed evals.")] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Accept changes to locked evals, and to the tests that they wrap."""
    with Site(places.home, places.workspace) as site:
        proposed = amendments(site, suite)
        changes = [change for amendment in proposed for change in amendment.changes]
        if changes:
            say("\n".join(map(_shown, changes)), err=True)
            await _confirm(site, from_stdin)
            accept(site, proposed)
    show(AcceptedView([change.path for change in changes]), as_json)


def _shown(change: Change) -> str:
    lines = [f"{change.what:<8} {one_line(change.path)}"]
    lines += [f"    {inert(line)}" for line in change.detail.splitlines()]
    return "\n".join(lines)


async def _confirm(site: Site, from_stdin: bool) -> None:
    async with open_ledger(site.home) as ledger:
        if await has_owner(ledger):
            await ask_owner(ledger, from_stdin)
            return
    if agents_conversation(site.home):
        raise SetpointError(
            "Only the user can accept, and this is an agent's command.", "Ask them to run it in their own terminal."
        )
    if not site.has_hooks() and not sys.stdin.isatty():
        raise SetpointError("Accepting takes your yes, and there is no terminal to ask on.", "Run it in a terminal.")
    if not confirm("Accept these changes?"):
        raise typer.Abort
