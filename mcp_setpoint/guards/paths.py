"""The files that the agent may never change, by whatever path it names them.

A place that cannot be looked at raises OSError, on which the hook denies.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.home.snapshot import Protected
from mcp_setpoint.rules.evals.lock import Lock, telling_additions
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.sandbox.limits import hook_settings, server_code
from mcp_setpoint.workspace.files import exists, is_folder, is_link, real_path
from mcp_setpoint.workspace.protection import Region, folded, regions_of
from mcp_setpoint.workspace.worktrees import checkout_holding, main_checkout_of

_ASK = "Ask the user to make the change."


class Target(NamedTuple):
    """What a write is aimed at."""

    names: Sequence[str]  # absolute: where it would land, then the names on the way there
    removes: bool

    def path_in(self, workspace: Path) -> str | None:
        """Where it would land, from the checkout that holds it. None if that is outside the workspace's repository."""
        for name in map(real_path, self.names):
            if checkout := checkout_holding(Path(name), workspace):
                return os.path.relpath(name, checkout)
        return None


def target_of(cwd: Path, path: str, *, removes: bool) -> Target:
    """A client may tidy `..` before it follows links, or after."""
    full = os.path.join(cwd, os.path.expanduser(path))
    tidy = os.path.normpath(full)
    folder, name = os.path.split(tidy)
    in_real_folder = os.path.join(real_path(folder), name)
    landing = real_path(in_real_folder) if is_link(in_real_folder) else in_real_folder
    names = (real_path(full) if ".." in full else landing, landing, in_real_folder, tidy)
    return Target(list(dict.fromkeys(names)), removes)


class OffLimits:
    """What no agent may change. It needs no journal, so it holds when that is broken. Make one for each call."""

    def __init__(self, home: Path, workspace: Path, protect: Iterable[Protected]) -> None:
        kinds: dict[str, Iterable[object]] = {
            "the owner's home for mcp-setpoint": [home],
            "the server's code": server_code(),
            "hook settings": hook_settings(workspace),
        }
        self._places = [
            (f"{folded(name).rstrip('/')}/", place, kind)
            for kind, places in kinds.items()
            for place in map(str, places)
            for name in _names_of(place)
        ]
        self._protected = [(each.written, regions_of(each, workspace)) for each in protect]

    def why_not(self, target: Target) -> str | None:
        for name in (f"{folded(name).rstrip('/')}/" for name in target.names):
            for start, place, kind in self._places:
                if name.startswith(start) or (target.removes and start.startswith(name) and exists(place)):
                    return f"{place} is {kind}, which the agent cannot change. {_ASK}"
        for pattern, regions in self._protected:
            if _reaches(target, regions):
                return f"The owner protects {pattern}, in interlocks.toml. {_ASK}"
        return None


def _names_of(place: str) -> list[str]:
    is_linked = is_link(place) or is_link(os.path.dirname(place))
    return [place, real_path(place)] if is_linked else [place]


def _reaches(target: Target, regions: list[Region]) -> bool:
    if any(region.covers(name) for region in regions for name in target.names):
        return True
    removed = filter(is_folder, target.names) if target.removes else ()
    return any(region.has_match_in(folder) for folder in removed for region in regions)


class Locked:
    """What the locks of a workspace hold, there or in another `checkout`. Make one for each call."""

    def __init__(self, home: Path, workspace: Path, held: Iterable[Lock], checkout: Path | None = None) -> None:
        self._home, self._workspace, self._root = home, workspace, checkout or workspace
        self._held = [(lock, set(map(folded, lock.files))) for lock in held]
        self._elsewhere: set[str] = set()  # suites whose lock is another branch's or checkout's

    def why_not(self, target: Target) -> str | None:
        root = str(self._root)
        paths = [name[len(root) + 1 :] or "." for name in target.names if is_under(name, root)]
        for lock, files in self._held:
            for path in paths:
                if folded(path) in files:
                    is_locked = not self._is_yet_to_be_brought(path)
                else:
                    is_locked = self._breaks(lock, path, removes=target.removes)
                if is_locked and (self._belongs_here(lock) or self._was_merged(lock, path)):
                    return _denial(lock, path)
        return None

    def _was_merged(self, lock: Lock, path: str) -> bool:
        """A finished suite holds on any branch that has its file as it was."""
        if not lock.done or path not in lock.files:
            return False
        from mcp_setpoint.workspace.manifest import take_manifest

        return take_manifest(self._root, [path]).digests.get(path) == lock.files[path]

    def _is_yet_to_be_brought(self, path: str) -> bool:
        """A worktree lacks the evals that were never committed. The lock judges the copy that is made."""
        return not exists(self._root / path) and main_checkout_of(self._root) is not None

    def _breaks(self, lock: Lock, path: str, *, removes: bool) -> bool:
        """Whether this removes a folder of locked files, or adds a file that could sway a locked eval."""
        if removes:
            return is_folder(self._root / path) and any(path == "." or is_under(file, path) for file in lock.files)
        is_another_suites = path.endswith("suite.toml") and not is_under(path, lock.suite)
        if is_another_suites or exists(self._root / path):
            return False
        return bool(telling_additions(lock, [path], {*lock.locked, *lock.stubs}, ()))

    def _belongs_here(self, lock: Lock) -> bool:
        from mcp_setpoint.workspace.checkout import belongs_here

        if lock.suite not in self._elsewhere and belongs_here(lock.origin, self._workspace, self._home):
            return True
        self._elsewhere.add(lock.suite)
        return False


def _denial(lock: Lock, path: str) -> str:
    suite = f"the finished suite {lock.suite}" if lock.done else f"the suite {lock.suite}"
    return (
        f"{path} is locked with {suite}. Fix the code, never the evals. If it must change, propose that with "
        f"report_blocked(patch), or tell the user why: they can type `setpoint: unlock {os.path.basename(lock.suite)}`."
    )
