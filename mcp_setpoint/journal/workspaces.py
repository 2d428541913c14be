"""All that the journal holds of one checkout."""

from pathlib import Path

from mcp_setpoint.journal.journal import Journal

_BY_WORKSPACE = ("runs", "setpoints", "locks", "conversations", "claims", "blocks", "patches")


def forget(journal: Journal, workspace: Path) -> None:
    """Its receipts, jobs and lessons are its repository's, and its watches the ledger's. Those stay."""
    with journal.writing():
        for table in _BY_WORKSPACE:
            journal.query(f"DELETE FROM {table} WHERE workspace = ?", str(workspace))
        journal.query("DELETE FROM accounts WHERE checkout = ?", str(workspace))
