"""The receipts that the user was given, by repository. What one holds is for the gate to say."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from mcp_setpoint.journal.journal import Journal

MOST_KEPT = 2000  # for each repository
_LARGEST_ID = 2**63 - 1
# One step in the index for each repository, however many receipts it has.
_REPOSITORIES = """
WITH RECURSIVE found (path) AS (
    SELECT min(repository) FROM receipts
    UNION ALL SELECT (SELECT min(repository) FROM receipts WHERE repository > path) FROM found WHERE path IS NOT NULL
)
SELECT path FROM found WHERE path IS NOT NULL
"""


class Row(NamedTuple):
    id: int
    repository: Path
    body: dict[str, Any]


def add(journal: Journal, repository: Path, receipt: dict[str, Any]) -> int:
    path = str(repository)
    [(id,)] = journal.query("INSERT INTO receipts VALUES (NULL, ?, ?) RETURNING id", path, json.dumps(receipt))
    oldest_kept = "SELECT id FROM receipts WHERE repository = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    journal.query(f"DELETE FROM receipts WHERE repository = ? AND id < ({oldest_kept})", path, path, MOST_KEPT - 1)
    return int(id)


def between(journal: Journal, repository: Path, since: float, until: float) -> list[dict[str, Any]]:
    """Newest first."""
    in_time = "repository = ? AND json_extract(body, '$.at') BETWEEN ? AND ?"
    rows = journal.query(f"SELECT body FROM receipts WHERE {in_time} ORDER BY +id DESC", str(repository), since, until)
    return [json.loads(body) for (body,) in rows]


def replace(journal: Journal, id: int, receipt: dict[str, Any]) -> None:
    journal.query("UPDATE receipts SET body = ? WHERE id = ?", json.dumps(receipt), id)


def set_details(journal: Journal, id: int, details: dict[str, Any]) -> None:
    """They are apart from the receipt, which is read far more often, and go when it does."""
    journal.query("REPLACE INTO receipt_details SELECT id, ? FROM receipts WHERE id = ?", json.dumps(details), id)


def details(journal: Journal, id: int) -> dict[str, Any] | None:
    rows = journal.query("SELECT body FROM receipt_details WHERE receipt = ?", id)
    return json.loads(rows[0][0]) if rows else None


def find(journal: Journal, id: int) -> Row | None:
    return next(iter(_rows(journal, "id = ?", id)), None)


def page(journal: Journal, repository: Path | None, before: int | None, size: int) -> list[Row]:
    """Newest first, of one repository or of all."""
    older = "id < ? ORDER BY id DESC LIMIT ?"
    bounds = (_LARGEST_ID if before is None else before, size)
    if repository is None:
        return _rows(journal, older, *bounds)
    return _rows(journal, f"repository = ? AND {older}", str(repository), *bounds)


def repositories(journal: Journal) -> list[Path]:
    return [Path(path) for (path,) in journal.query(_REPOSITORIES)]


def _rows(journal: Journal, where: str, *values: object) -> list[Row]:
    rows = journal.query(f"SELECT id, repository, body FROM receipts WHERE {where}", *values)
    return [Row(id, Path(repository), json.loads(body)) for id, repository, body in rows]


def newest_first(journal: Journal, repository: Path) -> list[dict[str, Any]]:
    rows = journal.query("SELECT body FROM receipts WHERE repository = ? ORDER BY id DESC", str(repository))
    return [json.loads(body) for (body,) in rows]
