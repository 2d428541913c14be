"""Telling a turn's own change from what the user, a pull, a stash or a switch of branch has brought.

The base is moved so that it holds what others have changed. Where git has joined two lines of work, no such base ever
existed, and the change is compared with both. In doubt it is the turn's own, and so is measured.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mcp_setpoint.rules.gate.files import is_measured
from mcp_setpoint.rules.verify.roles import SOURCE
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.verify.states import Look, Merged, look
from mcp_setpoint.workspace.files import exists, status_of
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.reflog import Step, read_reflogs
from mcp_setpoint.workspace.state import State, changed_paths
from mcp_setpoint.workspace.worktrees import git_folder

# The marks of only those files that differ from the commit which is checked out now. Empty: the file is not there.
Marks = Mapping[str, str]


class Moment(NamedTuple):
    """The repository when the agent began to write. A reflog's times are whole seconds, and the rest is exact."""

    at: float
    tips: Sequence[str] = ()  # of HEAD and of every branch. None at all: nothing is known of the history
    steps: int = 0  # in HEAD's reflog
    stash: str | None = None
    changed_submodules: Sequence[str] = ()


def look_at_moment(tree: Tree, memory: Memory, at: float) -> tuple[Look, Moment]:
    listing = ("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes", "refs/stash")
    with ThreadPoolExecutor(2) as threads:
        asked_refs = threads.submit(tree.line, *listing)
        asked_steps = threads.submit(tree.line, "rev-list", "--walk-reflogs", "--count", "HEAD", "--")
        now = look(tree, memory)
    refs = dict(line.split() for line in (asked_refs.result() or "").splitlines())
    stash = refs.pop("refs/stash", None)
    tips = sorted({now.state.commit, *refs.values()})
    return now, Moment(at, tips, int(asked_steps.result() or 0), stash, now.changed_submodules)


def as_it_was_made(tree: Tree) -> tuple[State, Moment] | None:
    """For a worktree that was added and written to by one command, so that no hook saw it in between."""
    folder = git_folder(tree.root)
    made = status_of(folder / "commondir") if folder else None
    commits = (tree.line("rev-list", "--walk-reflogs", "HEAD", "--") or "").split() if made else []
    if not made or not commits:
        return None
    return State(commits[-1], {}), Moment(made.st_mtime, commits[-1:], steps=1)


def with_changes_between(tree: Tree, base: State, left: State, now: State) -> State:
    """The agent left the workspace, and has come back. What it had changed, with no receipt yet, stays its own."""
    if base == left:
        return now
    own = set(changed_paths(tree, base, left))
    if tree.line("merge-base", left.commit, now.commit) != left.commit:  # a file may be another branch's by now
        own -= set(changed_paths(tree, left, now))
    old = base.marks_of(tree, own)
    return State(now.commit, now.differing | {path: old.get(path) for path in own})


def with_files_of(tree: Tree, base: State, now: State, paths: Collection[str]) -> State:
    new = now.marks_of(tree, paths)
    return State(base.commit, base.differing | {path: new.get(path) for path in paths})


class Arrivals(NamedTuple):
    base: State
    merged: Merged | None = None
    left_behind: Sequence[str] = ()  # branches that hold changes of this turn, which are no part of the checkout


def allow_for_git(tree: Tree, base: State, now: State, since: Moment) -> Arrivals:
    may_have_popped = since.stash is not None and base != now
    if not since.tips or not (may_have_popped or _may_have_moved(tree, since.at)):
        return Arrivals(base)
    of_head = _read_reflogs(tree, since, "HEAD")
    if not may_have_popped and _has_only_committed(tree, of_head, now.commit):
        return Arrivals(base)
    return _Allowing(tree, base, now, _History(tree, since, of_head)).arrivals()


def _may_have_moved(tree: Tree, since: float) -> bool:
    """From files alone, which spares most turns any question to git."""
    folder = git_folder(tree.root)
    status = status_of(folder / "logs/HEAD") if folder else None
    return folder is None or status is None or status.st_mtime >= int(since) or exists(folder / "MERGE_HEAD")


