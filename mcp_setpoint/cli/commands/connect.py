import getpass
import os
import sys
from typing import Annotated

import anyio
import typer

from mcp_setpoint.cli.commands.init import init_home
from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin
from mcp_setpoint.cli.terminal import confirm, interruptible
from mcp_setpoint.clients.catalog import CLIENTS, Client, client_named
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.journal.repositories import Consent
from mcp_setpoint.places import Places
from mcp_setpoint.setup.connect import Init, Joining, OfferView, Request, change_files, clients_found, connect
from mcp_setpoint.setup.homes import needs_init, require_user

_NAMES = ", ".join(client.name for client in CLIENTS)
_TESTS = "Verify each turn with this command. Repeat it for several."
_FIND_TESTS = "Verify each turn with the policy's command, or the one that is found. The default at first."
_NO_TESTS = "Run no tests at the end of a turn."
_NO_WORKTREES = "Leave the repository's other checkouts as they are."


def command(
    places: Places,
    client: Annotated[str | None, typer.Argument(help=f"One of {_NAMES}. Default: offer those found.")] = None,
    tests: Annotated[list[str] | None, typer.Option("--tests", metavar="CMD", help=_TESTS)] = None,
    find_tests: Annotated[bool, typer.Option("--find-tests", help=_FIND_TESTS)] = False,
    no_tests: Annotated[bool, typer.Option("--no-tests", help=_NO_TESTS)] = False,
    no_worktrees: Annotated[bool, typer.Option("--no-worktrees", help=_NO_WORKTREES)] = False,
    passphrase_stdin: FromStdin = False,
    dry_run: Annotated[bool, typer.Option("--print", help="Print the files as they would be; write nothing.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take out what connect put in.")] = False,
    url: Annotated[str | None, typer.Option(help="A team server, for the autonomy and fleet loops.")] = None,
    token_stdin: Annotated[bool, typer.Option("--token-stdin", help="Read its token from standard input.")] = False,
    as_json: AsJson = False,
) -> None:
    """Register the server and the hooks in a coding client's files, and have this project's tests verify each turn."""
    if token_stdin and url is None:
        raise SetpointError("--token-stdin is for a team server.", "Add --url, or leave it out.")
    if token_stdin and passphrase_stdin:
        raise SetpointError("Only one secret can be read from standard input.", "Give the token in MCP_SETPOINT_TOKEN.")
    consent = _chosen_tests(tests or [], find_tests, no_tests)
    if remove and (consent or passphrase_stdin):
        raise SetpointError("--remove takes no choice of tests, and no passphrase.", "Leave those flags out.")
    if client is not None:
        chosen = [client_named(client)]
    elif remove:
        raise SetpointError("No client was named.", f"Name one: {_NAMES}.")
    else:
        found = clients_found(places.workspace)
        if not found:
            raise SetpointError("No client was named, and none was found.", f"Name one: {_NAMES}.")
        if as_json or not sys.stdin.isatty():
            show(OfferView([each.name for each in found]), as_json)
            return
        chosen = [each for each in found if confirm(f"Connect {each.title}?", default=True)]
    token = None if dry_run or remove else _given_token(token_stdin)
    joining = None if url is None else Joining(url, token, _ask_token)
    request = Request(joining, consent, worktrees=not no_worktrees, remove=remove, dry_run=dry_run)
    init = _init_if_needed(places, chosen, request, passphrase_stdin)
    for each in chosen:
        show(connect(places, each, request, init), as_json)
        if init == "done":
            init = "not_needed"


def _chosen_tests(commands: list[str], find: bool, none: bool) -> Consent | None:
    if bool(commands) + find + none > 1:
        raise SetpointError("--tests, --find-tests and --no-tests exclude each other.", "Give one of them.")
    lines = tuple(command.strip() for command in commands)
    if not all(lines):
        raise SetpointError("--tests was given no command.", 'Give one, as in --tests "pytest -q", or use --no-tests.')
    if lines or find or none:
        return Consent(verifies_turns=not none, commands=lines)
    return None


def _init_if_needed(places: Places, chosen: list[Client], request: Request, from_stdin: bool) -> Init:
    """A team's member needs no owner of their own."""
    home = places.home
    if request.remove or not chosen or (request.joining and not from_stdin):
        return "not_needed"
    if not needs_init(home):
        if from_stdin:
            say("note: the home has an owner, so no passphrase was read. `mcp-setpoint init` checks one.", err=True)
        return "not_needed"
    if request.dry_run or not (from_stdin or sys.stdin.isatty()):
        return "left"
    for client in chosen:  # whatever would refuse does so before the user is asked, and before the home is made
        change_files(places, client, request._replace(dry_run=True))
    require_user(home, "connect")
    anyio.run(init_home, home, None, from_stdin)
    return "done"


def _given_token(from_stdin: bool) -> str | None:
    if not from_stdin:
        return os.environ.get("MCP_SETPOINT_TOKEN", "").strip() or None
    if token := sys.stdin.readline().removeprefix("\ufeff").strip():
        return token
    raise SetpointError("Standard input holds no token.", "Give it on the first line.")


def _ask_token() -> str | None:
    if not sys.stdin.isatty():
        return None
    try:
        with interruptible():
            return getpass.getpass("Your token for the team server: ").strip()
    except (EOFError, KeyboardInterrupt):
        raise typer.Abort from None
