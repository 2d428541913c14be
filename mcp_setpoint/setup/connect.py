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
from mcp_setpoint.clients.disk import FileChange, Original, SavedFile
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
    to_keep: bytes | None = None  # as that original. None forgets it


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

    steps = []
    earlier_urls = set()
    for file in client.files:
        saved = disk.read(workspace, file)
        with disk.explaining_faults(saved):
            if launch:
                steps.append(_adding(home, file, saved, launch))
            else:
                steps.append(_removing(home, file, saved))
            earlier_urls |= {each.url for each in file.launches(saved.text)}
    changes = [step.change for step in steps]
    if dry_run:
        return changes

    require_user(home, "connect")
    connection = f"{client.name} in {workspace}"
    if joining and url:
        home.make_folder()
        _join_team(Team(home, url), workspace, connection, joining)
    if not remove:
        set_up_home(home)
    _write(workspace, steps)
    for earlier_url in earlier_urls - {url, ""}:
        Team(home, earlier_url).leave(connection)
    return changes


def clients_found(workspace: Path) -> list[Client]:
    """Those that are installed, or that this project has been used with."""

    def is_used(client: Client) -> bool:
        folder = f".{client.name}"
        return any((base / folder).is_dir() for base in (workspace, Path.home()))

    return [client for client in CLIENTS if any(map(shutil.which, client.programs)) or is_used(client)]


def _adding(home: Home, file: ClientFile, saved: SavedFile, launch: Launch) -> _Step:
    text = file.connected(saved.text, launch)
    change = FileChange(saved, saved.encode(text))
    if file.launches(saved.text):
        return _Step(change)
    return _Step(change, _original(home, file, change.result), to_keep=saved.content)


def _removing(home: Home, file: ClientFile, saved: SavedFile) -> _Step:
    if not file.launches(saved.text):
        return _Step(FileChange(saved, saved.content))
    original = _original(home, file, saved)
    return _Step(FileChange(saved, original.content()), original)


def _original(home: Home, file: ClientFile, connected: SavedFile) -> Original:
    rest = file.disconnected(connected.text)
    return Original(home, connected.path, connected.encode(rest) if rest.strip() else None)


def _write(workspace: Path, steps: list[_Step]) -> None:
    """An original is copied before its file changes, and forgotten only afterwards."""
    for step in steps:
        if step.original and step.to_keep is not None:
            step.original.keep(step.to_keep)
    disk.write(workspace, [step.change for step in steps if step.change.after != step.change.before.content])
    for step in steps:
        if step.original and step.to_keep is None:
            step.original.keep(None)


def _join_team(team: Team, workspace: Path, connection: str, joining: Joining) -> None:
    def join_with(token: str) -> None:
        anyio.run(TeamClient(team, workspace, token).refresh)
        team.join(token, connection)

    if joining.token:
        return join_with(joining.token)
    problem = f"The team server at {team.url} needs a token."
    if kept := team.token():
        try:
            return join_with(kept)
        except RefusedTokenError as refusal:
            problem = refusal.problem
    if typed := joining.ask_token():
        return join_with(typed)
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
            return self._preview()
        lines = []
        for file in self.files:
            lines.append(f"{file.path}: {file.change}")
            lines += file.difference
        lines += ["", self._outcome()]
        lines += [f"- {step}" for step in self.next]
        return "\n".join(lines)

    def _preview(self) -> str:
        shown = [f"{file.path} would be {file.change}:\n{file.content or ''}".rstrip(":\n") for file in self.files]
        return "\n\n".join([*shown, "Nothing was written."])

    def _outcome(self) -> str:
        unchanged = all(file.change == "unchanged" for file in self.files)
        if self.removed:
            verb = "was not" if unchanged else "is no longer"
            return f"{self.client} {verb} connected in {self.workspace}."
        verb = "was already" if unchanged else "is"
        where = f"{self.workspace}, with the team server at {self.url}" if self.url else self.workspace
        return f"{self.client} {verb} connected in {where}. Left for you to do:"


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
    results = [change.result for change in changes]
    steps = [] if removed else [*client.unloadable(results), *client.steps, *_AFTERWARDS]
    launches = client.files[0].launches(results[0].text)  # the first file is the one that names the server
    url = next((launch.url for launch in launches), None)
    return ConnectionView(client.name, workspace, removed, written, files, steps, url or None)


def _file_view(change: FileChange, written: bool) -> FileView:
    before, after = change.before, change.result
    kind = _kind_of_change(before, after)
    difference = [] if kind == "deleted" else _difference(before.text, after.text)
    return FileView(before.name, kind, difference, content=None if written else after.text)


def _kind_of_change(before: SavedFile, after: SavedFile) -> str:
    if before == after:
        return "unchanged"
    if before.content is None:
        return "created"
    if after.content is None:
        return "deleted"
    return "changed"


def _difference(before: str, after: str) -> list[str]:
    diff = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    return [f"  {line}" for line in diff[2:] if not line.startswith("@@")]  # the first two lines would name the files
