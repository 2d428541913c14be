"""Registering the server and the hooks in a client's own files, and taking them out again."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.clients import disk
from mcp_setpoint.clients.catalog import CLIENTS, Client
from mcp_setpoint.clients.disk import Change, Saved
from mcp_setpoint.clients.formats import ClientFile
from mcp_setpoint.clients.launch import Launch, this_launch
from mcp_setpoint.clients.originals import Original
from mcp_setpoint.clients.team_address import team_url
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.team import Team
from mcp_setpoint.places import Places
from mcp_setpoint.setup.homes import require_user, set_up_home


class _Step(NamedTuple):
    change: Change
    original: Original | None = None
    to_keep: bytes | None = None


class Joining(NamedTuple):
    """A team server to use, and where its token comes from."""

    url: str
    token: str | None
    ask_token: Callable[[], str | None]  # if none is given, and none is kept that still works


def connect(
    places: Places, client: Client, joining: Joining | None = None, *, remove: bool = False, dry_run: bool = False
) -> list[Change]:
    """One change for each of the client's files, though it may change nothing."""
    home, workspace = places.home, places.workspace
    if Path.home().resolve().is_relative_to(workspace):
        raise SetpointError(f"{workspace} is not a project.", "Run this in your project's folder, or give --workspace.")
    url = team_url(joining.url) if joining and not remove else ""
    launch = None if remove else this_launch(home.root, url)
    steps, earlier = [], set()
    for file in client.files:
        with disk.understanding(saved := disk.read(workspace, file)):
            steps.append(_adding(home, file, saved, launch) if launch else _removing(home, file, saved))
            earlier |= {each.url for each in file.launches(saved.text)}
    if not dry_run:
        require_user(home, "connect")
        connection = f"{client.name} in {workspace}"
        if joining and url:
            from mcp_setpoint.setup.team_joining import join_team  # it brings in an HTTP client

            home.make_folder()
            join_team(Team(home, url), workspace, connection, joining.token, joining.ask_token)
        if not remove:
            set_up_home(home)
        _carry_out(workspace, steps)
        for left in earlier - {url, ""}:
            Team(home, left).leave(connection)
    return [step.change for step in steps]


def clients_found(workspace: Path) -> list[Client]:
    """Those that are installed, or that this project has been used with."""

    def is_used(client: Client) -> bool:
        folder = f".{client.name}"
        return any((base / folder).is_dir() for base in (workspace, Path.home()))

    return [client for client in CLIENTS if any(map(shutil.which, client.programs)) or is_used(client)]


def _adding(home: Home, file: ClientFile, saved: Saved, launch: Launch) -> _Step:
    text = file.connected(saved.text, launch)
    change = Change(saved, saved.encode(text))
    if file.launches(saved.text):
        return _Step(change)
    return _Step(change, _original(home, file, saved._replace(content=change.after)), saved.content)


def _removing(home: Home, file: ClientFile, saved: Saved) -> _Step:
    if not file.launches(saved.text):
        return _Step(Change(saved, saved.content))
    original = _original(home, file, saved)
    return _Step(Change(saved, original.content()), original)


def _original(home: Home, file: ClientFile, connected: Saved) -> Original:
    rest = file.disconnected(connected.text)
    return Original(home, connected.path, connected.encode(rest) if rest.strip() else None)


def _carry_out(workspace: Path, steps: list[_Step]) -> None:
    """An original is copied before its file changes, and forgotten only afterwards."""
    for step in steps:
        if step.original and step.to_keep is not None:
            step.original.keep(step.to_keep)
    disk.write(workspace, [step.change for step in steps if step.change.after != step.change.before.content])
    for step in steps:
        if step.original and step.to_keep is None:
            step.original.keep(None)
