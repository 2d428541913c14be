"""The files that a call names: what its wildcards match, and whether any is one of the home's private files."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.calls import Read
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.workspace.files import entries, exists, real_path, status_of

_MOST_ENTRIES = 300_000  # that the wildcards of one call are tried on
_PATH_MAX = 4096
_MARKS = (".had-", ".not-set-up")  # empty files
_PRIVATE_NAMES = ("secrets.env", "ledger.sqlite", "database.url")


class Wildcards:
    """Expands them as a shell does. `glob` cannot be stopped, and takes exponential time over `*/../*/../*`."""

    def __init__(self) -> None:
        self._entries_left = _MOST_ENTRIES

    def paths(self, pattern: str) -> list[str]:
        """What an absolute pattern matches. It also stands for itself, as it may have been quoted."""
        if not _is_pattern(pattern):
            return [pattern]
        found = ["/"]
        for part in filter(None, pattern.split("/")):
            found = [os.path.join(folder, name) for folder in found for name in self._names(folder, part)]
        found = [path for path in found if not is_shut_off(path) and exists(path)]
        return found or [pattern]

    def _names(self, folder: str, part: str) -> list[str]:
        if is_shut_off(folder):
            return []
        names = [entry.name for entry in entries(folder)] if _is_pattern(part) else [part]
        self._entries_left -= len(names) + 1
        if self._entries_left < 0:
            problem = f"Its wildcards match too many files to check: they are tried on {_MOST_ENTRIES:,} names at most."
            raise SetpointError(problem, "Name fewer at a time.")
        shown = [name for name in names if part.startswith(".") or not name.startswith(".")]
        return [name for name in shown if name == part or fnmatchcase(name, part.replace("[^", "[!"))]


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def is_shut_off(path: str) -> bool:
    """Another user's folder on the way keeps us out, so nothing of ours is behind it. `sudo` may still reach it."""
    try:
        status_of(path, follow_links=True)
    except PermissionError:
        if path.startswith("/proc/"):
            return True
        real = Path(os.path.realpath(path))
        folder = next(filter(os.path.exists, (real, *real.parents)))
        if folder.stat().st_uid == os.geteuid() or not folder.is_dir() or os.access(folder, os.X_OK):
            raise
        return True
    return False


def why_private(home: Home, cwd: Path, reads: Iterable[Read]) -> str | None:
    """Needs no journal, so it holds when that is broken."""
    wildcards = Wildcards()
    for read in dict.fromkeys(reads):
        if private := _private_file(home, cwd, read, wildcards):
            return (
                f"This would read {private}, which only the owner may read. Keep to the files that you need. "
                f"The logs in {home.runs} can be read."
            )
    return None


def _private_file(home: Home, cwd: Path, read: Read, wildcards: Wildcards) -> str | None:
    if not _may_be_path(read.path):
        return None
    for pattern in _unbraced(read.path.removeprefix("file://")):
        pattern, at_any_depth, rest = os.path.join(cwd, os.path.expanduser(pattern)).partition("/**")
        if at_any_depth:
            name = os.path.basename(f"*{rest}")  # with none, `/**` is as likely a route or a comment
            read = Read(pattern, "tree" if name.strip("*") or read.reach == "tree" else "folder", (name,))
        for path in wildcards.paths(pattern or "/"):
            for name in dict.fromkeys((path, os.path.normpath(path))):  # a client may tidy `..` before it follows links
                real = name if is_shut_off(name) else real_path(name)
                if private := _reached(home, real, read):
                    return private
    return None


def _may_be_path(text: str) -> bool:
    """Any argument is tried as one, but the system would refuse these."""
    try:
        return "\0" not in text and len(os.fsencode(os.path.normpath(text))) <= _PATH_MAX
    except UnicodeEncodeError:
        return False


def _reached(home: Home, path: str, read: Read) -> str | None:
    """Case is ignored, as it is by the usual file system on macOS."""
    place, root = path.casefold().rstrip("/"), str(home.root).casefold()
    if place.startswith(f"{root}/") and _is_private(home, place.removeprefix(f"{root}/")):
        return path
    if (read.reach == "folder" and place == root) or (read.reach == "tree" and is_under(root, place)):
        wanted = [name for pattern in read.only for name in _unbraced(os.path.basename(pattern).casefold())] or ["*"]
        for file in _private_files(home, home.root):
            if any(fnmatchcase(os.path.basename(file).casefold(), pattern) for pattern in wanted):
                return file
    return _linked(home, path)


def _is_private(home: Home, path: str) -> bool:
    """All that is not known to be otherwise, since a copy of the secrets may have any name."""
    top, _, below = path.partition("/")
    if top == home.runs.name:
        return False
    is_open = top in (home.policies.name, home.tools.name, home.applied.name, home.nudges.name, home.crashes.name)
    is_open = is_open or top.startswith((home.journal.name, *_MARKS))
    return not is_open or any(name in below for name in _PRIVATE_NAMES)


def _private_files(home: Home, folder: Path) -> Iterator[str]:
    for entry in sorted(entries(folder), key=lambda entry: entry.path != str(home.secrets)):
        if entry.is_dir(follow_symlinks=False):
            yield from _private_files(home, Path(entry)) if entry.path != str(home.runs) else ()
        elif _is_private(home, os.path.relpath(entry, home.root).casefold()):
            yield entry.path


def _linked(home: Home, path: str) -> str | None:
    """The private file that this is by another name: a hard link, or where the owner's own symlink leads."""
    status = None if is_shut_off(path) else status_of(path, follow_links=True)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    for file in map(str, (home.secrets, home.ledger, home.database)):
        other = status_of(file, follow_links=True)
        if other and os.path.samestat(status, other):
            return file
    return None


def _unbraced(pattern: str) -> list[str]:
    """A tool's `*.{env,url}`. Where there are more braces than one pair, they match anything."""
    if "{" not in pattern:
        return [pattern]
    found = re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", pattern)
    if not found:
        return [pattern, re.sub(r"\{[^/]*", "*", pattern)]
    return [pattern, *(found[1] + choice + found[3] for choice in found[2].split(","))]
