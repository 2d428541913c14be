"""What locked files held, by digest, for the diff of a later change. Hooks import this: standard library only.

It is apart from the journal, which the agent can read. A lock holds without it, so it may be deleted at any time.
"""

import contextlib
import sqlite3
import time
import zlib
from collections.abc import Collection, Iterable, Iterator

from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.evals.versions import Version, is_unreadable

SPARED_SECONDS = 3600  # a copy is made just before its lock is saved, and is not to be pruned in between
_PATIENCE = 2.0  # seconds
_SET_UP = """
PRAGMA auto_vacuum = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS copies (digest TEXT PRIMARY KEY, kept_at REAL, size INTEGER, link BLOB, content BLOB);
"""


class LockedCopies:
    """No fault is raised: it only means that a copy is not there, which the diff then says."""

    def __init__(self, home: Home) -> None:
        self._file = home.locked / "copies.sqlite"

    def lacking(self, digests: Collection[str]) -> set[str]:
        held = set()
        with self._opened() as database:
            held = {digest for (digest,) in database.execute("SELECT digest FROM copies")}
        return set(digests) - held

    def keep(self, versions: Iterable[tuple[str, Version]]) -> None:
        """Each with its digest. One that has no content is kept for its size."""
        rows = []
        for digest, version in versions:
            packed = None if version.content is None else zlib.compress(version.content, 1)
            rows.append((digest, time.time(), version.size, version.link, packed))
        with self._opened() as database:
            database.executemany("REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", rows)

    def find(self, digests: Iterable[str], most_bytes: int) -> dict[str, Version]:
        """The smallest first, and only those that are still what their digest says."""
        found = {}
        wanted = set(digests)
        with self._opened() as database:
            for digest, size in database.execute("SELECT digest, size FROM copies ORDER BY size").fetchall():
                if digest not in wanted:
                    continue
                if size and size > most_bytes:
                    found[digest] = Version(size=size, why_not="is too large")
                elif version := _read(database, digest):
                    found[digest] = version._replace(size=size)
                    most_bytes -= len(version.content or b"")
        return found

    def forget(self, digests: Iterable[str]) -> None:
        with self._opened() as database:
            database.executemany("DELETE FROM copies WHERE digest = ?", [(digest,) for digest in digests])

    def forget_all_but(self, needed: Collection[str]) -> None:
        old = []
        with self._opened() as database:
            rows = database.execute("SELECT digest FROM copies WHERE kept_at < ?", [time.time() - SPARED_SECONDS])
            old = [digest for (digest,) in rows]
        self.forget(digest for digest in old if digest not in needed)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        database = self._connect()
        with contextlib.suppress(sqlite3.Error), contextlib.closing(database), database:
            yield database

    def _connect(self) -> sqlite3.Connection:
        """Where the file cannot be used, an empty database stands in. A damaged one is begun anew the next time."""
        try:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            if not self._file.exists():  # to open and close it would drop the locks of this process's other threads
                self._file.touch(0o600)
            database = sqlite3.connect(self._file, timeout=_PATIENCE)
            database.executescript(_SET_UP)
        except (OSError, sqlite3.OperationalError):
            return sqlite3.connect(":memory:")
        except sqlite3.DatabaseError:
            with contextlib.suppress(OSError):
                self._file.unlink()
            return sqlite3.connect(":memory:")
        return database


def _read(database: sqlite3.Connection, digest: str) -> Version | None:
    for link, packed in database.execute("SELECT link, content FROM copies WHERE digest = ?", [digest]):
        with contextlib.suppress(zlib.error, TypeError):
            version = Version(link=link, why_not="could not be read" if is_unreadable(digest) else "was binary")
            if packed is not None:
                version = Version(zlib.decompress(packed), link=link)
            return version if version.has_digest(digest) else None
    return None
