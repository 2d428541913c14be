"""The owner's folder, and where things are in it. Hooks import this: standard library only."""

import os
from pathlib import Path


class Home:
    def __init__(self, root: Path) -> None:
        self.as_given = root.expanduser().absolute()
        self.root = self.as_given.resolve()
        self.policies = self.root / "policies"
        self.tools = self.root / "tools"
        self.secrets = self.root / "secrets.env"
        self.applied = self.root / "applied"
        self.snapshot = self.applied / "policy.json"
        self.ledger = self.root / "ledger.sqlite"
        self.database = self.root / "database.url"  # where this is, the ledger is on PostgreSQL
        self.journal = self.root / "journal.sqlite"
        self.nudges = self.root / "nudges.json"
        self.runs = self.root / "runs"
        self.crashes = self.root / "crashes"

    def run_folder(self, number: int) -> Path:
        return self.runs / f"r{number}"

    def has_ledger(self) -> bool:
        """Or should have: a snapshot is only ever written from one."""
        return self.snapshot.exists() or self.has_database() or self.ledger.exists()

    def has_database(self) -> bool:
        return os.path.lexists(self.database)  # a link that leads nowhere must not mean SQLite

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)


def find_home(given: Path | None = None) -> Home:
    if chosen := given or os.environ.get("MCP_SETPOINT_HOME"):
        return Home(Path(chosen))
    import platformdirs  # hooks are always given the home, and skip this import

    return Home(platformdirs.user_data_path("mcp-setpoint"))
