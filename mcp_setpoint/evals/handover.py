"""Starting a worker, and giving it its order. Its standard input stays open for as long as this process lives."""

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


class Order(NamedTuple):
    home: "Home"
    store: "Home"
    workspace: Path
    run: "Run"
    evals: "list[Eval]"
    watched: list[str]
    jobs: int | None
    policy: "EvalPolicy"


class Worker:
    """Started before its order is ready, so that it loads while the workspace is surveyed. Without one, it exits."""

    def __init__(self) -> None:
        self._lifeline, theirs = socket.socketpair()
        self._ordered = False
        with theirs:
            self._process = subprocess.Popen(
                own_python("mcp_setpoint.evals.worker"),
                cwd=os.sep,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def hand_over(self, order: Order, file_lock: BinaryIO) -> None:
        self._ordered = True
        with contextlib.suppress(BrokenPipeError):  # the lock is then free, and the run shows as interrupted
            socket.send_fds(self._lifeline, [b"L"], [file_lock.fileno()])
            self._lifeline.sendall(pickle.dumps(order))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ordered:
            self._process.kill()
        threading.Thread(target=self._attend, daemon=True).start()

    def _attend(self) -> None:
        with self._lifeline:
            self._process.wait()


_started_ahead: list[Worker] = []


def start_ahead() -> None:
    """For the `run` command, whose worker can then load while the command itself does."""
    with contextlib.suppress(OSError):  # `next_worker` meets the same error, where it can be explained
        _started_ahead.append(Worker())


def next_worker() -> Worker:
    return _started_ahead.pop() if _started_ahead else Worker()


def receive_order() -> Order | None:
    """In the worker. The file lock that comes first stays open, and so held, until the process ends."""
    with socket.socket(fileno=os.dup(0)) as lifeline, lifeline.makefile("rb") as stream:
        order: Order | None = pickle.load(stream) if socket.recv_fds(lifeline, 1, 1)[1] else None
    return order
