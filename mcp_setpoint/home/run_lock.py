"""One file lock for each workspace, which its run holds."""

import fcntl
import hashlib
import os
import time
from pathlib import Path
from typing import BinaryIO

from mcp_setpoint.home.home import Home


def workspace_key(workspace: Path) -> str:
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def _open_lock(home: Home, workspace: Path) -> BinaryIO:
    home.runs.mkdir(mode=0o700, exist_ok=True)
    lock = home.runs / f"{workspace_key(workspace)}.lock"
    return open(lock, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def _try(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take_run_lock(home: Home, workspace: Path) -> BinaryIO | None:
    """The kernel frees it when its last holder dies. The wait is for a worker that is just leaving."""
    file = _open_lock(home, workspace)
    deadline = time.monotonic() + 5
    while not _try(file, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            file.close()
            return None
        time.sleep(0.01)
    return file


def run_lock_is_free(home: Home, workspace: Path) -> bool:
    with _open_lock(home, workspace) as file:
        return _try(file, fcntl.LOCK_SH)
