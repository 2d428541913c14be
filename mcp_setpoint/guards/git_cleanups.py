"""git commands that would take the hooks away without naming them, such as `git stash -u` and `git clean`.

Once their settings are gone no hook runs, so nothing would be left to tell the user.
"""

import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.rules.shell.expansion import UNKNOWN
from mcp_setpoint.rules.shell.programs import GitChange
from mcp_setpoint.sandbox.limits import hook_settings
from mcp_setpoint.workspace.files import entries, exists, is_folder, real_path, status_of

if TYPE_CHECKING:
    from mcp_setpoint.workspace.git import Tree

_OUR_NAMES = ("mcp_setpoint", "mcp-setpoint")


def why_removes_hooks(home: Home, workspace: Path, git_changes: list[GitChange]) -> str | None:
    staged: set[str] = set()  # by the line itself, after which a stash or a reset takes them too
    committed: set[str] = set()
    for change in git_changes:
        repository = _Repository(home, workspace, change.folder)
        if change.command == "add":
            staged |= repository.untracked(change) | repository.listed(change, "--cached")
        elif change.command == "commit":
            staged, committed = set(), committed | staged
        elif change.command == "clean":
            if lost := repository.cleaned(change) - staged - committed:
                return _refusal(change, sorted(lost))
        elif lost := (repository.untracked(change) | repository.reverted(change, staged)) - committed:
            return _refusal(change, sorted(lost))
    return None


def _refusal(change: GitChange, lost: list[str]) -> str:
    if change.command == "stash":
        pathspecs = shlex.join([*change.pathspecs, *(f":(top,exclude){path}" for path in lost)])
        remedy = f"use `git stash push` and end it with: -- {pathspecs}"
    elif change.command == "clean":  # a pathspec would not spare a file in a folder that is untracked as a whole
        if change.untracked:
            patterns = [f"/{path}" for path in lost]
        else:  # -X removes what is ignored
            patterns = [f"!/{name.rstrip('/')}" for path in lost for name in _with_folders(path)]
        remedy = "add: " + " ".join(f"-e {shlex.quote(pattern)}" for pattern in patterns)
    else:
        remedy = "name the files to put back, with `git restore`."
    hooks = ", ".join(lost)
    return f"`git {change.command}` would take mcp-setpoint's hooks away, with {hooks}. To spare them, {remedy}"


def _with_folders(path: str) -> list[str]:
    """`a/`, `a/b/` and `a/b/c`."""
    return [*(path[: index + 1] for index, mark in enumerate(path) if mark == "/"), path]


class _Repository:
    """The one that a command in `folder` acts on. Its answers are paths from its top, among our settings."""

    def __init__(self, home: Home, workspace: Path, folder: str) -> None:
        self._home, self._folder = home, Path(real_path(os.path.expanduser(folder)))
        tops = (each for each in (self._folder, *self._folder.parents) if exists(each / ".git"))
        self._top = next(tops, None) if is_folder(self._folder) else None
        self._settings = set(_our_settings(self._top, workspace)) if self._top else set()

    def untracked(self, change: GitChange) -> set[str]:
        if not change.untracked:
            return set()
        return self.listed(change, "--others", *(() if change.ignored else ("--exclude-standard",)))

    def reverted(self, change: GitChange, staged: set[str]) -> set[str]:
        """Those that are tracked, and would go back to a form without us."""
        tracked = self.listed(change, "--cached")
        if staged:
            newly = staged & self.listed(change, "--cached", "--others")
            tracked = tracked | newly if change.back_to == "HEAD" else tracked - newly
        if not tracked:
            return set()
        names = [word for name in _OUR_NAMES for word in ("-e", name)]
        form = "HEAD" if change.back_to == "HEAD" else "--cached"
        paths = [f":(top,literal){path}" for path in tracked]
        options = ("-z", "-l", "-F", "--full-name", "--no-textconv", "--no-color")
        kept = self._tree().git("-C", str(self._folder), "grep", *options, *names, form, "--", *paths) or []
        return tracked - {path.removeprefix("HEAD:") for path in kept}

    def cleaned(self, change: GitChange) -> set[str]:
        """By git's own dry run. It names each file or folder in a sentence, which may be in any language."""
        options = [f"--exclude={pattern}" for pattern in change.excludes]
        if change.ignored:
            options.append("-x" if change.untracked else "-X")
        if not change.spares_folders:
            options.append("-d")
        answer = self._answer(change, "-c", "core.quotePath=false", "clean", "--dry-run", *options)
        sentences = " " + answer.replace("\n", " ").replace('"', " ") + " "
        lost = set()
        for path in self._settings:
            names = _with_folders(os.path.relpath(f"{self._top}/{path}", self._folder))
            if any(f" {name} " in sentences for name in names):
                lost.add(path)
        return lost

    def listed(self, change: GitChange, *options: str) -> set[str]:
        return self._settings.intersection(self._answer(change, "ls-files", "-z", "--full-name", *options).split("\0"))

    def _answer(self, change: GitChange, *arguments: str) -> str:
        """What git says of the change's pathspecs."""
        pathspecs = [each for each in change.pathspecs if UNKNOWN not in each]
        if not any(map(self._may_match, pathspecs)):
            return ""
        if change.spares_folders:  # which it does only when it is given none
            pathspecs = []
        answer = self._tree().line("-C", str(self._folder), *arguments, "--", *pathspecs)
        if answer is None:
            raise SetpointError(
                f"git did not say whether `git {change.command}` would remove the hooks' settings.",
                "Check its paths, and that `git status` works there.",
            )
        return answer

    def _may_match(self, pathspec: str) -> bool:
        """Most commands name other files, or a branch, and git need not be started."""
        if pathspec.startswith(":") or any(mark in pathspec for mark in "*?[\\"):
            return bool(self._settings)
        place = real_path(str(self._folder / pathspec))
        return any(is_under(f"{self._top}/{path}", place) for path in self._settings)

    def _tree(self) -> "Tree":
        from mcp_setpoint.workspace.git import Tree

        assert self._top
        return Tree(self._top, self._home.root)


def _our_settings(top: Path, workspace: Path) -> Iterator[str]:
    """The clients' files in this repository that start our hooks or our server."""
    for place in hook_settings(workspace) + hook_settings(top):
        if not is_under(place, str(top)):
            continue
        files = [entry.path for entry in entries(place)] or [place]
        for file in files:
            status = status_of(file, follow_links=True)
            if status is None or not stat.S_ISREG(status.st_mode):
                continue
            content = Path(file).read_bytes()
            if any(name.encode() in content for name in _OUR_NAMES):
                yield os.path.relpath(file, top)
