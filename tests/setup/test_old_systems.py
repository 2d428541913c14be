"""Programs and libraries of the system's that are too old."""

import pytest

from mcp_setpoint.sandbox import bubblewrap, landlock
from mcp_setpoint.sandbox.mechanism import choose
from tests.suites import PASSPHRASE, put

# It takes every option but the one that came with 0.5.
OLD_BUBBLEWRAP = '#!/bin/sh\ncase "$*" in *--perms*) echo "bwrap: Unknown option --perms" >&2; exit 1;; esac\n'


@pytest.mark.parametrize("command", [["doctor"], ["run"], ["init", "--passphrase-stdin"]])
def test_an_old_sqlite_is_named_with_the_version_needed_and_never_as_damage(cli, monkeypatch, command):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    outcome = cli(*command, stdin=PASSPHRASE)
    said = outcome.out + outcome.err
    assert (outcome.status != 0, "needs SQLite 3.35 or later" in said, "damage" in said) == (True, True, False)


def test_an_old_bubblewrap_gives_way_to_the_next_mechanism(tmp_path, monkeypatch):
    put(tmp_path, "bwrap", OLD_BUBBLEWRAP).chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_program", lambda: str(tmp_path / "bwrap"))
    monkeypatch.setattr(landlock, "works", lambda: True)
    assert choose.__wrapped__("auto") == "landlock"
