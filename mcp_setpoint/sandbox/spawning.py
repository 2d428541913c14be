"""Starting commands from a supervisor, under Landlock's rules and the filters on sockets."""

import os
import queue
import signal
import threading
from collections.abc import Callable
from typing import Any

from mcp_setpoint.sandbox import kernel, seccomp
from mcp_setpoint.sandbox.seccomp import Control
from mcp_setpoint.sandbox.sockets import Broker, SocketRules

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def spawn(argv: list[str], env: dict[bytes, bytes], stdin: int, output: int) -> int:
    """In a process group of its own. Returns its pid."""
    streams = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    return os.posix_spawn(
        argv[0], argv, env, file_actions=streams, setpgroup=0, setsigdef=_IGNORED_BY_PYTHON, setsigmask=()
    )


class ConfinedSpawner:
    """Landlock and seccomp bind a thread and all that it starts. So one thread is confined, once, and starts every
    command. That spares each of them a fork of Python, and leaves the other threads free to write logs and broker.
    """

    def __init__(self, ruleset: int | None, sockets: list[Any] | None, refused: Callable[[str], None]) -> None:
        self._requests: queue.SimpleQueue[Callable[[], int | None]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[int | Exception | None] = queue.SimpleQueue()
        rules = sockets and SocketRules(Control(sockets[0]), *sockets[1:])
        threading.Thread(target=self._serve, daemon=True).start()
        listener = self._on_thread(lambda: _confine(ruleset, rules or None))
        if rules and listener is not None:
            threading.Thread(target=Broker(rules, refused).serve, args=(listener,), daemon=True).start()

    def spawn(self, argv: list[str], env: dict[bytes, bytes], stdin: int, output: int) -> int:
        pid = self._on_thread(lambda: spawn(argv, env, stdin, output))
        assert pid
        return pid

    def _on_thread(self, step: Callable[[], int | None]) -> int | None:
        self._requests.put(step)
        result = self._results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # else each child would wake this thread too
        while True:
            step = self._requests.get()
            try:
                self._results.put(step())
            except Exception as error:
                self._results.put(error)


def _confine(ruleset: int | None, sockets: SocketRules | None) -> int | None:
    """Returns the descriptor for a broker, if there is to be one."""
    kernel.drop_privileges()
    if ruleset:
        kernel.enter_landlock(ruleset)
    if sockets is None:
        return None
    rules = seccomp.rules_for(sockets.control, network=sockets.network)
    if sockets.control is Control.ALL_OR_NOTHING:
        seccomp.install(rules)
        return None
    return seccomp.install_with_listener(rules)
