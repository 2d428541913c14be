"""Landlock, for where bubblewrap is missing or forbidden. It can only allow, so a denial is a gap between rules."""

import contextlib
import os
import stat
import struct
from pathlib import Path

from mcp_setpoint.sandbox import kernel
from mcp_setpoint.sandbox.limits import Confinement, Limits, around

_DEVICES = ("null", "zero", "full", "tty", "ptmx", "pts", "shm", "random", "urandom")

# From linux/landlock.h.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _CONTROL_DEVICE, _REACH_SOCKET = 1 << 14, 1 << 15, 1 << 16
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONTROL_DEVICE | _REACH_SOCKET
_OWN_ABSTRACT_SOCKETS, _OWN_SIGNALS = 1, 1 << 1
_LAST_RIGHT_OF_VERSION = {3: _TRUNCATE, 5: _CONTROL_DEVICE, 9: _REACH_SOCKET}


def works() -> bool:
    return kernel.landlock_version() >= 3  # before 3, any file could be truncated


def confinement_for(limits: Limits) -> Confinement:
    # A gap in the workspace would forbid new files beside it. What is guarded there can only be watched.
    read_only = tuple(path for path in limits.guarded if limits.copy or not path.is_relative_to(limits.workspace))
    unreadable = limits.unreadable()
    writable = [*limits.writable, *filter(None, [limits.scratch]), *(Path("/dev", name) for name in _DEVICES)]
    sockets = limits.socket_folders()
    closed = [Path(path) for path, reachable in sockets.items() if not reachable]
    grants = [
        ([Path("/")], limits.hidden, _READ_FOLDER),
        ([Path("/")], unreadable, _EXECUTE | _READ_FILE),
        ([Path(path) for path in sockets], closed, _REACH_SOCKET),
        (writable, [*unreadable, *read_only], ~(_MAKE_DEVICES | _REACH_SOCKET)),
    ]
    version = kernel.landlock_version()
    known = max(right for since, right in _LAST_RIGHT_OF_VERSION.items() if since <= version) * 2 - 1
    scopes = _OWN_ABSTRACT_SOCKETS | _OWN_SIGNALS if version >= 6 else 0
    ruleset = kernel.landlock_ruleset(struct.pack("QQQ", known, 0, scopes))
    for folders, gaps, rights in grants:
        for folder in folders:
            for piece in around(folder, gaps):
                with contextlib.suppress(OSError):  # gone, or not ours: it stays denied
                    _allow(ruleset, piece, rights & known)
    capabilities = kernel.capabilities_for(limits.workspace)
    return Confinement(ruleset=ruleset, socket_folders=sockets, read_only=read_only, capabilities=capabilities)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _ON_FILES
        if rights:
            kernel.landlock_allow(ruleset, struct.pack("=Qi", rights, descriptor))
    finally:
        os.close(descriptor)
