"""What git knows of one checkout's files. Its index spares us looking at those that are committed."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.sandbox.mechanism import can_confine
from mcp_setpoint.workspace.git import AS_STORED, GitError, Tree

SUBMODULE = "160000"  # git's mode for one

# Whatever the repository's settings say, a write is noticed even if it keeps the file's size and its time.
_STRICT = (AS_STORED, "-c", "core.trustctime=true", "-c", "core.checkStat=default")
_STATUS = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames")
_WHOLE = ("--untracked-files=all", "--ignored=matching", "--ignore-submodules=untracked", "--", ".")
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}  # changed, unmerged, untracked and ignored
_ORDINARY = ("H 100", "H 120")  # how `ls-files -v --stage` begins a file or a link that git looks at


class Status(NamedTuple):
    """Paths are from the tree's root. Among untracked and ignored ones, a folder ends in a slash."""

    commit: str  # empty before the first
    tracked: list[str]
    edited: list[str]  # they differ from the commit, or git has been told not to look at them
    unstaged: list[str]  # those of them that differ from the index, which has them as the commit does
    untracked: list[str]
    ignored: list[str]
    submodules: list[str]
    left_out: list[str]  # the topmost files and folders that a sparse checkout lacks
    at_ns: int  # it holds for every file that has not been written since


def read_status(tree: Tree) -> Status:
    """Raises GitError."""
    at_ns = time.time_ns()
    with ThreadPoolExecutor(1) as thread:
        asked = thread.submit(_ask_status, tree)
        index = _read_index(tree)
        prefix = "" if os.path.lexists(tree.root / ".git") else tree.line("rev-parse", "--show-prefix") or ""
    commit = ""
    listed: dict[str, list[str]] = {kind: [] for kind in _FIELDS_BEFORE_PATH}
    unstaged = []
    for entry in asked.result():
        kind = entry[0]
        if kind in listed:
            path = entry.split(" ", _FIELDS_BEFORE_PATH[kind])[-1].removeprefix(prefix)
            listed[kind].append(path)
            if entry.startswith("1 .M N"):
                unstaged.append(path)
        elif entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
            commit = entry.split()[-1]
    edited = [*listed["1"], *listed["u"], *index.unwatched]
    return Status(
        commit, index.files, edited, unstaged, listed["?"], listed["!"], index.submodules, index.left_out, at_ns
    )


def _ask_status(tree: Tree) -> list[str]:
    """git runs the repository's filters on a file that may have changed. Without them, it takes it for changed."""
    if not can_confine():
        return tree.demand(*_without_filters(tree), *_STRICT, *_STATUS, *_WHOLE)
    try:
        return tree.demand(*_STRICT, *_STATUS, *_WHOLE)
    except GitError:
        if options := _without_filters(tree):  # Git LFS's needs to write, which it cannot here
            return tree.demand(*options, *_STRICT, *_STATUS, *_WHOLE)
        raise


def _without_filters(tree: Tree) -> list[str]:
    keys = tree.git("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process|required)$") or []
    return [word for key in keys for word in ("-c", f"{key}=")]


class _Index(NamedTuple):
    files: list[str]
    unwatched: list[str]
    submodules: list[str]
    left_out: list[str]


def _read_index(tree: Tree) -> _Index:
    entries = tree.demand("ls-files", "-z", "-v", "--stage")  # FLAG MODE NAME STAGE\tPATH
    start = entries[0].index("\t") + 1 if entries else 0
    index = _Index([entry[start:] for entry in entries if entry.startswith(_ORDINARY)], [], [], [])
    if len(index.files) == len(entries):
        return index
    missing_folder = "\0"
    for entry in entries:
        flag, mode, path = entry[0], entry[2:8], entry[start:]
        if entry.startswith(_ORDINARY) or (flag in "Ss" and path.startswith(missing_folder)):
            continue
        if flag in "Ss" and (missing := _topmost_missing(tree.root, path)):
            index.left_out.append(missing)
            missing_folder = f"{missing}/"
        elif mode == SUBMODULE:
            index.submodules.append(path)
        else:
            index.files.append(path)
            index.unwatched.append(path)
    return index


def _topmost_missing(root: Path, path: str) -> str | None:
    missing = None
    while path and not os.path.lexists(f"{root}/{path}"):
        missing, path = path, os.path.dirname(path)
    return missing
