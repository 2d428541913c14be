"""The hashes of the owner's files on disk, which every decision asks for.

A small file is read each time. A large one is read again only when the system says that it has changed, as git decides
it. That includes the time of the inode's last change, which no program can set back.
"""

import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.home.owner_files import Entry, hash_of, is_executable, listed

_LARGE = 256_000
_SECOND = 10**9
_MOST_KNOWN = 10_000


class _Version(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int


_known: dict[_Version, str] = {}


def hashes_in(root: Path) -> dict[str, str]:
    """As `hashes(read_files(root))`."""
    return {name: hash_of(_digest(entry), is_executable(entry)) for name, entry in listed(root).items()}


def is_costly(root: Path) -> bool:
    """Whether `hashes_in` would have to read a large file."""
    versions = [_version(entry.stat()) for entry in listed(root).values()]
    return any(version.size >= _LARGE and version not in _known for version in versions)


def forget_hashes() -> None:
    _known.clear()


def _digest(entry: Entry) -> str:
    if digest := _known.get(_version(entry.stat())):
        return digest
    began = time.time_ns()
    with open(entry, "rb", buffering=0) as file:
        version = _version(os.fstat(file.fileno()))
        if version.size < _LARGE:
            return hashlib.sha256(file.read()).hexdigest()
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if len(_known) >= _MOST_KNOWN:
        forget_hashes()
    if _is_settled(version, began):
        _known[version] = digest
    return digest


def _version(status: os.stat_result) -> _Version:
    return _Version(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _is_settled(version: _Version, now: int) -> bool:
    """A second write within one tick of the file system's clock would leave the same times."""
    has_coarse_clock = version.changed % _SECOND == 0
    tick = 3 * _SECOND if has_coarse_clock else _SECOND // 10
    return now - version.changed > tick