def _read_reflogs(tree: Tree, since: Moment, *refs: str) -> list[Step]:
    """The newest first. They may begin up to a second early."""
    return [step for step in read_reflogs(tree, *refs) if step.at >= int(since.at)]


def _has_only_committed(tree: Tree, of_head: list[Step], commit: str) -> bool:
    """Then nothing has come from elsewhere."""
    folder = git_folder(tree.root)
    if folder is None or exists(folder / "MERGE_HEAD") or not of_head or of_head[0].commit != commit:
        return False
    return all(step.action.startswith(("commit:", "commit (amend):")) for step in of_head)


class _History:
    """What has happened to the commits since a moment. Those that were neither there before nor fetched are own."""

    def __init__(self, tree: Tree, since: Moment, of_head: list[Step]) -> None:
        self._tree, self.since = tree, since
        count = int(tree.line("rev-list", "--walk-reflogs", "--count", "HEAD", "--") or 0)
        self.steps = of_head[: max(count - since.steps, 0)]  # the newest first
        self._of_refs = _read_reflogs(tree, since, "--glob=refs/heads", "--glob=refs/remotes")
        self._own = self._own_commits()

    def _new_commits(self, *revisions: str) -> dict[str, list[str]]:
        """With their parents, the oldest first."""
        options = ("--topo-order", "--reverse", "--parents", "--ignore-missing")
        listed = self._tree.line("rev-list", *options, *revisions, "--not", *self.since.tips, "--") or ""
        return {commit: parents for commit, *parents in map(str.split, listed.splitlines())}

    def _own_commits(self) -> dict[str, list[str]]:
        """With their parents. One that is pushed and fetched back stays own, and so does all that follows it."""
        steps = [*self.steps, *self._of_refs]
        made = {step.commit for step in steps if step.makes_it}
        fetched = self._new_commits("--tags", "FETCH_HEAD", *{step.commit for step in steps if step.fetches_it})
        own: dict[str, list[str]] = {}
        for commit, parents in self._new_commits("HEAD", *{step.commit for step in self.steps}).items():
            if commit in made or commit not in fetched or any(parent in own for parent in parents):
                own[commit] = parents
        return own

    def switched_to(self, start: str) -> str:
        """The commit that was last checked out, less any own ones. Resetting to an earlier commit is a change."""
        for step in self.steps:
            is_reset = step.action.startswith("reset:") and step.commit not in self._own
            if step.action.startswith("checkout:") or (is_reset and self.ancestor(step.commit, start) != step.commit):
                commit = step.commit
                while self._own.get(commit):
                    commit = self._own[commit][0]
                return commit
        return start

    def others_under(self, commits: list[str]) -> list[str]:
        """The newest commits, among these and their ancestors, that are not own."""
        reached = list(commits)
        for commit in reached:
            reached += [parent for parent in self._own.get(commit, ()) if parent not in reached]
        return [commit for commit in reached if commit not in self._own]

    def unmerged_branches(self) -> dict[str, str]:
        """Those that the agent has committed to in this checkout, and that HEAD does not hold, with their tips."""
        made_here = {step.commit for step in self.steps if step.makes_it}
        branches = {step.ref for step in self._of_refs if step.commit in made_here and step.makes_it}
        if not branches:
            return {}
        listed = self._tree.line(
            "for-each-ref", "--no-merged=HEAD", "--format=%(refname:short) %(objectname)", *branches
        )
        return dict(line.split() for line in (listed or "").splitlines())

    def ancestor(self, commit: str, other: str) -> str | None:
        return self._tree.line("merge-base", commit, other)


