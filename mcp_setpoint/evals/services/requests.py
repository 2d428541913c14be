"""How an eval asks for a service to be stopped or started: a line on a FIFO in its tmp, and a file for the answer.

The worker is not confined, and the eval can put anything in that folder. So the worker opens it before anything of the
suite runs, keeps the descriptors, and only ever creates new files there.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

VARIABLE = "SETPOINT_SERVICES"  # the folder, for helpers.sh; or one of these words for why there is none
IN_PARALLEL = "parallel"
OUT_OF_REACH = "unreachable"
_REQUEST = re.compile(r"([0-9a-f]{16}) (start|stop|restart) ([^ ]*) (KILL|)")


class Request(NamedTuple):
    id: str
    action: str
    service: str
    kill: bool


class Requests:
    def __init__(self, scratch: Path, scratch_as_seen: str) -> None:
        name = f".services-{os.urandom(6).hex()}"  # `rm -rf "$TMPDIR"/*` leaves a dot folder
        self.folder_as_seen = f"{scratch_as_seen}/{name}"
        (scratch / name).mkdir(mode=0o700)
        os.mkfifo(scratch / name / "requests", 0o600)
        self._folder = os.open(scratch / name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._fifo = os.open("requests", os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=self._folder)

    def fileno(self) -> int:
        return self._fifo

    def take(self) -> list[Request]:
        """Those that are waiting. Each was written at once, and one read empties a FIFO."""
        try:
            lines = os.read(self._fifo, 1 << 20).decode(errors="replace").split("\n")
        except BlockingIOError:
            return []
        matches = filter(None, map(_REQUEST.fullmatch, lines))
        return [Request(match[1], match[2], match[3], kill=bool(match[4])) for match in matches]

    def answer(self, request: Request, problem: str | None) -> None:
        """One line, which is empty if it was done."""
        with contextlib.suppress(OSError):  # the eval has spoilt the folder, and waits until its time limit
            descriptor = os.open(request.id, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._folder)
            with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
                file.write(f"{problem or ''}\n")

    def close(self) -> None:
        os.close(self._fifo)
        os.close(self._folder)
