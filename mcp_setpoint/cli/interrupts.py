"""Putting off Ctrl-C, so that a command can stop its worker and wait for the clean-up."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def noting_interrupts() -> Iterator[list[int]]:
    """Yields the signals that have come so far."""
    signals_received: list[int] = []
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda received, _: signals_received.append(received))
            stack.callback(signal.signal, number, previous)
        yield signals_received
