"""Telling a turn's own change from what the user, a pull or a switch of branch has brought.

Each function moves the base, so that it holds what others have changed. In doubt a change is the turn's own, and so
is measured.
"""

from collections.abc import Iterable
from typing import NamedTuple

from mcp_setpoint.verify.states import State
from mcp_setpoint.workspace.checkout import MADE_HERE
from mcp_setpoint.workspace.files import status_of
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.worktrees import git_folder

_REFLOG_ENTRIES = 1000


class Moment(NamedTuple):
    """When the agent began to write."""

    at: float
    tips: list[str]  # of HEAD and every branch. A reflog's times are whole seconds, and these are exact


def branch_tips(tree: Tree) -> list[str]:
    return sorted(set((tree.line("rev-parse", "HEAD", "--branches") or "").split()))


def changed_paths(tree: Tree, base: State, now: State) -> list[str]:
    if base == now:
        return []
    return sorted({path for path, _ in base.marks(tree).items() ^ now.marks(tree).items()})


def with_changes_between(tree: Tree, base: State, left: State, now: State) -> State:
    """The agent left the workspace, and has come back. What it had changed, with no receipt yet, stays its own."""
    if base == left:
        return now
    old, then, new = base.marks(tree), left.marks(tree), now.marks(tree)
    own = {path for path, _ in old.items() ^ then.items()}
    if now.commit != left.commit:  # a file may be another branch's by now
        own = {path for path in own if then.get(path) == new.get(path)}
    return State(now.commit, now.differing | {path: old.get(path) for path in own})


def with_files_of(tree: Tree, base: State, now: State, paths: Iterable[str]) -> State:
    new = now.marks(tree)
    return State(base.commit, base.differing | {path: new.get(path) for path in paths})


class OwnCommits:
    """Those that were made since a moment. Any other was there before, or was fetched."""

    def __init__(self, tree: Tree, since: Moment) -> None:
        self._tree, self._since = tree, since
        self._logged: dict[str, set[str]] = {}  # the refs whose reflog says that each was committed
        self._elsewhere: set[str] = set()  # on a branch, and no part of HEAD
        if _has_moved_since(tree, since.at):
            self._read_reflogs()
        if self._logged:
            self._elsewhere = set(self._new_among(["--branches"], but=["HEAD"]))

    def left_behind(self) -> list[str]:
        """The branches that the agent committed to in this checkout, and then left."""
        branches = set()
        for commit in self._elsewhere:
            if "HEAD" in self._logged.get(commit, ()):
                branches |= self._logged[commit] - {"HEAD"}
        return sorted(branches)

    def with_the_others(self, base: State, now: State) -> State:
        """The base, as the commits of others have changed it."""
        if base.commit == now.commit:
            return base
        before_commits = self._marks_before()
        if before_commits is None:
            return base
        old, at_head = base.marks(self._tree), State(now.commit, {}).marks(self._tree)
        differing = dict(now.differing)
        for path in changed_paths(self._tree, base, now):
            if path not in before_commits and path not in now.differing:
                continue
            if path in base.differing:
                differing[path] = old.get(path)
            else:
                differing[path] = before_commits.get(path, at_head.get(path))
        return State(now.commit, differing)

    def _read_reflogs(self) -> None:
        options = ("--walk-reflogs", f"-{_REFLOG_ENTRIES}", "--date=unix", "--no-show-signature", "-z")
        for entry in self._tree.git("log", *options, "--format=%H %gd %gs", "HEAD", "--branches", "--") or ():
            commit, selector, action = entry.split(" ", 2)
            ref, _, at = selector.removesuffix("}").rpartition("@{")
            if int(at) >= int(self._since.at) and action.startswith(MADE_HERE):
                self._logged.setdefault(commit, set()).add(ref)

    def _new_among(self, revisions: list[str], but: Iterable[str] = ()) -> list[str]:
        """The newest first."""
        asked = ("--topo-order", "--ignore-missing", *revisions, "--not", *self._since.tips, *but, "--")
        return (self._tree.line("rev-list", *asked) or "").split()

    def _marks_before(self) -> dict[str, str | None] | None:
        """Each file that these commits touch, as the first of them found it. None if git cannot say."""
        if not self._since.tips:
            return None
        logged = self._logged.keys() - self._elsewhere
        unfetched = set(self._new_among(["HEAD"], but=["--remotes", "--tags", "FETCH_HEAD"]))
        own = [commit for commit in self._new_among(["HEAD", *logged]) if commit in logged or commit in unfetched]
        if not own:
            return {}
        options = ("--raw", "-c", "--root", "-z", "--no-abbrev", "--no-renames", "--relative", "--no-show-signature")
        fields = self._tree.git("log", "--no-walk=unsorted", "--format=", *options, *own, "--")
        if fields is None:
            return None
        marks: dict[str, str | None] = {}
        waiting = iter(fields)
        for field in waiting:
            if parents := field.count(":"):  # a colon for each parent, the modes, the names, and then the path
                words = field.lstrip("\n:").split()
                mode, name = words[0], words[parents + 1]
                marks[next(waiting)] = f"{mode} {name}" if name.strip("0") else None
        return marks


def _has_moved_since(tree: Tree, moment: float) -> bool:
    """Whether HEAD may have. This spares most turns a question to git."""
    folder = git_folder(tree.root)
    status = status_of(folder / "logs/HEAD") if folder else None
    return status is None or status.st_mtime >= int(moment)
