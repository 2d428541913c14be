"""The files that the agent may never change, by whatever path it names them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.home.snapshot import Protected
from mcp_setpoint.sandbox.limits import hook_settings, server_code
from mcp_setpoint.setpoint.globs import is_under
from mcp_setpoint.setpoint.lock import Lock, telling_additions
from mcp_setpoint.workspace.files import exists, is_folder, is_link, real_path
from mcp_setpoint.workspace.protection import is_within, regions_of

_ASK = "Ask the user to make the change."


class Target(NamedTuple):
    """What a write is aimed at."""

    names: Sequence[str]  # absolute: where it would land, then the names on the way there
    removes: bool

    def reaches(self, place: str) -> bool:
        is_linked = is_link(place) or is_link(os.path.dirname(place))
        places = (place, real_path(place)) if is_linked else (place,)
        pairs = [(name, each) for name in self.names for each in places]
        if any(is_within(name, each) for name, each in pairs):
            return True
        return self.removes and any(is_within(each, name) for name, each in pairs) and exists(place)


def target_of(cwd: Path, path: str, *, removes: bool) -> Target:
    """A client may tidy `..` before it follows links, or after."""
    full = os.path.join(cwd, os.path.expanduser(path))
    folder, name = os.path.split(tidy := os.path.normpath(full))
    names = (real_path(full), real_path(tidy), os.path.join(real_path(folder), name), tidy)
    return Target(list(dict.fromkeys(names)), removes)


def why_off_limits(target: Target, home: Path, workspace: Path, protect: Iterable[Protected]) -> str | None:
    """Needs no journal, so it holds when that is broken."""
    kinds: dict[str, Iterable[object]] = {
        "the owner's home for mcp-setpoint": [home],
        "the server's code": server_code(),
        "hook settings": hook_settings(workspace),
    }
    for kind, places in kinds.items():
        for place in filter(target.reaches, map(str, places)):
            return f"{place} is {kind}, which the agent cannot change. {_ASK}"
    for protected in protect:
        if _is_protected(target, workspace, protected):
            return f"The owner protects {protected.written}, in interlocks.toml. {_ASK}"
    return None


def _is_protected(target: Target, workspace: Path, protected: Protected) -> bool:
    regions = regions_of(protected, workspace)
    if any(region.covers(name) for region in regions for name in target.names):
        return True
    removed = filter(is_folder, target.names) if target.removes else ()
    return any(region.has_match_in(folder) for folder in removed for region in regions)


def why_locked(target: Target, workspace: Path, held: Iterable[Lock]) -> str | None:
    paths = [os.path.relpath(name, workspace) for name in target.names if is_under(name, str(workspace))]
    for lock in held:
        for path in paths:
            if _breaks(lock, workspace, path, removes=target.removes):
                return (
                    f"{path} is locked with the suite {lock.suite}. Fix the code, never the evals. If the eval is "
                    f"wrong, tell the user why: they can type `setpoint: unlock {os.path.basename(lock.suite)}`."
                )
    return None


def _breaks(lock: Lock, workspace: Path, path: str, *, removes: bool) -> bool:
    if path.casefold() in map(str.casefold, lock.files):
        return True
    if removes and is_folder(workspace / path):
        return any(path == "." or is_under(file, path) for file in lock.files)
    is_another_suites = path.endswith("suite.toml") and not is_under(path, lock.suite)
    is_addition = not exists(workspace / path) and not is_another_suites
    return is_addition and not removes and bool(telling_additions(lock, [path], {*lock.locked, *lock.stubs}, ()))
