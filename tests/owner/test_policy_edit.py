import io
import sys
from unittest import mock

import pytest

from mcp_setpoint.cli.app import run
from mcp_setpoint.home.snapshot import read_snapshot
from tests.stores import first_on_both, only_on


@pytest.fixture
def edit(cli, monkeypatch, store):
    cli("init", "--passphrase-stdin", stdin="the right words\n")
    monkeypatch.setenv("EDITOR", "false")

    def edit(editor, file="interlocks", passphrase="the right words"):
        monkeypatch.setenv("VISUAL", editor)
        return cli("policy", "edit", file, "--passphrase-stdin", stdin=passphrase)

    return edit


def forbidden(places):
    return read_snapshot(places.home)["policy"]["interlocks"]["forbid"]


def test_a_valid_edit_is_shown_and_applied(edit, places):
    outcome = edit("""echo 'forbid = ["wipe"]' >""", "Interlocks.TOML")
    assert (outcome.status, '+forbid = ["wipe"]' in outcome.out, forbidden(places)) == (0, True, ["wipe"])


@first_on_both(
    ("editor", "passphrase", "status", "said"),
    [
        ("""echo 'forbids = ["wipe"]' >""", "the right words", 1, "interlocks.toml: Unknown key 'forbids'"),
        ("""echo 'forbid = ["wipe"]' >""", "wrong", 2, "Wrong passphrase"),
        ("""echo 'forbid = ["wipe"]' >"$1"; false""", "the right words", 2, "ended with status 1"),
    ],
)
def test_an_edit_that_cannot_be_applied_is_kept(edit, places, editor, passphrase, status, said):
    outcome = edit(editor, passphrase=passphrase)
    assert (outcome.status, said in outcome.out + outcome.err, forbidden(places)) == (status, True, [])
    assert "wipe" in (places.home.policies / "interlocks.toml").read_text()


def test_no_change_needs_no_passphrase_and_an_unknown_file_opens_nothing(edit):
    assert edit("true", passphrase="").status == 0
    assert "Unknown policy file '../secrets.env'" in edit("false", "../secrets.env").err


@pytest.mark.usefixtures("edit")
@only_on("sqlite")
def test_on_a_terminal_an_invalid_edit_is_offered_again(places, workspace, monkeypatch):
    monkeypatch.setenv(
        "VISUAL", """if grep -q wipe "$1"; then echo ']' >>"$1"; else echo 'forbid = ["wipe"' >"$1"; fi; :"""
    )
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})("y\n"))
    with mock.patch("getpass.getpass", return_value="the right words"), pytest.raises(SystemExit, match="0"):
        run(["policy", "edit", "interlocks"])
    assert forbidden(places) == ["wipe"]


@only_on("sqlite")
def test_vi_is_not_started_without_a_terminal(edit):
    assert "no terminal for vi" in edit("vi").err
