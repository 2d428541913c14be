"""Suites that a prediction rests on, each as it was at filing, and the first run that met it."""

import json
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.lock import Lock, lock_from


class Watch(NamedTuple):
    workspace: str
    run: str | None
    run_started_at: float | None


def add(journal: Journal, id: str, workspace: Path, lock: Lock, now: float) -> None:
    row = (id, str(workspace), json.dumps(lock._asdict()), now)
    journal.query("INSERT INTO watches (id, workspace, lock, since) VALUES (?, ?, ?, ?)", *row)


def unmet(journal: Journal, workspace: Path, before: float) -> dict[str, Lock]:
    query = "SELECT id, lock FROM watches WHERE workspace = ? AND run IS NULL AND since < ?"
    return {id: lock_from(json.loads(lock)) for id, lock in journal.query(query, str(workspace), before)}


def meet(journal: Journal, id: str, run: str, started_at: float) -> None:
    journal.query("UPDATE watches SET run = ?, run_started_at = ? WHERE id = ?", run, started_at, id)


def find(journal: Journal, id: str | None) -> Watch | None:
    rows = journal.query("SELECT workspace, run, run_started_at FROM watches WHERE id = ?", id)
    return Watch(*rows[0]) if rows else None


def may_yet_be_met(journal: Journal, id: str | None, due: float) -> bool:
    query = (
        "SELECT 1 FROM watches JOIN runs USING (workspace)"
        " WHERE watches.id = ? AND state = 'running' AND started_at BETWEEN since AND ?"
    )
    return bool(journal.query(query, id, due))


def forget(journal: Journal, before: float) -> None:
    journal.query("DELETE FROM watches WHERE since < ?", before)
