"""A hook's input, output and time. Clients let a tool run when its hook dies or is late, so it may do neither."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` only adds enums, in 2% of a call's time
import contextlib
import os
import select
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.hooks.failing import OverdueError

MOST_PAYLOAD_BYTES = 64 << 20
_GRACE_SECONDS = 2  # for work that is told of its deadline to answer by itself


def read_input(into: bytearray, deadline: float) -> None:
    """What has come is in `into` also when this fails. The rest is drained, since a client may mind a broken pipe."""
    for chunk in _chunks(0, deadline, "The client's payload did not end in time."):
        if len(into) <= MOST_PAYLOAD_BYTES:
            into += chunk
    if len(into) > MOST_PAYLOAD_BYTES:
        raise SetpointError(f"The payload is over {MOST_PAYLOAD_BYTES >> 20} MiB.", "Send less at a time.")


def write_all(descriptor: int, content: bytes) -> None:
    while content:
        try:
            content = content[os.write(descriptor, content) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def in_a_child(work: Callable[[], bytes], deadline: float) -> bytes:
    """Only another process can answer for one that is stuck in C code, crashes there, or is killed for its memory."""
    try:
        reader, writer = os.pipe()
        child = os.fork()
    except OSError:
        return _interrupted_at(deadline, work)
    if child == 0:
        _work_and_exit(work, deadline, writer)
    os.close(writer)
    try:
        result = b"".join(_chunks(reader, deadline + _GRACE_SECONDS, "It was stuck, and ran out of time."))
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    status = _status_of(child)
    if not result.endswith(b"\0"):
        ending = f"by signal {-status}" if status < 0 else "without an answer"
        raise SetpointError(
            f"Its process ended {ending}.", "Check the free memory and disk space, and run `mcp-setpoint doctor`."
        )
    return result.removesuffix(b"\0")


def _work_and_exit(work: Callable[[], bytes], deadline: float, writer: int) -> NoReturn:
    """The result ends in a NUL, so that an empty one, which allows, is never taken for granted."""
    try:
        write_all(writer, _interrupted_at(deadline, work) + b"\0")
    finally:
        os._exit(0)


def _interrupted_at(deadline: float, work: Callable[[], bytes]) -> bytes:
    def interrupt(*_: object) -> NoReturn:
        raise OverdueError("It ran out of time.")

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 0.001))
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _status_of(child: int) -> int:
    with contextlib.suppress(ChildProcessError):  # a client that ignores SIGCHLD passes that on
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return 0


def _chunks(descriptor: int, deadline: float, when_late: str) -> Iterator[bytes]:
    while True:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0 or not select.select([descriptor], [], [], seconds_left)[0]:
            raise OverdueError(when_late)
        chunk = os.read(descriptor, 1 << 16)
        if not chunk:
            return
        yield chunk
