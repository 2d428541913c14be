"""Starting a worker, and sending it its input. Its standard input stays open for as long as this process lives."""

import contextlib
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from typing import BinaryIO, Literal, Self

from mcp_setpoint.package import own_python

Feature = Literal["evals", "verify"]  # each has a module `worker`


class WorkerProcess:
    """Started before its input is ready, so that it loads while the workspace is surveyed. Without any, it exits."""

    def __init__(self, feature: Feature) -> None:
        self._socket, theirs = socket.socketpair()
        self._has_input = False
        with theirs:
            self._process = subprocess.Popen(
                own_python(f"mcp_setpoint.{feature}.worker"),
                cwd=os.sep,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def send(self, work: object, file_lock: BinaryIO) -> None:
        self._has_input = True
        with contextlib.suppress(BrokenPipeError):  # the lock is then free, and the run shows as interrupted
            socket.send_fds(self._socket, [b"L"], [file_lock.fileno()])
            self._socket.sendall(pickle.dumps(work))

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None  # which the thread that waits for it sets

    def stop(self) -> None:
        """Have it end as it would if this process did, and wait while it clears up."""
        with contextlib.suppress(OSError):  # it has ended already
            self._socket.shutdown(socket.SHUT_WR)
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._has_input:
            self._process.kill()
        threading.Thread(target=self._keep_socket_open, daemon=True).start()

    def _keep_socket_open(self) -> None:
        with self._socket:
            self._process.wait()


_started_ahead: dict[Feature, WorkerProcess] = {}


def start_ahead(feature: Feature) -> None:
    """For a command whose worker can then load while the command itself does."""
    with contextlib.suppress(OSError):  # `next_worker` meets the same error, where it can be explained
        _started_ahead[feature] = WorkerProcess(feature)


def next_worker(feature: Feature) -> WorkerProcess:
    return _started_ahead.pop(feature, None) or WorkerProcess(feature)


def receive_input() -> object:
    """In the worker. The file lock that comes first stays open, and so held, until the process ends."""
    with socket.socket(fileno=os.dup(0)) as connection, connection.makefile("rb") as stream:
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        return pickle.load(stream) if descriptors else None


def starter_is_gone() -> bool:
    """In the worker. The starter sends nothing after the input, so there is something to read only once it closes."""
    readable, _, _ = select.select([sys.stdin], [], [], 0)
    return bool(readable)
