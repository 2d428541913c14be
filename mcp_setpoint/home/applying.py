"""Writing the snapshot that home/snapshot.py reads, and telling when the home has moved away from it."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.home.hashing import hashes_in
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import Files, differing, hashes, read_files, read_policy_files, write_files
from mcp_setpoint.home.snapshot import FORMAT, read_snapshot
from mcp_setpoint.text import some_of

CATCH_UP = "The owner copies policies/ and tools/ from the home that applied it, then runs `mcp-setpoint init` here."


def snapshot_of(files: Files, resolved: dict[str, Any]) -> dict[str, Any]:
    content = {"format": FORMAT, "files": hashes(files), "policy": resolved}
    return content | {"digest": hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def copies(home: Home, digest: str) -> Path:
    """Laid out like a home. Earlier ones are kept: an actuator may still be running from one."""
    return home.applied / digest[:16]


def own_snapshot(home: Home) -> dict[str, Any]:
    """Empty, where this home has no sound one."""
    try:
        snapshot = read_snapshot(home) or {}
    except SetpointError:
        return {}
    is_sound = isinstance(snapshot.get("digest"), str) and isinstance(snapshot.get("files"), dict)
    return snapshot if is_sound else {}


def sound_copies(home: Home, snapshot: dict[str, Any], read: Callable[[Path], Files] = read_files) -> Files:
    """Those of the snapshot's files that this home still has as they were applied."""
    try:
        kept = read(copies(home, snapshot["digest"])) if snapshot else {}
    except OSError:
        return {}
    return {name: kept[name] for name, hashed in hashes(kept).items() if snapshot["files"].get(name) == hashed}


def require_copies(home: Home, snapshot: dict[str, Any]) -> None:
    """Refuses copies that are not the files whose hashes the ledger holds."""
    spoiled = _spoiled(home, snapshot)
    if not spoiled:
        return
    if lacks_policy(home, snapshot):
        raise SetpointError("This replica lacks the policy in force; nothing was done.", f"Use another. {CATCH_UP}")
    remedy = "The owner runs `mcp-setpoint policy apply`, which sets that folder aside and makes a new one."
    raise SetpointError(f"{spoiled} Nothing was done.", remedy)


def write_snapshot(home: Home, snapshot: dict[str, Any], files: Files) -> None:
    """The copies first, then the one file that points at them: a reader sees the old policy or the new."""
    home.applied.mkdir(mode=0o700, exist_ok=True)
    folder = copies(home, snapshot["digest"])
    if folder.exists() and _spoiled(home, snapshot):  # a program may have left its only records there
        folder.replace(tempfile.mkdtemp(prefix="set-aside-", dir=home.applied))
    write_files(folder, files)
    replace_file(home.snapshot, json.dumps(snapshot, indent=1).encode())


def lacks_policy(home: Home, applied: dict[str, Any] | None) -> bool:
    """Whether the policy in force was applied from another home on the same database, and has not come here yet."""
    try:
        own = read_snapshot(home) or {}
    except SetpointError:  # damage, which is told apart
        return False
    return applied is not None and own.get("digest") != applied["digest"] and home.has_database()


def may_be_stale(home: Home, applied: dict[str, Any] | None, files: Files) -> bool:
    """Whether applying these files could undo, unawares, what another home has applied."""
    if not applied or not home.has_database():
        return False
    return bool(own_snapshot(home).get("digest") != applied["digest"] and hashes(files) != applied["files"])


def departure(home: Home, applied: dict[str, Any]) -> str | None:
    """How the home differs in meaning from the snapshot that the ledger says was applied, if it does."""
    remedy = "Nothing acts unattended until the owner runs `mcp-setpoint policy apply`."
    if lacks_policy(home, applied):
        return f"This replica lacks the policy in force, so nothing acts unattended here. {CATCH_UP}"
    try:
        edited = differing(hashes_in(home.root), applied["files"])
        if edited and (changed := changes_of_meaning(home, applied, edited, read_policy_files(home.root))):
            return f"The policy has unapplied changes in {some_of(changed, most=3)}. {remedy}"
        if spoiled := _spoiled(home, applied):
            return f"{spoiled} {remedy}"
        if read_snapshot(home) != applied:
            return f"The snapshot in {home.applied} is not the policy that was applied. {remedy}"
    except SetpointError as error:
        return str(error)
    except OSError as error:
        return f"The policy is unreadable: {error}. {remedy}"
    return None


def changes_of_meaning(home: Home, applied: dict[str, Any], edited: list[str], files: Files) -> list[str]:
    """The edited files that say something else than was applied. One with no sound copy to compare it with may."""
    if not edited or not applied:
        return edited
    from mcp_setpoint.home.meaning import means_the_same

    kept = sound_copies(home, applied, read_policy_files)
    lost = applied["files"].keys() - kept.keys()
    return [name for name in edited if name in lost or not means_the_same(name, kept, files)]


def _spoiled(home: Home, snapshot: dict[str, Any]) -> str | None:
    folder = copies(home, snapshot["digest"])
    try:
        different = differing(hashes_in(folder), snapshot["files"])
    except OSError as error:
        different = [f"{error.filename} ({error.strerror})"]
    if not different:
        return None
    return f"{folder} is not the policy that was applied: it differs in {some_of(different, most=3)}."
