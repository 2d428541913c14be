from contextlib import AsyncExitStack
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals import acceptance, accepting, diffing
from mcp_setpoint.evals.acceptance import Door, Yes
from mcp_setpoint.evals.diffing import Shown
from mcp_setpoint.gate.notes import AcceptedView
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site
from mcp_setpoint.text import count


async def command(
    places: Places,
    suite: Annotated[str | None, typer.Argument(help="Default: every suite with changed evals.")] = None,
    no_patch: Annotated[bool, typer.Option("--no-patch", help="Decline what an agent has proposed.")] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Accept changes to locked evals and to the tests that they wrap, and apply a patch that an agent proposed."""
    with Site(places.home, places.workspace) as site:
        shown = diffing.to_show(site, suite, with_patches=not no_patch)
        waiting = accepting.pending(site, suite) if no_patch else shown.pending
        declined = [proposal for proposal, _ in waiting.lapsed]
        for _, why in waiting.lapsed:
            say(f"note: a proposed patch is dropped. {why} The agent can propose another.", err=True)
        if no_patch:
            declined += waiting.proposals
        if shown.diffs:
            say(_diffs(shown), err=True)
            if shown.pending.fault:
                raise shown.pending.fault
            say("To accept all of this, confirm below.", err=True)
            owner = await ask_user(site, "Accept these changes?", from_stdin)
            await _accept(places, shown, Yes(Door.COMMAND, owner.actor) if owner else Yes(Door.COMMAND))
        accepting.drop(site, declined)
        if shown.pending.patched and accepting.pending(site, suite).items:
            say("note: the patched evals rest on files that you were not shown. Run this again for those.", err=True)
    show(AcceptedView([change.path for change in shown.pending.changes], len(declined)), as_json)


def _diffs(shown: Shown) -> str:
    lines = [f"The agent says: {reason}" for reason in shown.reasons]
    lines += [diff.text() for diff in shown.diffs]
    lines.append(f"{shown.counts}.")
    if shown.incomplete:
        lines.append(f"{count(shown.incomplete, 'change')} could not be shown in full.")
    if shown.warning:
        lines.append(shown.warning)
    return "\n".join(lines)


async def _accept(places: Places, shown: Shown, yes: Yes) -> None:
    async with AsyncExitStack() as stack:
        unrecorded = await acceptance.accept(
            lambda: stack.enter_async_context(open_ledger(places.home)), places.home, shown, yes
        )
    if unrecorded:
        say(f"note: this home has no owner, and the acceptance has no audit entry. {unrecorded}", err=True)
