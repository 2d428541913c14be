from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals import accepting
from mcp_setpoint.gate.notes import AcceptedView
from mcp_setpoint.places import Places
from mcp_setpoint.rules.evals.lock import Change
from mcp_setpoint.site import Site
from mcp_setpoint.text import inert, one_line


async def command(
    places: Places,
    suite: Annotated[str | None, typer.Argument(help="Default: every suite with changed evals.")] = None,
    no_patch: Annotated[bool, typer.Option("--no-patch", help="Decline what an agent has proposed.")] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Accept changes to locked evals and to the tests that they wrap, and apply a patch that an agent proposed."""
    with Site(places.home, places.workspace) as site:
        waiting = accepting.pending(site, suite)
        declined = [proposal for proposal, _ in waiting.lapsed]
        for _, why in waiting.lapsed:
            say(f"note: a proposed patch is dropped. {why} The agent can propose another.", err=True)
        if no_patch:
            declined += waiting.proposals
            waiting = accepting.pending(site, suite, with_patches=False)
        if waiting.changes:
            reasons = [f"The agent says: {one_line(proposal.reason, 1000)}" for proposal in waiting.proposals]
            say("\n".join([*reasons, *map(_shown, waiting.changes), "To accept all of this, confirm below."]), err=True)
            await ask_user(site, "Accept these changes?", from_stdin)
            accepting.accept(site, waiting)
        accepting.drop(site, declined)
    show(AcceptedView([change.path for change in waiting.changes], len(declined)), as_json)


def _shown(change: Change) -> str:
    lines = [f"{change.what:<8} {one_line(change.path)}"]
    lines += [f"    {inert(line)}" for line in change.detail.split("\n") if change.detail]
    return "\n".join(lines)
