"""A worker sets up its confinement with the journal open, and must keep its locks on that."""

import os
import subprocess
import sys

from mcp_setpoint.home.home import Home
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.sandbox.credentials import credential_files

READS = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM runs'); db.close()"


def test_the_search_for_credentials_does_not_release_them(scratch_user):
    home = Home(scratch_user / ".local/share/mcp-setpoint")
    with Journal(home) as journal:
        journal.query("SELECT * FROM runs")
        credential_files({}, [], [home.root])
        subprocess.run([sys.executable, "-c", READS, home.journal], check=True)
        assert os.path.exists(f"{home.journal}-wal")  # which the last connection to close deletes
