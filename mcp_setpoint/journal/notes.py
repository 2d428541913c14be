"""What agents leave for later conversations and for the owner: lessons, reports of being blocked, and patches."""

from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.text import one_line

_BLOCKS = (
    "SELECT id, workspace, setpoint, reason, at, EXISTS ("
    " SELECT 1 FROM patches WHERE patches.workspace = blocks.workspace AND patches.conversation = blocks.conversation"
    ") FROM blocks"
)


class Lesson(NamedTuple):
    id: int
    text: str
    times: int


class BlockedReport(NamedTuple):
    id: int
    workspace: str
    setpoint: str | None
    reason: str
    at: float
    patch_waits: bool = False

    def told(self, width: int) -> str:
        """Its reason on one line, and what the user can do about its patch for as long as that waits."""
        step = " `mcp-setpoint accept` shows and applies its patch." if self.patch_waits else ""
        return one_line(self.reason, width) + step


class ProposedPatch(NamedTuple):
    conversation: str
    setpoint: str | None  # the suite that the agent was working to
    reason: str
    patch: str


def lessons(journal: Journal, repository: Path, workspace: Path) -> list[Lesson]:
    """The most often noted first, then the newest. Release 0.1.0 kept a worktree's under its own path."""
    query = "SELECT id, text, times FROM lessons WHERE workspace IN (?, ?) ORDER BY times DESC, noted_at DESC"
    return [Lesson(*row) for row in journal.query(query, str(repository), str(workspace))]


def add_lesson(journal: Journal, workspace: Path, text: str, now: float) -> None:
    journal.query(
        "INSERT INTO lessons (workspace, text, noted_at) VALUES (?, ?, ?)"
        " ON CONFLICT (workspace, text) DO UPDATE SET times = times + 1, noted_at = excluded.noted_at",
        *(str(workspace), text, now),
    )


def remove_lesson(journal: Journal, lesson: int) -> None:
    journal.query("DELETE FROM lessons WHERE id = ?", lesson)


def add_block(
    journal: Journal, workspace: Path, conversation: str, setpoint: str | None, reason: str, now: float
) -> None:
    journal.query(
        "REPLACE INTO blocks (workspace, conversation, setpoint, reason, at) VALUES (?, ?, ?, ?, ?)",
        *(str(workspace), conversation, setpoint, reason, now),
    )


def clear_block(journal: Journal, workspace: Path, conversation: str) -> None:
    journal.query("DELETE FROM blocks WHERE workspace = ? AND conversation = ?", str(workspace), conversation)


def blocks(journal: Journal, since: float) -> list[BlockedReport]:
    """Of every workspace, newest first, less those that the owner has dismissed."""
    query = f"{_BLOCKS} WHERE at > ? AND NOT dismissed ORDER BY id DESC"
    return [BlockedReport(*row) for row in journal.query(query, since)]


def dismiss_block(journal: Journal, id: int) -> bool:
    """Whether it was still there. It stays on record, since it is also what lets its agent stop."""
    return bool(journal.query("UPDATE blocks SET dismissed = 1 WHERE id = ? AND NOT dismissed RETURNING id", id))


def block_since(journal: Journal, workspace: Path, conversation: str, since: float) -> BlockedReport | None:
    query = f"{_BLOCKS} WHERE workspace = ? AND conversation = ? AND at > ?"
    rows = journal.query(query, str(workspace), conversation, since)
    return BlockedReport(*rows[0]) if rows else None


def add_patch(journal: Journal, workspace: Path, proposed: ProposedPatch) -> None:
    journal.query("REPLACE INTO patches VALUES (?, ?, ?, ?, ?)", str(workspace), *proposed)


def patches(journal: Journal, workspace: Path) -> list[ProposedPatch]:
    """Newest first."""
    query = "SELECT conversation, setpoint, reason, patch FROM patches WHERE workspace = ? ORDER BY rowid DESC"
    return [ProposedPatch(*row) for row in journal.query(query, str(workspace))]


def remove_patch(journal: Journal, workspace: Path, proposed: ProposedPatch) -> None:
    journal.query("DELETE FROM patches WHERE workspace = ? AND patch = ?", str(workspace), proposed.patch)


def remove_patches_for(journal: Journal, workspace: Path, suite: str) -> None:
    journal.query("DELETE FROM patches WHERE workspace = ? AND setpoint = ?", str(workspace), suite)
