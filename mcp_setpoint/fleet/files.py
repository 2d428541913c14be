"""Reading a fleet's own files as text. Agents can write them, and what lies beside them."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.fleet.json_stream import LOOKAHEAD


class OpenFile(NamedTuple):
    pieces: Iterator[str]
    written: float


@contextmanager
def opened(path: Path, most_bytes: int) -> Iterator[OpenFile]:
    try:
        with open(path, encoding="utf-8-sig", opener=_open_without_blocking) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise SetpointError("It is not a plain file.", "Check its path in fleet.toml.")
            if status.st_size > most_bytes:
                raise too_large(most_bytes)
            yield OpenFile(_pieces(file, status.st_size, most_bytes), status.st_mtime)
    except OSError as error:
        raise SetpointError(f"It cannot be read: {error.strerror}.", "Check its path in fleet.toml.") from error


def too_large(most_bytes: int) -> SetpointError:
    return SetpointError(f"It is over the limit of {most_bytes // 10**6} MB.", "Move its older entries elsewhere.")


def _pieces(file: TextIO, size: int, most_bytes: int) -> Iterator[str]:
    """A large file takes a while, in which it may grow or be rotated."""
    try:
        while piece := file.read(LOOKAHEAD):
            if file.buffer.tell() > most_bytes:
                raise too_large(most_bytes)
            yield piece
    except UnicodeDecodeError:
        raise SetpointError("It is not UTF-8 text.", "Save it as UTF-8.") from None
    if file.buffer.tell() < size:
        raise SetpointError("It was cut short while it was read.", "Have it replaced in one step, by renaming.")


def _open_without_blocking(name: str, flags: int) -> int:
    """A named pipe would otherwise wait for a writer."""
    return os.open(name, flags | os.O_NONBLOCK)
