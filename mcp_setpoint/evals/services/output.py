"""What a service prints, and when. Its log has no times, and leaves out the middle of a flood."""

import bisect
import contextlib
import hashlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mcp_setpoint.rules.evals.service_notes import Logged
from mcp_setpoint.runner.bounded_log import HEAD, Masks
from mcp_setpoint.runner.tap import read_tap

if TYPE_CHECKING:
    from mcp_setpoint.rules.causes.service_errors import ErrorRecord

_MOST_UNREAD = 1 << 19  # bytes. Looking through more at once would hold up the service
_PIECE_COST = 200  # bytes that keeping one takes
_LAST_BYTES = 1 << 16
_MOST_KINDS = 500
_MOST_OF_A_KIND = 500


class _Piece(NamedTuple):
    at: float
    data: bytes
    line: int | None  # of the log, where it starts


class ServiceOutput:
    """Of one service, through all its starts."""

    def __init__(self, log: Path, masks: Masks) -> None:
        self._log, self._mask = log, masks.in_text
        self._lock = threading.Lock()
        self._unread: list[_Piece] = []
        self._unread_bytes = 0
        self._errors: dict[str, deque[Logged]] = {}
        self._last = b""
        self._next_line: int | None = 1
        self._last_at = 0.0
        self.ignored_from = float("inf")  # what it says of being stopped is no error

    @contextlib.contextmanager
    def tap(self) -> Iterator[int]:
        """A descriptor for the supervisor of one start. Leave this once that has exited."""
        with open(self._log, "rb") as log:
            self._next_line = 1 + sum(block.count(b"\n") for block in iter(lambda: log.read(1 << 20), b""))
        self._last = b""
        self.ignored_from = float("inf")
        reading, writing = os.pipe()
        reader = threading.Thread(target=self._follow, args=(reading,), daemon=True)
        reader.start()
        try:
            yield writing
        finally:
            os.close(writing)
            reader.join()

    def errors(self) -> list[list[Logged]]:
        """For each error so far, the times that it was logged."""
        with self._lock:
            self._look_for_errors()
            return [list(logged) for logged in self._errors.values()]

    def last_cause(self, *, was_killed: bool, has_died: bool = True) -> Logged | None:
        from mcp_setpoint.rules.causes.service_errors import last_cause

        lines = self._last.decode(errors="replace").split("\n")
        record = last_cause(lines, was_killed=was_killed, has_died=has_died)
        if record is None:
            return None
        line = self._next_line and self._next_line - (len(lines) - 1 - record.start)
        return self._logged(record, self._last_at, line)

    def _follow(self, descriptor: int) -> None:
        size = 0
        for at, data in read_tap(descriptor):
            if at >= self.ignored_from:
                continue
            with self._lock:
                self._keep(_Piece(at, data, self._next_line))
            size += len(data)
            self._next_line = self._next_line + data.count(b"\n") if self._next_line and size <= HEAD else None

    def _keep(self, piece: _Piece) -> None:
        self._last_at = piece.at
        self._last = (self._last + piece.data)[-_LAST_BYTES:]
        self._unread.append(piece)
        self._unread_bytes += len(piece.data) + _PIECE_COST
        if self._unread_bytes > _MOST_UNREAD:
            self._look_for_errors()

    def _look_for_errors(self) -> None:
        from mcp_setpoint.rules.causes.service_errors import errors_in  # a quiet, green run never pays for its patterns

        pieces, self._unread, self._unread_bytes = self._unread, [], 0
        lines = b"".join(piece.data for piece in pieces).decode(errors="replace").split("\n")
        line_ends = list(itertools.accumulate(piece.data.count(b"\n") for piece in pieces))
        for record in errors_in(lines):
            index = min(bisect.bisect_right(line_ends, record.start), len(pieces) - 1)
            piece = pieces[index]
            within = record.start - (line_ends[index] - piece.data.count(b"\n"))
            self._note(self._logged(record, piece.at, piece.line and piece.line + within))

    def _logged(self, record: "ErrorRecord", at: float, line: int | None) -> Logged:
        """The supervisor has masked the output, but could not see a secret that JSON had escaped."""
        key = hashlib.sha256(record.key.encode(errors="replace")).hexdigest()[:16]
        return Logged(at, tuple(map(self._mask, record.cause)), key, line)

    def _note(self, logged: Logged) -> None:
        if logged.key not in self._errors and len(self._errors) == _MOST_KINDS:
            del self._errors[list(self._errors)[_MOST_KINDS // 2]]  # a flood hides neither its start nor its end
        times = self._errors.setdefault(logged.key, deque(maxlen=_MOST_OF_A_KIND))
        if not times or times[-1].at != logged.at:
            times.append(logged)
