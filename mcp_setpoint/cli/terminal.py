"""Questions on the terminal. asyncio turns Ctrl-C into a cancellation, which a blocking prompt would never see."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def interruptible() -> Iterator[None]:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def confirm(question: str, *, default: bool = False) -> bool:
    with interruptible():
        return typer.confirm(question, default=default, err=True)
