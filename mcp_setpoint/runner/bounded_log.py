"""A log that keeps its head and its tail, however much is printed between them, and no secret."""

import os
import re
from collections.abc import Callable

from mcp_setpoint.text import as_unicode

HEAD = TAIL = 2 * 1024 * 1024
MASK = b"***"
REFUSALS = "refusals.jsonl"  # beside the logs: for each connection that was refused, its log and its destination
GAP = re.compile(r"\[(\d{1,18}) bytes of output left out\]")  # the line that stands for them
_GLIMPSE = 512
_SHORT = 512
_TELLING_START = 20  # a program may cut a secret short


class Masks:
    """Replaces secrets, none of which spans lines."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = sorted(map(os.fsencode, secrets), key=len, reverse=True)
        starts = dict.fromkeys(secret[:_TELLING_START] for secret in self._secrets)
        self._start = re.compile(b"|".join(map(re.escape, starts)))

    def apply(self, data: bytes, *, is_all: bool) -> tuple[bytes, bytes]:
        """What is settled, masked; and the rest, which could begin a secret that later output completes."""
        if not self._secrets:
            return data, b""
        settled = len(data)
        if not is_all:
            longest = len(self._secrets[0])
            settled = max(data.rfind(b"\n") + 1, len(data) - longest)
        pieces = []
        done = 0
        while found := self._start.search(data, done):
            if found.start() >= settled:
                break
            pieces += [data[done : found.start()], MASK]
            done = found.start() + self._length(data, found.start())
        settled = max(settled, done)
        return b"".join([*pieces, data[done:settled]]), data[settled:]

    def in_text(self, text: str) -> str:
        return self.apply(as_unicode(text).encode(), is_all=True)[0].decode(errors="replace")

    def _length(self, data: bytes, at: int) -> int:
        beginning_here = (secret for secret in self._secrets if data.startswith(secret[:_TELLING_START], at))
        pairs = ([secret, data[at : at + len(secret)]] for secret in beginning_here)
        return max(len(os.path.commonprefix(pair)) for pair in pairs)  # noqa: RUF071 (these are no paths)


def open_log(name: str, folder: int | None = None) -> int:
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600, dir_fd=folder)


def append_to_log(path: str, data: bytes) -> None:
    descriptor = open_log(path)
    try:
        os.write(descriptor, data)
    finally:
        os.close(descriptor)


class BoundedLog:
    """Opening its file is slow for a confined thread. So a short log stays `unwritten`, unless `open` is called."""

    def __init__(self, open_file: Callable[[], int], masks: Masks, tap: Callable[[bytes], None] | None = None) -> None:
        self._open_file = open_file
        self._tap = tap  # gets all of the output, masked
        self._fd: int | None = None
        self.unwritten = b""
        self._masks = masks
        self._unsettled = b""
        self._room = HEAD
        self._tail = bytearray()
        self._dropped = 0
        self._end = b""

    def open(self) -> None:
        self._fd = self._open_file()

    def _append(self, data: bytes) -> None:
        self.unwritten += data
        if self._fd is None and len(self.unwritten) > _SHORT:
            self.open()
        if self._fd is not None:
            os.write(self._fd, self.unwritten)
            self.unwritten = b""

    def write(self, data: bytes) -> None:
        self._end = (self._end + data[-_GLIMPSE:])[-_GLIMPSE:]
        masked, self._unsettled = self._masks.apply(self._unsettled + data, is_all=False)
        self._keep(masked)

    def _keep(self, data: bytes) -> None:
        if self._tap and data:
            self._tap(data)
        head, rest = data[: self._room], data[self._room :]
        if head:
            self._append(head)
            self._room -= len(head)
        self._tail += rest
        excess = len(self._tail) - TAIL
        if excess > 0:
            del self._tail[:excess]
            self._dropped += excess

    def close(self) -> str:
        """Finish the file, and return its last line, unmasked: that is for judging, and not for showing."""
        masked, _ = self._masks.apply(self._unsettled, is_all=True)
        self._keep(masked)
        rest = b""
        if self._dropped:
            rest += f"\n[{self._dropped} bytes of output left out]\n".encode()
        rest += self._tail
        if self._end and not self._end.endswith(b"\n"):
            rest += b"\n"
        if rest:
            self._append(rest)
        if self._fd is not None:
            os.close(self._fd)
        return self._end.rstrip().rpartition(b"\n")[2].decode(errors="replace")
