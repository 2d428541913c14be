"""The receipts that the user was given, by repository. What one holds is for the gate to say."""

import json
from pathlib import Path
from typing import Any

from mcp_setpoint.journal.journal import Journal

MOST_KEPT = 2000  # for each repository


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


def find(journal: Journal, id: int) -> dict[str, Any] | None:
    return next((json.loads(body) for (body,) in journal.query("SELECT body FROM receipts WHERE id = ?", id)), None)


def newest_first(journal: Journal, repository: Path) -> list[dict[str, Any]]:
    rows = journal.query("SELECT body FROM receipts WHERE repository = ? ORDER BY id DESC", str(repository))
    return [json.loads(body) for (body,) in rows]
