"""Starting a worker, and sending it its input. Its standard input stays open for as long as this process lives."""

import contextlib
import os
import pickle
import socket
import subprocess
import threading
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self

from mcp_setpoint.package import own_python

if TYPE_CHECKING:  # `start_ahead` is not to wait for these
    from mcp_setpoint.home.home import Home
    from mcp_setpoint.rules.code_policy import EvalPolicy
    from mcp_setpoint.rules.evals.run import Run
    from mcp_setpoint.rules.evals.suite import Eval


class WorkerInput(NamedTuple):
    home: "Home"
    store: "Home"
    workspace: Path
    run: "Run"
    evals: "list[Eval]"
    watched: list[str]
    jobs: int | None
    policy: "EvalPolicy"


class WorkerProcess:
    """Started before its input is ready, so that it loads while the workspace is surveyed. Without any, it exits."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._has_input = False
        with theirs:
            self._process = subprocess.Popen(
                own_python("mcp_setpoint.evals.worker"),
                cwd=os.sep,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def send(self, work: WorkerInput, file_lock: BinaryIO) -> None:
        self._has_input = True
        with contextlib.suppress(BrokenPipeError):  # the lock is then free, and the run shows as interrupted
            socket.send_fds(self._socket, [b"L"], [file_lock.fileno()])
            self._socket.sendall(pickle.dumps(work))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._has_input:
            self._process.kill()
        threading.Thread(target=self._keep_socket_open, daemon=True).start()

    def _keep_socket_open(self) -> None:
        with self._socket:
            self._process.wait()


_started_ahead: list[WorkerProcess] = []


def start_ahead() -> None:
    """For the `run` command, whose worker can then load while the command itself does."""
    with contextlib.suppress(OSError):  # `next_worker` meets the same error, where it can be explained
        _started_ahead.append(WorkerProcess())


def next_worker() -> WorkerProcess:
    return _started_ahead.pop() if _started_ahead else WorkerProcess()


def receive_input() -> WorkerInput | None:
    """In the worker. The file lock that comes first stays open, and so held, until the process ends."""
    with socket.socket(fileno=os.dup(0)) as connection, connection.makefile("rb") as stream:
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        if not descriptors:
            return None
        work: WorkerInput = pickle.load(stream)
        return work