class _Allowing:
    """Follows what git has done in the turn, and moves the base with it."""

    def __init__(self, tree: Tree, base: State, now: State, history: _History) -> None:
        self._tree, self._base, self._now = tree, base, now
        self._history, self._since = history, history.since
        self._of_commits: dict[str, Marks] = {}
        self._first, self._last = self._marks_of(base), self._marks_of(now)
        self._marks: Marks = self._first  # of the base, as it moves
        self._merged: Merged | None = None

    def arrivals(self) -> Arrivals:
        unmerged = self._history.unmerged_branches()
        stash = self._tree.commit_named("refs/stash")
        start = self._history.switched_to(self._base.commit)
        self._switch(start, has_shelved=bool(unmerged) or stash not in (None, self._since.stash))
        heads = filter(None, [self._now.commit, self._tree.commit_named("MERGE_HEAD")])
        for theirs in self._history.others_under(list(heads)):
            ancestor = self._history.ancestor(start, theirs)
            if ancestor and ancestor != theirs:
                self._join(self._at(ancestor), self._at(theirs))
        if self._since.stash:
            self._join_if_popped(self._since.stash, is_gone=stash != self._since.stash)

        base = self._base if self._marks == self._first else self._as_state(self._marks)
        return Arrivals(base, self._merged, [name for name, tip in unmerged.items() if self._is_unmeasured(tip)])

    def _switch(self, commit: str, *, has_shelved: bool) -> None:
        """Uncommitted work comes along, unless it was put in a stash or on another branch."""
        was, new = self._at(self._base.commit), self._at(commit)
        uncommitted = _differing(was, self._marks) - _differing(was, new)
        if has_shelved:
            uncommitted = {path for path in uncommitted if self._last.get(path) != new.get(path)}
        self._marks = _overlaid(new, self._marks, uncommitted)

    def _join(self, ancestor: Marks, theirs: Marks) -> None:
        """Where only their side has changed any code, theirs is the base."""
        ours, changed = _differing(ancestor, self._marks), _differing(ancestor, theirs)
        were_there = self._as_state(ancestor).marks_of(self._tree, ours)
        ours_in_code = [path for path in ours if is_measured(path) and (path in were_there or re.search(SOURCE, path))]
        if not ours_in_code or not any(map(is_measured, changed)):
            self._marks = _overlaid(self._marks, theirs, changed)
        elif self._merged is None:
            self._merged = Merged(self._as_state(theirs), sorted(changed - ours))

    def _join_if_popped(self, stash: str, *, is_gone: bool) -> None:
        before, stashed = self._at(f"{stash}^1"), self._at(stash)
        if self._tree.commit_named(f"{stash}^3"):  # its untracked files
            stashed = self._marks_of(State(stash, dict(State(f"{stash}^3", {}).marks(self._tree))))
        paths = _differing(before, stashed)
        all_changed = paths <= _differing(self._marks, self._last)
        if all_changed and (is_gone or paths.isdisjoint(_differing(stashed, self._last))):
            self._join(before, stashed)

    def _is_unmeasured(self, tip: str) -> bool:
        """A commit of what the base held already is no change."""
        there, committed = self._at(tip), self._at(self._base.commit)
        return any(is_measured(path) for path in _differing(there, committed) & _differing(there, self._first))

    def _at(self, commit: str) -> Marks:
        if commit not in self._of_commits:
            self._of_commits[commit] = self._marks_of(State(commit, {}))
        return self._of_commits[commit]

    def _marks_of(self, state: State) -> Marks:
        paths = changed_paths(self._tree, State(self._now.commit, {}), state)
        marks = state.marks_of(self._tree, paths)
        return {path: marks.get(path, "") for path in paths}

    def _as_state(self, marks: Marks) -> State:
        return State(self._now.commit, {path: marks[path] or None for path in sorted(marks)})


def _differing(marks: Marks, others: Marks) -> set[str]:
    return {path for path, _ in marks.items() ^ others.items()}


def _overlaid(under: Marks, over: Marks, paths: set[str]) -> Marks:
    kept = {path: mark for path, mark in under.items() if path not in paths}
    return kept | {path: over[path] for path in paths if path in over}
