"""Check the policy files, edit them, put them in force, or try a sensor."""

import sys
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.cli.terminal import confirm, open_in_editor
from mcp_setpoint.home.draft import FILES, gaps_in, policy_file
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.owner.passphrase import require_owner
from mcp_setpoint.owner.policy import Proposal, apply_policy, check_draft, propose, require_current
from mcp_setpoint.owner.views import PolicyAppliedView, PolicyCheckView
from mcp_setpoint.places import Places
from mcp_setpoint.setup.secret_checks import check_secrets


def check(places: Places, as_json: AsJson = False) -> None:
    """Validate the policy files as they are now."""
    _show_check(places.home, check_draft(places.home), as_json)


async def apply(
    places: Places,
    force: Annotated[bool, typer.Option("--force", help="Although this home lacks the policy in force.")] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Validate the policy and toolbelt files, show the difference, and put them in force."""
    async with open_ledger(places.home) as ledger:
        await require_owner(ledger)
        await _apply(ledger, places.home, await propose(ledger, places.home), from_stdin, as_json, force=force)


async def edit(
    places: Places,
    file: Annotated[str, typer.Argument(metavar="[FILE]", help=f"One of {', '.join(FILES)}.")] = "actions",
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Open a policy file in $VISUAL or $EDITOR, then validate, show the difference and apply."""
    path = places.home.policies / policy_file(file)
    async with open_ledger(places.home) as ledger:
        await require_owner(ledger)
        require_current(await propose(ledger, places.home))
        while True:
            open_in_editor(path, share_stdin=not from_stdin)
            proposal = await propose(ledger, places.home)
            if not proposal.draft.problems or from_stdin or not _edit_again(proposal):
                break
        if proposal.draft.problems:
            say(f"Your edit is kept in {path}. Nothing acts unattended until it is mended and applied.", err=True)
        elif not proposal.changed:
            say("Nothing changed. If your editor is still open, give it its flag to wait, as in `code -w`.", err=True)
            return _show_check(places.home, proposal, as_json)
        return await _apply(ledger, places.home, proposal, from_stdin, as_json)


async def read(
    places: Places,
    sensor: Annotated[str, typer.Argument(metavar="SENSOR", help="A sensor of the applied policy.")],
    arguments: Annotated[str, typer.Option(metavar="JSON", help="A prediction's arguments, as one object.")] = "{}",
    as_json: AsJson = False,
) -> None:
    """Take one reading, as the server takes it. Exit 1 if the sensor gives none."""
    from mcp_setpoint.autonomy.trial_reading import (
        reading_view,
        take_reading,  # the other subcommands need no HTTP client
    )

    async with open_ledger(places.home) as ledger:
        view = reading_view(await take_reading(ledger, places.home, sensor, arguments))
    if view.unapplied:
        say(f"note: This reading is by the policy as it was applied. {view.unapplied}", err=True)
    show(view, as_json, good=view.fault is None)


def _edit_again(proposal: Proposal) -> bool:
    if not sys.stdin.isatty():
        return False
    say("\n".join(proposal.draft.problems), err=True)
    return confirm("Edit it again?", default=True)


async def _apply(
    ledger: Ledger, home: Home, proposal: Proposal, from_stdin: bool, as_json: bool, *, force: bool = False
) -> None:
    if proposal.draft.problems:
        return _show_check(home, proposal, as_json)
    for line in proposal.difference:
        say(line, err=as_json)
    for appraisal in proposal.appraisals:
        say(f"note: This promotes. {appraisal}", err=as_json)
    _warn_of_secrets(home, proposal)
    if not force:
        require_current(proposal)  # before the passphrase is asked for
    digest = await apply_policy(ledger, home, await ask_owner(ledger, from_stdin), proposal, force=force)
    _say_gaps(proposal, as_json)
    return show(PolicyAppliedView(digest, proposal.changed, proposal.difference), as_json)


def _show_check(home: Home, proposal: Proposal, as_json: bool) -> None:
    problems = proposal.draft.problems
    if not problems:
        _say_gaps(proposal, as_json)
        _warn_of_secrets(home, proposal)
    show(PolicyCheckView(not problems, problems, proposal.changed, proposal.same_meaning), as_json, good=not problems)


def _say_gaps(proposal: Proposal, as_json: bool) -> None:
    for gap in gaps_in(proposal.draft.resolved):
        say(gap, err=as_json)


def _warn_of_secrets(home: Home, proposal: Proposal) -> None:
    """secrets.env is no part of the policy, so its faults do not make that invalid."""
    for finding in check_secrets(home, proposal.draft.resolved, proposal.draft.files):
        say(f"{'warning' if finding.state == 'problem' else 'note'}: {finding.detail} {finding.remedy}", err=True)


SUBCOMMANDS = {"check": check, "apply": apply, "edit": edit, "read": read}
