"""Check the policy files, edit them, put them in force, or try a sensor."""

import sys
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.cli.terminal import confirm, open_in_editor
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.policy_files import FILES, gaps_in, policy_file
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.owner.passphrase import require_owner
from mcp_setpoint.owner.policy import (
    Comparison,
    PolicyAppliedView,
    PolicyCheckView,
    apply_policy,
    compare_with_ledger,
    compare_with_snapshot,
    require_current,
)
from mcp_setpoint.places import Places
from mcp_setpoint.setup.secret_checks import check_secrets


def check(places: Places, as_json: AsJson = False) -> None:
    """Validate the policy files as they are now."""
    _show_check(places.home, compare_with_snapshot(places.home), as_json)


async def apply(
    places: Places,
    force: Annotated[bool, typer.Option("--force", help="Although this home lacks the policy in force.")] = False,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Validate the policy and toolbelt files, show the difference, and put them in force."""
    async with open_ledger(places.home) as ledger:
        await require_owner(ledger)
        comparison = await compare_with_ledger(ledger, places.home)
        await _apply(ledger, places.home, comparison, from_stdin, as_json, force=force)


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
        require_current(await compare_with_ledger(ledger, places.home))
        while True:
            open_in_editor(path, share_stdin=not from_stdin)
            comparison = await compare_with_ledger(ledger, places.home)
            if not comparison.checked.problems or from_stdin or not _edit_again(comparison):
                break
        if comparison.checked.problems:
            say(f"Your edit is kept in {path}. Nothing acts unattended until it is mended and applied.", err=True)
        elif not comparison.changed:
            say("Nothing changed. If your editor is still open, give it its flag to wait, as in `code -w`.", err=True)
            return _show_check(places.home, comparison, as_json)
        return await _apply(ledger, places.home, comparison, from_stdin, as_json)


async def read(
    places: Places,
    sensor: Annotated[str, typer.Argument(metavar="SENSOR", help="A sensor of the applied policy.")],
    arguments: Annotated[str, typer.Option(metavar="JSON", help="A prediction's arguments, as one object.")] = "{}",
    as_json: AsJson = False,
) -> None:
    """Take one reading, as the server takes it. Exit 1 if the sensor gives none."""
    # The other subcommands need no HTTP client.
    from mcp_setpoint.autonomy.trial_reading import reading_view, take_reading

    async with open_ledger(places.home) as ledger:
        view = reading_view(await take_reading(ledger, places.home, sensor, arguments))
    if view.unapplied:
        say(f"note: This reading is by the policy as it was applied. {view.unapplied}", err=True)
    show(view, as_json, good=view.fault is None)


def _edit_again(comparison: Comparison) -> bool:
    if not sys.stdin.isatty():
        return False
    say("\n".join(comparison.checked.problems), err=True)
    return confirm("Edit it again?", default=True)


async def _apply(
    ledger: Ledger, home: Home, comparison: Comparison, from_stdin: bool, as_json: bool, *, force: bool = False
) -> None:
    if comparison.checked.problems:
        return _show_check(home, comparison, as_json)
    for line in comparison.difference:
        say(line, err=as_json)
    for appraisal in comparison.appraisals:
        say(f"note: This promotes. {appraisal}", err=as_json)
    _warn_of_secrets(home, comparison)
    if not force:
        require_current(comparison)  # before the passphrase is asked for
    owner = await ask_owner(ledger, from_stdin)
    digest = await apply_policy(ledger, home, owner, comparison, force=force)
    _say_gaps(comparison, as_json)
    return show(PolicyAppliedView(digest, comparison.changed, comparison.difference), as_json)


def _show_check(home: Home, comparison: Comparison, as_json: bool) -> None:
    problems = comparison.checked.problems
    valid = not problems
    if valid:
        _say_gaps(comparison, as_json)
        _warn_of_secrets(home, comparison)
    show(PolicyCheckView(valid, problems, comparison.changed, comparison.same_meaning), as_json, good=valid)


def _say_gaps(comparison: Comparison, as_json: bool) -> None:
    for gap in gaps_in(comparison.checked.resolved):
        say(gap, err=as_json)


def _warn_of_secrets(home: Home, comparison: Comparison) -> None:
    """secrets.env is no part of the policy, so its faults do not make that invalid."""
    for finding in check_secrets(home, comparison.checked.resolved, comparison.checked.files):
        label = "warning" if finding.state == "problem" else "note"
        say(f"{label}: {finding.detail} {finding.remedy}", err=True)


SUBCOMMANDS = {"check": check, "apply": apply, "edit": edit, "read": read}
