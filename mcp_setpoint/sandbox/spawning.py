"""Starting commands from a supervisor, under Landlock's rules and the filters on sockets."""

import os
import queue
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mcp_setpoint.sandbox import kernel, seccomp
from mcp_setpoint.sandbox.seccomp import SocketControl
from mcp_setpoint.sandbox.sockets import Broker, SocketRules

# Python ignores the first two, and a client may ignore the others, which bash could then not trap for the helpers.
_MAY_BE_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGUSR1, signal.SIGUSR2)
_Result = TypeVar("_Result")


def spawn(argv: list[str], env: dict[bytes, bytes], stdin: int, output: int) -> int:
    """In a process group of its own. Returns its pid."""
    streams = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    return os.posix_spawn(
        argv[0], argv, env, file_actions=streams, setpgroup=0, setsigdef=_MAY_BE_IGNORED, setsigmask=()
    )


class ConfinedThread:
    """Landlock and seccomp bind a thread and all that it starts. So one thread is confined, once, and runs every
    command, which spares each of them a fork of Python. What that thread may not do, it asks of the main one.
    """

    def __init__(
        self, ruleset: int | None, sockets: list[Any] | None, capabilities: int, refused: Callable[[str], None]
    ) -> None:
        self._ruleset, self._capabilities, self._refused = ruleset, capabilities, refused
        self._rules = SocketRules(SocketControl(sockets[0]), *sockets[1:]) if sockets else None
        self._requests: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._failure: BaseException | None = None

    def run(self, work: Callable[[], None]) -> None:
        """Call this on the main thread. It ends as the work does."""
        threading.Thread(target=self._confine_and_do, args=(work,), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # else each child would wake this thread too
        while step := self._requests.get():
            self._results.put(step())
        if self._failure:
            raise self._failure

    def outside(self, step: Callable[[], _Result]) -> _Result:
        """For the work to call. Waking another thread costs a tenth of a short command, so it should be seldom."""
        self._requests.put(step)
        result: _Result = self._results.get()
        return result

    def _confine_and_do(self, work: Callable[[], None]) -> None:
        try:
            is_confined = self._ruleset or self._rules
            listener = _confine(self._ruleset, self._rules, self._capabilities) if is_confined else None
            if self._rules and listener is not None:
                broker = Broker(self._rules, self._refused)
                self.outside(threading.Thread(target=broker.serve, args=(listener,), daemon=True).start)
            work()
        except BaseException as error:
            self._failure = error
        self._requests.put(None)


def _confine(ruleset: int | None, sockets: SocketRules | None, capabilities: int) -> int | None:
    """Returns the descriptor for a broker, if there is to be one."""
    kernel.drop_privileges(capabilities)
    if ruleset:
        kernel.enter_landlock(ruleset)
    if sockets is None:
        return None
    rules = seccomp.rules_for(sockets.control, network=sockets.network, binds=sockets.apart)
    if sockets.control is SocketControl.ALL_OR_NOTHING:
        seccomp.install(rules)
        return None
    return seccomp.install_with_listener(rules)
