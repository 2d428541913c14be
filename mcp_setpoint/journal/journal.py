"""The code loop's local state. Plain sqlite3, because hooks read it on every tool call and must start fast."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.sqlite_version import require_sqlite
from mcp_setpoint.journal.schema import MIGRATIONS
from mcp_setpoint.wording import Wording

# SQLite takes only Unicode, and a name or a prompt may hold lone surrogates. Each is stored as this and its number.
_ESCAPE = "\ufdd0"


class Journal:
    """One connection. `with journal.writing():` makes what it holds a single transaction."""

    def __init__(self, home: Home, patience: float = 15.0, *, anew_if_lost: bool = False) -> None:
        require_sqlite()
        self.home, self._path = home, home.journal
        home.create()
        was_there = home.had_journal()
        must_be_there = was_there and not anew_if_lost
        if must_be_there and not self._path.exists():
            raise self._lost()
        try:
            self._db = sqlite3.connect(self._path, timeout=patience, isolation_level=None)
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        self._db.text_factory = _as_given
        self.query("PRAGMA foreign_keys = ON")
        self.query("PRAGMA synchronous = NORMAL")
        version = self._version()
        if version == 0 and must_be_there:
            raise self._lost()
        if version == 0:
            self._path.chmod(0o600)  # SQLite gives its -wal and -shm files the same
        if version != len(MIGRATIONS):
            self._migrate(patience)
        if not was_there:
            home.mark_journal()

    def query(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, [_as_stored(value) for value in values]).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.query("BEGIN IMMEDIATE")
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _migrate(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                break
            except SetpointError:  # SQLite does not wait for this lock, and first uses race for it
                if time.monotonic() > deadline or not self._path.is_file():
                    raise
                time.sleep(0.01)
        with self.writing():
            if (version := self._version()) > len(MIGRATIONS):
                raise SetpointError(f"{self._path} was written by a newer mcp-setpoint.", "Upgrade this one.")
            for statement in ";".join(MIGRATIONS[version:]).split(";"):
                self.query(statement)
            self.query(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _lost(self) -> SetpointError:
        return SetpointError(
            f"The journal {self._path}, which holds the locks and the setpoints, is missing or empty.",
            Wording(
                agent="The user puts it back, or runs `mcp-setpoint init` or `connect` for a new one.",
                person="Put it back, or run `mcp-setpoint init` or `connect` for a new one.",
            ),
        )

    def _unusable(self, error: sqlite3.Error) -> SetpointError:
        if "locked" in str(error):
            return SetpointError(f"The journal {self._path} is locked by another process.", "Try again in a moment.")
        if self._is_disk_full():  # SQLite then speaks of an I/O error, or of a file that it cannot open
            return SetpointError(f"The journal {self._path} cannot be used: its disk is full.", "Free some space.")
        return SetpointError(
            f"The journal {self._path} cannot be used: {error}.",
            "Check its permissions and the free space. "
            "If it is damaged, move it aside, and run `mcp-setpoint init` or `connect` for a new one.",
        )

    def _is_disk_full(self) -> bool:
        try:
            disk = os.statvfs(self.home.root)
        except OSError:
            return False
        return bool((disk.f_blocks and not disk.f_bavail) or (disk.f_files and not disk.f_favail))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()


def _as_stored(value: object) -> object:
    if not isinstance(value, str) or value.isascii():
        return value
    return re.sub(f"[{_ESCAPE}\ud800-\udfff]", lambda found: f"{_ESCAPE}{ord(found[0]):x}", value)


def _as_given(stored: bytes) -> str:
    text = stored.decode(errors="surrogatepass")  # which SQLite's JSON functions may give
    if _ESCAPE not in text:
        return text
    return re.sub(f"{_ESCAPE}([0-9a-f]{{4}})", lambda found: chr(int(found[1], 16)), text)
