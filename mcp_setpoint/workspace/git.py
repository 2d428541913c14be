"""Asking git. It runs commands from the repository's own config, so it runs confined, with nothing writable."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.sandbox.limits import Limits
from mcp_setpoint.sandbox.mechanism import run_confined
from mcp_setpoint.workspace.files import is_cache, walk
from mcp_setpoint.workspace.worktrees import is_nested_worktree


class Setting(NamedTuple):
    file: Path
    key: str
    value: str


def read_settings(fields: list[str]) -> list[Setting]:
    """The answer of `git config --list --show-origin -z`. A key with no value is true."""
    settings = []
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = entry.partition("\n")
        settings.append(Setting(Path(origin.removeprefix("file:")), key, value if has_value else "true"))
    return settings


class Tree(NamedTuple):
    """A workspace, and the home that nothing run on its behalf may see."""

    root: Path
    home: Path

    def git(self, *arguments: str, paths: Iterable[str] = ()) -> list[str] | None:
        """The NUL-separated answer, or None if git has none. `paths` are for `--stdin -z`."""
        answer = self._ask(arguments, paths)
        return None if answer is None else answer.split("\0")[:-1]

    def line(self, *arguments: str) -> str | None:
        """An answer of one line, such as a commit's name."""
        answer = self._ask(arguments)
        return None if answer is None else answer.strip()

    def commit_named(self, revision: str) -> str | None:
        return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def check_out(self, commit: str, marks: Mapping[str, str], folder: Path) -> Path | None:
        """Write these files as a checkout of the commit would, through an index in the folder. Returns their root.

        A file's mark is its mode and git's name for its content.
        """
        plain = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", f"core.hooksPath={os.devnull}")
        prefix = self.line("rev-parse", "--show-prefix")
        if prefix is None or self._ask((*plain, "read-tree", commit), writes_to=folder) is None:
            return None
        listed = [f"{mark}\t{prefix}{path}" for path, mark in marks.items()]
        if self._ask((*plain, "update-index", "-z", "--index-info"), listed, folder) is None:
            return None
        writing = (*plain, "checkout-index", "--force", f"--prefix={folder}/files/", "--stdin", "-z")
        return None if self._ask(writing, marks, folder) is None else folder / "files" / prefix

    def _ask(self, arguments: tuple[str, ...], paths: Iterable[str] = (), writes_to: Path | None = None) -> str | None:
        command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
        limits = Limits(self.root, hidden=(self.home,))
        if writes_to:
            command = ["env", f"GIT_INDEX_FILE={writes_to}/index", *command]
            limits = limits._replace(writable=(writes_to,))
        try:
            done = run_confined(command, limits, 30, b"".join(os.fsencode(path) + b"\0" for path in paths))
        except (OSError, subprocess.TimeoutExpired):
            return None
        return os.fsdecode(done.stdout) if done.returncode == 0 else None

    def files(self) -> set[str]:
        """What git tracks or would, less caches. Where git cannot say, every file counts."""
        listed = self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--stage")
        if not listed:
            return set(walk(self.root))
        files = set()
        for entry in listed:
            mode, path = (entry[:6], entry.partition("\t")[2]) if entry[:6].isdigit() and "\t" in entry else ("", entry)
            if is_cache(path):
                continue
            if mode == "160000" or path.endswith("/"):  # another repository within this one
                files |= self._nested(path.rstrip("/"))
            else:
                files.add(path)
        return files

    def _nested(self, folder: str) -> set[str]:
        if is_nested_worktree(self.root, folder):
            return set()
        if (self.root / folder).is_symlink() or not (self.root / folder / ".git").exists():
            return {folder, *(() if (self.root / folder).is_symlink() else walk(self.root, folder))}
        return {f"{folder}/{path}" for path in self._replace(root=self.root / folder).files()}

    def staged_deletions(self) -> set[str]:
        """Such as `git rm` makes. `files` no longer lists them."""
        options = ("--name-only", "-z", "--no-renames", "--no-ext-diff", "--relative", "--diff-filter=D")
        return set(self.git("diff", "--cached", *options) or ())

    def changed_since(self, revision: str) -> dict[str, str]:
        """Each path that differs from the revision, with git's letter for how: A, D, M or T."""
        options = ("--name-status", "-z", "--no-renames", "--no-ext-diff", "--relative", "--end-of-options")
        fields = self.git("diff", *options, f"{revision}^{{commit}}", "--")
        untracked = self.git("ls-files", "-z", "--others", "--exclude-standard")
        if fields is None or untracked is None:
            raise SetpointError(
                f"git cannot compare the workspace with {revision!r}.",
                "Name a commit or a branch that has been fetched; a shallow clone may lack it.",
            )
        changed = dict.fromkeys(untracked, "A") | dict(zip(fields[1::2], fields[::2], strict=True))
        return {path: how for path, how in changed.items() if not is_nested_worktree(self.root, path)}
