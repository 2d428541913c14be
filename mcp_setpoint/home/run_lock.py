"""File locks. A workspace has one run of evals, one verification and one `work` at a time."""

import fcntl
import hashlib
import os
import time
from pathlib import Path
from typing import BinaryIO

from mcp_setpoint.home.home import Home


def workspace_key(workspace: Path) -> str:
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def _open_lock(lock: Path) -> BinaryIO:
    lock.parent.mkdir(mode=0o700, exist_ok=True)
    return open(lock, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def _try(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take_lock(lock: Path, patience: float = 0) -> BinaryIO | None:
    """The kernel frees it when its last holder dies."""
    file = _open_lock(lock)
    deadline = time.monotonic() + patience
    while not _try(file, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            file.close()
            return None
        time.sleep(0.01)
    return file


def lock_is_free(lock: Path) -> bool:
    with _open_lock(lock) as file:
        return _try(file, fcntl.LOCK_SH)


def take_run_lock(home: Home, workspace: Path) -> BinaryIO | None:
    """The wait is for a worker that is just leaving."""
    return take_lock(run_lock(home, workspace), patience=5)


def run_lock_is_free(home: Home, workspace: Path) -> bool:
    return lock_is_free(run_lock(home, workspace))


def work_lock(home: Home, workspace: Path) -> Path:
    return home.jobs / f"{workspace_key(workspace)}.lock"


def run_lock(home: Home, workspace: Path) -> Path:
    return home.runs / f"{workspace_key(workspace)}.lock"
