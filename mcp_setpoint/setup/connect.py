"""`connect`: registering the server and the hooks in a client's own files, and taking them out again.

A team server's token is kept only once that server has accepted it.
"""

import difflib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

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
from mcp_setpoint.journal.repositories import Consent
from mcp_setpoint.places import Places
from mcp_setpoint.setup.checkouts import borrows_settings, launches_in, other_checkouts
from mcp_setpoint.setup.consent import (
    TestsView,
    describe_tests,
    forget_consent_if_unused,
    policy_or_defaults,
    settle_consent,
)
from mcp_setpoint.setup.excluding import update_excludes
from mcp_setpoint.setup.homes import require_user, set_up_home

_AFTERWARDS = (
    "These files now name paths on this machine. If `git status` shows one, keep the change out of your commits.",
    "Check it all with `mcp-setpoint doctor`.",
)
_TO_INIT = "Run `mcp-setpoint init` in a terminal, to choose the owner's passphrase. Until then the defaults govern."

# What became of `init`. It is `left` where there was no way to ask for the passphrase.
Init = Literal["done", "left", "not_needed"]


class _Step(NamedTuple):
    change: FileChange
    original: Original | None = None
    to_keep: bytes | None = None  # as that original. None forgets it


class Joining(NamedTuple):
    """A team server to use, and where its token comes from."""

    url: str
    token: str | None
    ask_token: Callable[[], str | None]  # if none is given, and none is kept that still works


class Request(NamedTuple):
    joining: Joining | None = None
    tests: Consent | None = None  # None keeps an earlier choice
    worktrees: bool = True  # whether the repository's other checkouts follow this one
    remove: bool = False
    dry_run: bool = False


def connect(places: Places, client: Client, request: Request, init: Init = "not_needed") -> "ConnectionView":
    home, workspace = places.home, places.workspace
    earlier, _ = launches_in(client, workspace)
    changes = change_files(places, client, request)
    worktrees = _follow_in_other_checkouts(places, client, request, earlier) if request.worktrees else []

    results = [change.result for change in changes]
    launches = client.files[0].launches(results[0].text)  # the first file is the one that names the server
    url = next((launch.url for launch in launches if launch.url), None)
    tests, steps, forgotten = None, [], False
    if request.remove:
        forgotten = not request.dry_run and forget_consent_if_unused(home, workspace)
    else:
        consent = settle_consent(home, workspace, request.tests, dry_run=request.dry_run)
        tests = describe_tests(home, workspace, consent, f"{client.name} --url {url}" if url else client.name)
        steps = [*client.unloadable(results), *client.steps, *_AFTERWARDS]
        if init == "left":
            steps.insert(0, _TO_INIT)
    return ConnectionView(
        client=client.name,
        workspace=str(workspace),
        removed=request.remove,
        written=not request.dry_run,
        files=[_file_view(change, written=not request.dry_run) for change in changes],
        next=steps,
        url=url,
        home=str(home.root),
        init=init,
        tests=tests,
        consent_forgotten=forgotten,
        worktrees=worktrees,
    )


def change_files(places: Places, client: Client, request: Request) -> list[FileChange]:
    """One change for each of the client's files, though it may change nothing."""
    home, workspace = places.home, places.workspace
    joining, remove = request.joining, request.remove
    if Path.home().resolve().is_relative_to(workspace):
        raise SetpointError(f"{workspace} is not a project.", "Run this in your project's folder, or give --workspace.")
    url = team_url(joining.url) if joining and not remove else ""
    launch = None if remove else this_launch(home.root, url)

    steps = []
    earlier_urls = set()
    for file in client.passing_on(policy_or_defaults(home, workspace).evals.env).files:
        saved = disk.read(workspace, file)
        with disk.explaining_faults(saved):
            if launch:
                steps.append(_adding(home, file, saved, launch))
            else:
                steps.append(_removing(home, file, saved))
            earlier_urls |= {each.url for each in file.launches(saved.text)}
    changes = [step.change for step in steps]
    if request.dry_run:
        return changes

    require_user(home, "connect")
    connection = f"{client.name} in {workspace}"
    if joining and url:
        home.make_folder()
        _join_team(Team(home, url), workspace, connection, joining)
    if not remove:
        set_up_home(home)
    _write(workspace, steps)
    results = zip(client.files, (change.result for change in changes), strict=True)
    update_excludes(workspace, {saved.name: not remove and _is_only_ours(file, saved) for file, saved in results})
    for earlier_url in earlier_urls - {url, ""}:
        Team(home, earlier_url).leave(connection)
    return changes


def _follow_in_other_checkouts(
    places: Places, client: Client, request: Request, earlier: list[Launch]
) -> list["WorktreeView"]:
    """One that cannot follow is reported, and does not stop the rest. `earlier` is what this checkout started."""
    home = places.home
    url = team_url(request.joining.url) if request.joining and not request.remove else ""
    ours = {(str(home.root), url), *((launch.home, launch.url) for launch in earlier)}
    views = []
    for checkout in other_checkouts(places.workspace):
        launches, _ = launches_in(client, checkout)
        if not launches and (request.remove or borrows_settings(client, checkout)):
            continue
        try:
            if any(launch.home and (launch.home, launch.url) not in ours for launch in launches):
                raise SetpointError("It uses another home or team server.", "To change that, run the command there.")
            changes = change_files(Places(home.as_given, checkout), client, request)
        except (SetpointError, OSError) as error:
            views.append(WorktreeView(str(checkout), "skipped", str(error)))
            continue
        is_changed = any(change.after != change.before.content for change in changes)
        views.append(WorktreeView(str(checkout), "changed" if is_changed else "unchanged"))
    return views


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


def _is_only_ours(file: ClientFile, connected: SavedFile) -> bool:
    return not file.disconnected(connected.text).strip()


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
class WorktreeView:
    path: str
    change: str  # changed, unchanged or skipped
    reason: str | None = None  # why it was skipped, and the remedy


@dataclass(frozen=True)
class ConnectionView:
    client: str
    workspace: str
    removed: bool
    written: bool
    files: list[FileView]
    next: list[str]
    url: str | None  # of the team server
    home: str
    init: Init
    tests: TestsView | None  # None on removal
    consent_forgotten: bool
    worktrees: list[WorktreeView]  # the repository's other checkouts

    def text(self) -> str:
        if not self.written:
            return self._preview()
        lines = []
        for file in self.files:
            lines.append(f"{file.path}: {file.change}")
            lines += file.difference
        lines += [*self._other_checkouts(""), ""]
        if self.init == "done":
            lines.append(f"Set up {self.home}, and applied its policy.")
        if self.tests:
            lines += [self.tests.text(), ""]
        lines.append(self._outcome())
        if self.consent_forgotten:
            lines.append("No client is left, so this repository's tests will no longer be run.")
        lines += [f"- {step}" for step in self.next]
        return "\n".join(lines)

    def _preview(self) -> str:
        shown = [f"{file.path} would be {file.change}:\n{file.content or ''}".rstrip(":\n") for file in self.files]
        shown += self._other_checkouts("would be ")
        if self.tests:
            shown.append(f"Once connected: {self.tests.detail}")
        return "\n\n".join([*shown, "Nothing was written."])

    def _other_checkouts(self, mood: str) -> list[str]:
        return [
            f"The checkout {each.path}: {mood}{each.change}. {each.reason or ''}".strip() for each in self.worktrees
        ]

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
