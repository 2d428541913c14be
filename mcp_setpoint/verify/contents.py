"""Where the content of each side's files is: in the home, still in the workspace, or else in git."""

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.verify.change import Snapshot
from mcp_setpoint.rules.verify.roles import SOURCE, is_mixed
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.verify.states import Look
from mcp_setpoint.workspace.files import TOO_LARGE, open_below, status_of, too_large
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.manifest import CLOCK_TICK_NS
from mcp_setpoint.workspace.state import LINK, State
from mcp_setpoint.workspace.status import SUBMODULE

_TOO_LARGE_SOURCE = 32 << 20  # generated code can be large


class Contents:
    """`folder` takes what git has to write."""

    def __init__(self, tree: Tree, memory: Memory, base: State, now: Look, folder: Path) -> None:
        self._tree, self._memory, self._base, self._now, self._folder = tree, memory, base, now, folder
        self._from_git: dict[tuple[str, str], Path] = {}  # the root under which each path and mark was written
        old = base.marks(tree)
        new = now.state.marks(tree)
        self.old = Snapshot(old, functools.cache(functools.partial(self._text, old)))
        self.new = Snapshot(new, functools.cache(functools.partial(self._text, new)))

    def open(self, path: str, mark: str) -> BinaryIO:
        """The workspace may be edited at any moment, and a link put in the way. None is followed."""
        if self._is_kept(path, mark):
            return open(self._memory.content(mark.partition(" ")[2]), "rb")
        if self._is_in_workspace(path, mark):
            with contextlib.suppress(OSError):
                return open(open_below(self._tree.root, path), "rb")
        return open(open_below(self._checked_out(path, mark), path), "rb")

    def target(self, path: str, mark: str) -> str:
        """Of a link."""
        if self._is_kept(path, mark):
            return os.fsdecode(self._memory.content(mark.partition(" ")[2]).read_bytes())
        link = (self._tree.root if self._is_in_workspace(path, mark) else self._checked_out(path, mark)) / path
        if link.is_symlink():
            return os.readlink(link)
        with self.open(path, mark) as file:  # as git writes it where core.symlinks is off
            return os.fsdecode(file.read())

    def _is_kept(self, path: str, mark: str) -> bool:
        """A base can also differ from its commit by a file of another commit, which git has."""
        differs = mark in (self._base.differing.get(path), self._now.state.differing.get(path))
        return differs and self._memory.content(mark.partition(" ")[2]).exists()

    def _is_in_workspace(self, path: str, mark: str) -> bool:
        status = status_of(f"{self._tree.root}/{path}") if self.new.marks.get(path) == mark else None
        return status is not None and status.st_ctime_ns < self._now.at_ns - CLOCK_TICK_NS

    def _checked_out(self, path: str, mark: str) -> Path:
        if (path, mark) not in self._from_git:
            is_old = mark == self.old.marks.get(path)
            state, marks = (self._base, self.old.marks) if is_old else (self._now.state, self.new.marks)
            wanted = {each: marks[each] for each in marks if each == path or self._needs_git(each, marks[each])}
            folder = Path(tempfile.mkdtemp(prefix="git-", dir=self._folder))
            root = self._tree.check_out(state.commit, wanted, folder)
            if root is None:
                problem = f"git cannot write {path} as it is in {state.commit[:10]}."
                raise SetpointError(problem, "Check that commit out once, so that git has all of its files.")
            self._from_git |= dict.fromkeys(wanted.items(), root)
        return self._from_git[path, mark]

    def _needs_git(self, path: str, mark: str) -> bool:
        if mark.startswith(SUBMODULE) or (path, mark) in self._from_git:
            return False
        return not self._is_kept(path, mark) and not self._is_in_workspace(path, mark)

    def _text(self, marks: Mapping[str, str], path: str) -> str:
        mark = marks.get(path)
        if mark is None or mark.startswith((LINK, SUBMODULE)):
            return ""
        is_source = re.search(SOURCE, path) is not None
        limit = _TOO_LARGE_SOURCE if is_source else TOO_LARGE
        with self.open(path, mark) as file:
            content = file.read(min(limit, os.fstat(file.fileno()).st_size))
        is_binary, is_cut = b"\0" in content[:8000], len(content) == limit
        if is_cut and not is_binary and (is_source or is_mixed(path)):  # the verdict rests on what these say
            raise too_large(path, limit)
        if is_cut or is_binary:
            return f"(binary or large: {mark[7:17]})"
        return content.decode("utf-8-sig", errors="replace")
