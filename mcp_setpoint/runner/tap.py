"""A pipe on which a supervisor passes a job's output to the worker, each piece with the time at which it came."""

import contextlib
import os
import struct
import time
from collections.abc import Iterator

_HEADER = struct.Struct("dI")


def write_tap(descriptor: int, data: bytes) -> None:
    unwritten = _HEADER.pack(time.monotonic(), len(data)) + data
    with contextlib.suppress(BrokenPipeError):  # the worker was killed, and the job must still be ended
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]


def read_tap(descriptor: int) -> Iterator[tuple[float, bytes]]:
    with open(descriptor, "rb") as pipe:
        while len(header := pipe.read(_HEADER.size)) == _HEADER.size:
            at, size = _HEADER.unpack(header)
            yield at, pipe.read(size)
