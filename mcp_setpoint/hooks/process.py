"""A hook's input, output and time. Clients let a tool run when its hook dies or is late, so it may do neither."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` only adds enums, in 2% of a call's time
import contextlib
import os
import select
import time
from collections.abc import Callable
from typing import NoReturn

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.hooks.failing import OverdueError

MOST_PAYLOAD_BYTES = 64 << 20
_GRACE_SECONDS = 2  # for work that is told of its deadline to answer by itself
_POSTPONED = b"+"  # begins a line in which the child asks for so many more seconds. No answer begins so


class _Run:
    """This process's."""

    began = 0.0
    to_parent: int | None = None  # in a child that does the work


def seconds_used() -> float:
    """Since the payload began to be read."""
    return time.monotonic() - _Run.began if _Run.began else 0.0


def postpone_deadline(seconds: float) -> None:
    """For work that has a deadline: it now ends so many seconds from now."""
    if signal.getitimer(signal.ITIMER_REAL)[0] and _Run.began:
        signal.setitimer(signal.ITIMER_REAL, seconds)
    if _Run.to_parent is not None:
        write_all(_Run.to_parent, b"%b%f\n" % (_POSTPONED, seconds))


def read_input(into: bytearray, deadline: float) -> None:
    """What has come is in `into` also when this fails. The rest is drained, since a client may mind a broken pipe."""
    _Run.began = time.monotonic()
    while chunk := _read(0, deadline, "The client's payload did not end in time."):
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
        result = _result_from(reader, deadline)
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


def _result_from(reader: int, deadline: float) -> bytes:
    result = b""
    while chunk := _read(reader, deadline + _GRACE_SECONDS, "It was stuck, and ran out of time."):
        result += chunk
        while result.startswith(_POSTPONED) and b"\n" in result:
            seconds, _, result = result.partition(b"\n")
            deadline = time.monotonic() + float(seconds)
    return result


def _work_and_exit(work: Callable[[], bytes], deadline: float, writer: int) -> NoReturn:
    """The result ends in a NUL, so that an empty one, which allows, is never taken for granted."""
    _Run.to_parent = writer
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


def _read(descriptor: int, deadline: float, when_late: str) -> bytes:
    """Nothing, at the end."""
    seconds_left = deadline - time.monotonic()
    if seconds_left <= 0 or not select.select([descriptor], [], [], seconds_left)[0]:
        raise OverdueError(when_late)
    return os.read(descriptor, 1 << 16)
