"""What `connect` changed, or would change."""

import difflib
from dataclasses import dataclass

from mcp_setpoint.clients.catalog import Client
from mcp_setpoint.clients.disk import Change

_AFTERWARDS = (
    "These files now name paths on this machine: keep the changes out of your commits.",
    "Check it all with `mcp-setpoint doctor`.",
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
    client: Client, workspace: str, changes: list[Change], *, removed: bool, written: bool
) -> ConnectionView:
    files = [_file_view(change, written) for change in changes]
    contents = [change.before._replace(content=change.after) for change in changes]
    steps = [] if removed else [*client.unloadable(contents), *client.steps, *_AFTERWARDS]
    url = next((launch.url for launch in client.files[0].launches(contents[0].text)), None)
    return ConnectionView(client.name, workspace, removed, written, files, steps, url or None)


def _file_view(change: Change, written: bool) -> FileView:
    before, after = change.before, change.before._replace(content=change.after)
    kind = "created" if before.content is None else "deleted" if after.content is None else "changed"
    lines = difflib.unified_diff(before.text.splitlines(), after.text.splitlines(), n=0, lineterm="")
    difference = [f"  {line}" for line in list(lines)[2:] if kind != "deleted" and not line.startswith("@@")]
    return FileView(before.name, "unchanged" if before == after else kind, difference, None if written else after.text)
