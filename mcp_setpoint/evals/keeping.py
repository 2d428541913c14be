"""Keeping what a lock's files hold, so that a change to one can be shown as a diff."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mcp_setpoint.home.locked_copies import LockedCopies
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.evals.versions import Version, is_binary, is_unreadable
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.files import TOO_LARGE
from mcp_setpoint.workspace.versions import read_version

MOST_BYTES = 32 << 20  # for one lock


def keep_copies(site: Site, lock: Lock) -> None:
    """Call this before saving a lock that has new files. Only those that have no copy yet are read."""
    if not site.recorded:
        return
    copies = LockedCopies(site.home)
    if lacking := copies.lacking(lock.files.values()):
        copies.keep(_versions(site.workspace, lock, lacking))


def _versions(workspace: Path, lock: Lock, lacking: set[str]) -> Iterator[tuple[str, Version]]:
    """A file that has changed since it was locked is left out."""
    for path in _within_bounds(workspace, lock):
        digest = lock.files[path]
        if digest not in lacking:
            continue
        version = read_version(workspace, path)
        if not version.has_digest(digest) or (version.content is None and not is_unreadable(digest)):
            continue
        lacking.remove(digest)
        if version.content and is_binary(path, version.content):
            version = version._replace(content=None)
        yield digest, version


def _within_bounds(workspace: Path, lock: Lock) -> Iterator[str]:
    """The smallest first, so that fixtures never take the room of scripts."""
    sizes = dict.fromkeys(lock.files, 0)
    for path in sizes:
        with contextlib.suppress(OSError):
            sizes[path] = os.stat(f"{workspace}/{path}").st_size
    room = MOST_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[path]
        if room < 0 or sizes[path] >= TOO_LARGE:
            return
        yield path
