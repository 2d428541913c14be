import getpass
import os
import sys
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.cli.terminal import confirm, interruptible
from mcp_setpoint.clients.catalog import CLIENTS, client_named
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.places import Places
from mcp_setpoint.setup.connect import Joining, OfferView, clients_found, connect, connection_view

_NAMES = ", ".join(client.name for client in CLIENTS)


def command(
    places: Places,
    client: Annotated[str | None, typer.Argument(help=f"One of {_NAMES}. Default: offer those found.")] = None,
    dry_run: Annotated[bool, typer.Option("--print", help="Print the files as they would be; write nothing.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take out what connect put in.")] = False,
    url: Annotated[str | None, typer.Option(help="A team server, for the autonomy and fleet loops.")] = None,
    token_stdin: Annotated[bool, typer.Option("--token-stdin", help="Read its token from standard input.")] = False,
    as_json: AsJson = False,
) -> None:
    """Register the server and the hooks in a coding client's files for this project."""
    if token_stdin and url is None:
        raise SetpointError("--token-stdin is for a team server.", "Add --url, or leave it out.")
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
    for each in chosen:
        changes = connect(places, each, joining, remove=remove, dry_run=dry_run)
        show(connection_view(each, str(places.workspace), changes, removed=remove, written=not dry_run), as_json)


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
