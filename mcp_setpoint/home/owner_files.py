"""The files that the owner edits and applies: the policies and the toolbelt."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.package import bundled

# Anything that may be meant as a policy file is read, so as to be named and not ignored. Backups are not.
_MEANT_AS_POLICY = re.compile(r"(?i).*\.toml(\.txt)?\s*|\w+(\.(?!md|bak|old|orig)\w*)?\s*")


class OwnerFile(NamedTuple):
    content: bytes
    executable: bool = False


Files = Mapping[str, OwnerFile]  # by path from the home, as in "tools/pause-campaign"
Entry = os.DirEntry[str]  # every decision reads these files, and with Path that takes three times as long


def read_files(root: Path) -> Files:
    """From a home, a snapshot's copies or the starters."""
    return {name: _read(entry) for name, entry in listed(root).items()}


def read_policy_files(root: Path) -> Files:
    """Without the toolbelt, which may be large."""
    return {name: _read(entry) for name, entry in _policies(root).items()}


def listed(root: Path) -> dict[str, Entry]:
    """What editors leave behind is no part of them."""
    misplaced = {entry.name: entry for entry in _entries(root) if entry.name.casefold().endswith(".toml")}
    return _policies(root) | misplaced | _tree(root / "tools", "tools")


def starters() -> Files:
    return {name: file for name, file in read_files(bundled("policies").parent).items() if "/" in name}


def write_files(root: Path, files: Files) -> list[str]:
    """Write those that are not there yet, and name them."""
    absent = [name for name in files if not ((root / name).exists() or (root / name).is_symlink())]
    for name in absent:
        for folder in reversed(Path(name).parents):
            (root / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / name).touch(0o700 if files[name].executable else 0o600)
        (root / name).write_bytes(files[name].content)
    return absent


def hashes(files: Files) -> dict[str, str]:
    return {name: hash_of(hashlib.sha256(file.content).hexdigest(), file.executable) for name, file in files.items()}


def hash_of(digest: str, executable: bool) -> str:
    return f"{digest}+x" if executable else digest


def is_executable(entry: Entry) -> bool:
    return bool(entry.stat().st_mode & 0o100)


def differing(these: Mapping[str, object], those: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*these, *those} if these.get(name) != those.get(name))


def _read(entry: Entry) -> OwnerFile:
    with open(entry, "rb", buffering=0) as file:
        return OwnerFile(file.read(), is_executable(entry))


def _policies(root: Path) -> dict[str, Entry]:
    return {f"policies/{entry.name}": entry for entry in _entries(root / "policies") if _is_policy(entry)}


def _is_policy(entry: Entry) -> bool:
    stem, _, suffix = entry.name.rpartition(".")
    if not (stem and suffix):
        stem = entry.name
    is_folder = entry.is_dir() and stem == entry.name
    return bool(_MEANT_AS_POLICY.fullmatch(entry.name)) and not is_folder and stem.casefold() not in ("readme", "notes")


def _entries(folder: Path | Entry) -> list[Entry]:
    """Unlike a glob, this fails on a folder that it cannot read, which must not pass for an empty one."""
    try:
        entries = sorted(os.scandir(os.fspath(folder)), key=lambda entry: entry.name)
    except FileNotFoundError:
        return []
    return [entry for entry in entries if not _is_left_behind(entry.name)]


def _is_left_behind(name: str) -> bool:
    return name.startswith((".", "#", "__pycache__")) or name.endswith("~")


def _tree(folder: Path | Entry, name: str) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in _entries(folder):
        path = f"{name}/{entry.name}"
        if entry.is_dir():
            found |= _tree(entry, path)
        else:
            found[path] = entry
    return found
