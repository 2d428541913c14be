"""`connect`: registering the server and the hooks in a client's own files, and taking them out again.

A team server's token is kept only once that server has accepted it.
"""

import difflib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import anyio

from mcp_setpoint.clients import disk
from mcp_setpoint.clients.catalog import CLIENTS, Client
from mcp_setpoint.clients.disk import FileChange, Original, Saved
from mcp_setpoint.clients.formats import ClientFile
from mcp_setpoint.clients.launch import Launch, this_launch
from mcp_setpoint.clients.team_address import team_url
from mcp_setpoint.clients.team_client import RefusedTokenError, TeamClient
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.team import Team
from mcp_setpoint.places import Places
from mcp_setpoint.setup.homes import require_user, set_up_home

_AFTERWARDS = (
    "These files now name paths on this machine: keep the changes out of your commits.",
    "Check it all with `mcp-setpoint doctor`.",
)


class _Step(NamedTuple):
    change: FileChange
    original: Original | None = None
    to_keep: bytes | None = None


class Joining(NamedTuple):
    """A team server to use, and where its token comes from."""

    url: str
    token: str | None
    ask_token: Callable[[], str | None]  # if none is given, and none is kept that still works


def connect(
    places: Places, client: Client, joining: Joining | None = None, *, remove: bool = False, dry_run: bool = False
) -> list[FileChange]:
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
    change = FileChange(saved, saved.encode(text))
    if file.launches(saved.text):
        return _Step(change)
    return _Step(change, _original(home, file, saved._replace(content=change.after)), saved.content)


def _removing(home: Home, file: ClientFile, saved: Saved) -> _Step:
    if not file.launches(saved.text):
        return _Step(FileChange(saved, saved.content))
    original = _original(home, file, saved)
    return _Step(FileChange(saved, original.content()), original)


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


def join_team(team: Team, workspace: Path, connection: str, given: str | None, ask: Callable[[], str | None]) -> None:
    def join_with(token: str) -> None:
        anyio.run(TeamClient(team, workspace, token).refresh)
        team.join(token, connection)

    problem = f"The team server at {team.url} needs a token."
    if not given and (kept := team.token()):
        try:
            return join_with(kept)
        except RefusedTokenError as refusal:
            problem = refusal.problem
    if token := given or ask():
        return join_with(token)
    raise SetpointError(
        problem,
        "Its owner makes one with `mcp-setpoint token add NAME`. "
        "Give it on a terminal, with --token-stdin, or in MCP_SETPOINT_TOKEN.",
    )


@dataclass(frozen=True)
class FileView:
    path: str
    change: str  # created, changed, deleted or unchanged
    difference: list[str]
    content: str | None  # only when printing


@dataclass(frozen=True)
class ConnectionView:
    client: str
    workspace: str
    removed: bool
    written: bool
    files: list[FileView]
    next: list[str]
    url: str | None  # of the team server

    def text(self) -> str:
        if not self.written:
            shown = [f"{file.path} would be {file.change}:\n{file.content or ''}".rstrip(":\n") for file in self.files]
            return "\n\n".join([*shown, "Nothing was written."])
        lines = [line for file in self.files for line in (f"{file.path}: {file.change}", *file.difference)]
        return "\n".join([*lines, "", self._outcome(), *(f"- {step}" for step in self.next)])

    def _outcome(self) -> str:
        same = all(file.change == "unchanged" for file in self.files)
        if self.removed:
            return f"{self.client} {'was not' if same else 'is no longer'} connected in {self.workspace}."
        where = f"{self.workspace}, with the team server at {self.url}" if self.url else self.workspace
        return f"{self.client} {'was already' if same else 'is'} connected in {where}. Left for you to do:"


@dataclass(frozen=True)
class OfferView:
    found: list[str]

    def text(self) -> str:
        commands = [f"  mcp-setpoint connect {name}" for name in self.found]
        return "\n".join(["Nothing was changed. Name one of the clients found here:", *commands])


def connection_view(
    client: Client, workspace: str, changes: list[FileChange], *, removed: bool, written: bool
) -> ConnectionView:
    files = [_file_view(change, written) for change in changes]
    contents = [change.before._replace(content=change.after) for change in changes]
    steps = [] if removed else [*client.unloadable(contents), *client.steps, *_AFTERWARDS]
    url = next((launch.url for launch in client.files[0].launches(contents[0].text)), None)
    return ConnectionView(client.name, workspace, removed, written, files, steps, url or None)


def _file_view(change: FileChange, written: bool) -> FileView:
    before, after = change.before, change.before._replace(content=change.after)
    kind = "created" if before.content is None else "deleted" if after.content is None else "changed"
    lines = difflib.unified_diff(before.text.splitlines(), after.text.splitlines(), n=0, lineterm="")
    difference = [f"  {line}" for line in list(lines)[2:] if kind != "deleted" and not line.startswith("@@")]
    return FileView(before.name, "unchanged" if before == after else kind, difference, None if written else after.text)
