"""Each suite's lock. No change of conversation or setpoint clears it.

A suite has one current lock. One that it had on another branch is shelved, under the key `SUITE//WHERE`.
"""

import json
from pathlib import Path

from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.lock import Lock, lock_from

_SHELVED_FOR = "workspace = ? AND instr(suite, ? || '//') = 1"


def by_suite(journal: Journal, workspace: Path) -> dict[str, Lock]:
    query = "SELECT suite, body FROM locks WHERE workspace = ? AND NOT instr(suite, '//') ORDER BY suite"
    return {suite: lock_from(json.loads(body)) for suite, body in journal.query(query, str(workspace))}


def live(journal: Journal, workspace: Path) -> list[Lock]:
    """On whichever branch each was taken. Only what would act on one asks git whether it belongs here."""
    rows = journal.query("SELECT body FROM locks WHERE workspace = ? AND NOT ended ORDER BY suite", str(workspace))
    return [lock_from(json.loads(body)) for (body,) in rows]


def save(journal: Journal, workspace: Path, lock: Lock) -> None:
    body = json.dumps(lock._asdict())
    journal.query("REPLACE INTO locks VALUES (?, ?, ?, ?)", str(workspace), lock.suite, not lock.holds, body)


def shelved(journal: Journal, workspace: Path, suite: str) -> list[Lock]:
    rows = journal.query(f"SELECT body FROM locks WHERE {_SHELVED_FOR} ORDER BY rowid DESC", str(workspace), suite)
    return [lock_from(json.loads(body)) for (body,) in rows]


def shelve(journal: Journal, workspace: Path, lock: Lock) -> None:
    body = json.dumps(lock._asdict())
    journal.query("REPLACE INTO locks VALUES (?, ?, TRUE, ?)", str(workspace), _shelf_key(lock), body)


def unshelve(journal: Journal, workspace: Path, lock: Lock) -> None:
    journal.query("DELETE FROM locks WHERE workspace = ? AND suite = ?", str(workspace), _shelf_key(lock))


def _shelf_key(lock: Lock) -> str:
    where = (lock.origin.checkout, lock.origin.branch) if lock.origin else ()
    return f"{lock.suite}//{json.dumps(where)}"


def remove(journal: Journal, workspace: Path, suite: str) -> None:
    """With those on its shelf."""
    journal.query("DELETE FROM locks WHERE workspace = ? AND suite = ?", str(workspace), suite)
    journal.query(f"DELETE FROM locks WHERE {_SHELVED_FOR}", str(workspace), suite)


def digests(journal: Journal) -> set[str]:
    """Of the files of every lock in the home, shelved or not."""
    return {row[0] for row in journal.query("SELECT DISTINCT value FROM locks, json_each(body, '$.files')")}


def workspaces(journal: Journal) -> list[Path]:
    """Those where a lock holds."""
    return [Path(row[0]) for row in journal.query("SELECT DISTINCT workspace FROM locks WHERE NOT ended ORDER BY 1")]
