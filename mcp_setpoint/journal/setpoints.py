"""The setpoint in force for each conversation."""

import json
from pathlib import Path

from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.gate.setpoint import IDLE_SECONDS, WORKSPACE, Kind, Setpoint, Source


def in_force(journal: Journal, workspace: Path, now: float, used_within: float = IDLE_SECONDS) -> dict[str, Setpoint]:
    """By conversation."""
    rows = journal.query(
        "SELECT kind, name, criteria, task, source, conversation, done FROM setpoints"
        " WHERE workspace = ? AND used_at > ? ORDER BY used_at DESC",
        str(workspace),
        now - used_within,
    )
    return {
        conversation: Setpoint(
            Kind(kind), name, tuple(json.loads(criteria)), task, Source(source), conversation, bool(done)
        )
        for kind, name, criteria, task, source, conversation, done in rows
    }


def save(journal: Journal, workspace: Path, setpoint: Setpoint, now: float) -> None:
    journal.query(
        "REPLACE INTO setpoints (workspace, kind, name, criteria, task, source, conversation, done, used_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        str(workspace),
        setpoint.kind,
        setpoint.name,
        json.dumps(setpoint.criteria),
        setpoint.task,
        setpoint.source,
        setpoint.conversation,
        setpoint.done,
        now,
    )


def mark_used(journal: Journal, workspace: Path, conversation: str, now: float) -> None:
    journal.query(
        "UPDATE setpoints SET used_at = ? WHERE workspace = ? AND conversation = ? AND used_at > ?",
        *(now, str(workspace), conversation, now - IDLE_SECONDS),
    )


def keep_alive(journal: Journal, workspace: Path, conversation: str, since: float, now: float) -> None:
    """What was in force when a turn began does not lapse in it, however long it takes."""
    journal.query(
        "UPDATE setpoints SET used_at = ? WHERE workspace = ? AND conversation IN (?, ?) AND used_at BETWEEN ? AND ?",
        *(now, str(workspace), conversation, WORKSPACE, since - IDLE_SECONDS, now - IDLE_SECONDS),
    )


def mark_edited(journal: Journal, workspace: Path, conversation: str, now: float) -> None:
    mark_used(journal, workspace, conversation, now)
    journal.query(
        "UPDATE setpoints SET done = 0 WHERE workspace = ? AND conversation = ?", str(workspace), conversation
    )


def mark_done(journal: Journal, workspace: Path, suite: str, done: bool) -> None:
    journal.query(
        "UPDATE setpoints SET done = ? WHERE workspace = ? AND kind = ? AND name = ?",
        *(done, str(workspace), Kind.SUITE, suite),
    )


def end(journal: Journal, workspace: Path, conversation: str) -> None:
    journal.query("DELETE FROM setpoints WHERE workspace = ? AND conversation = ?", str(workspace), conversation)


def end_suite(journal: Journal, workspace: Path, suite: str) -> None:
    journal.query(
        "DELETE FROM setpoints WHERE workspace = ? AND kind = ? AND name = ?", str(workspace), Kind.SUITE, suite
    )
