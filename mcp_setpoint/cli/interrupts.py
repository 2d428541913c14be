"""Putting off Ctrl-C, so that a command can stop its worker and wait for the clean-up."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def noting_interrupts(*, hangup: bool = False) -> Iterator[list[int]]:
    """Yields the signals that have come so far. With `hangup` a closed terminal is one, except under nohup."""
    signals_received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hangup and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as stack:
        for number in numbers:
            previous = signal.signal(number, lambda received, _: signals_received.append(received))
            stack.callback(signal.signal, number, previous)
        yield signals_received
