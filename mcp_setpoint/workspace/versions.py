"""A file's content for a diff: as the workspace has it now, or as git has had it."""

import contextlib
import os
import stat
from collections.abc import Collection, Mapping
from pathlib import Path

from mcp_setpoint.rules.evals.versions import Version
from mcp_setpoint.workspace.files import TOO_LARGE, open_below, real_path
from mcp_setpoint.workspace.git import AS_STORED, Tree, only

MOST_COMMITS = 200  # that are searched for a locked file
_MOST_BYTES = 64 << 20  # that git is asked for at once


def read_version(workspace: Path, path: str, largest: int = TOO_LARGE) -> Version:
    """Nothing outside the workspace is read, by any link on the way: that could be a hidden eval, or a secret."""
    with contextlib.suppress(OSError):  # most have no link on the way
        return _read(workspace, path, largest)
    link = b""
    try:
        folder, name = os.path.split(f"{workspace}/{path}")
        place = Path(real_path(folder), name)
        if place.is_relative_to(workspace) and stat.S_ISLNK(place.lstat().st_mode):
            link = os.fsencode(os.readlink(place))
            place = Path(real_path(str(place)))
        if not place.is_relative_to(workspace):
            return Version(link=link, why_not="leads out of the workspace")
        return _read(workspace, str(place.relative_to(workspace)), largest)._replace(link=link)
    except PermissionError:
        return Version(link=link, why_not="cannot be read")
    except OSError:
        return Version(link=link, why_not="is no plain file")


def _read(workspace: Path, path: str, largest: int) -> Version:
    with open(open_below(workspace, path), "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size >= largest:
            return Version(size=size, why_not="is too large")
        content = file.read(size)
    return Version(content, len(content))


def versions_in_git(tree: Tree, digests: Mapping[str, str]) -> dict[str, Version]:
    """By digest, what git holds of these paths. The agent can write .git, so only the digest is believed."""
    if not digests or not tree.is_in_a_repository():
        return {}
    found = {}
    wanted = set(digests.values())
    for blob in tree.blobs(_names_in_git(tree, digests), TOO_LARGE, _MOST_BYTES).values():
        for content in (blob, blob.replace(b"\n", b"\r\n")):  # core.autocrlf
            version = Version(content, len(content))
            if version.digest in wanted:
                found[version.digest] = version
    return found


def _names_in_git(tree: Tree, paths: Collection[str]) -> list[str]:
    """Of each content that the paths have in the index, or had before or after a recent commit."""
    names = []
    for entry in tree.git("ls-files", "--stage", "-z", *only(paths)) or ():
        about, _, path = entry.partition("\t")
        if path in paths:
            names.append(about.split()[1])
    everywhere = ("--all", "--reflog", "--full-history", "-m", "--root", f"--max-count={MOST_COMMITS}")
    form = ("--format=", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature", "--relative")
    fields = iter(tree.git(AS_STORED, "log", *everywhere, *form, *only(paths)) or ())
    for field in fields:
        if field.lstrip("\n").startswith(":") and next(fields, None) in paths:  # :MODE MODE NAME NAME STATUS, the path
            names += field.split()[2:4]
    return [name for name in dict.fromkeys(names) if name.strip("0")]
