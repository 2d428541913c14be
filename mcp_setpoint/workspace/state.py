"""A checkout's files at one moment, as a commit and what differs from it. Two are compared only where they differ."""

import functools
import hashlib
import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mcp_setpoint.workspace.git import AS_STORED, GitError, Tree, only
from mcp_setpoint.workspace.status import SUBMODULE
from mcp_setpoint.workspace.worktrees import is_nested_worktree

LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"  # git's modes


class State(NamedTuple):
    commit: str  # empty where there is none, and every file then differs
    differing: dict[str, str | None]  # a file's mark is its mode and git's name for its content. None: it is gone

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:32]

    def marks(self, tree: Tree) -> dict[str, str]:
        return self._over(_committed(tree, self.commit))

    def marks_of(self, tree: Tree, paths: Collection[str]) -> dict[str, str]:
        """Of those among them that it holds."""
        to_ask = [path for path in paths if path not in self.differing]
        marks = self._over(_committed(tree, self.commit, to_ask) if to_ask else {})
        return {path: marks[path] for path in paths if path in marks}

    def _over(self, committed: dict[str, str]) -> dict[str, str]:
        return {path: mark for path, mark in (committed | self.differing).items() if mark}


def changed_paths(tree: Tree, before: State, after: State) -> list[str]:
    suspects = {path for path, _ in before.differing.items() ^ after.differing.items()}
    suspects |= committed_between(tree, before.commit, after.commit)
    old, new = before.marks_of(tree, suspects), after.marks_of(tree, suspects)
    return sorted(path for path in suspects if old.get(path) != new.get(path))


@functools.lru_cache(2)  # the steps of a stop each ask the same
def committed_between(tree: Tree, before: str, after: str) -> frozenset[str]:
    """The paths in which two commits differ. An empty name stands for no files at all."""
    if before == after:
        return frozenset()
    if not before or not after:
        return frozenset(_committed(tree, before or after))
    options = ("-r", "-z", "--name-only", "--no-renames", "--relative", "--ignore-submodules=none")
    paths = tree.git(AS_STORED, "diff-tree", *options, before, after, "--")
    if paths is None:
        raise _lost(before)
    return frozenset(paths)


def name_of_content(size: int, blocks: Iterable[bytes], *, like: str) -> str:
    """As git would name it in the repository that has the commit `like`."""
    digest = hashlib.new("sha256" if len(like) > 40 else "sha1", b"blob %d\0" % size)
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _committed(tree: Tree, commit: str, paths: Collection[str] = ()) -> dict[str, str]:
    entries = tree.git(AS_STORED, "ls-tree", "-r", "-z", commit, *only(paths)) if commit else []
    if entries is None:
        raise _lost(commit)
    marks = {}
    for entry in entries:
        description, _, path = entry.partition("\t")
        mode, _, name = description.split()
        if mode != SUBMODULE or not is_nested_worktree(tree.root, path):  # `git add -A` takes one for a submodule
            marks[path] = f"{mode} {name}"
    return marks


def _lost(commit: str) -> GitError:
    return GitError(f"git no longer has the base, {commit[:10]}.", "Name another with --against.")
