"""An edit that leaves a policy's meaning alone suspends nothing. Any other does."""

import subprocess
import tomllib
from pathlib import Path

import pytest

from mcp_setpoint.home.applying import copies, departure, snapshot_of, write_snapshot
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import read_files
from mcp_setpoint.home.policy_files import FILES, check_files
from mcp_setpoint.home.snapshot import read_snapshot
from tests.console.conftest import browser  # noqa: F401 - a fixture
from tests.office import open_office
from tests.suites import put

ACTIONS = """[actions.pause]
effects = []
description = "Pause # one"
unattended = { properties = { hours = { const = 1 } } }
[actions.echo]
effects = []
run = ["tools/echo", "a", "b"]
"""
APPLIED = {
    "policies/actions.toml": ACTIONS,
    "policies/autonomy.toml": "[promoted.pause]\ndaily_cap = 3\n",
    "policies/interlocks.toml": 'forbid = ["drop_*"]\n',
    "policies/notify.toml": "# None yet.\n",
    "tools/echo": "#!/bin/sh\ncat\n",
    "tools/settings.toml": "a = 1\n",
}


def applied_to(home, texts):
    for name, text in texts.items():
        put(home.root, name, text).chmod(0o755 if name.startswith("tools/") else 0o644)
    files = read_files(home.root)
    write_snapshot(home, snapshot_of(files, check_files(files).resolved), files)
    return read_snapshot(home)


def edit(home, name, text):
    if text is None:
        (home.root / name).unlink()
    else:
        put(home.root, name, text)


@pytest.fixture
def home(places):
    return places.home


@pytest.mark.parametrize(
    ("stem", "text"),
    [
        ("actions", f"# Why.\n\n{ACTIONS}\n  # More.\n"),
        ("actions", "\ufeff" + ACTIONS.replace("\n", "\r\n")),
        ("actions", ACTIONS.replace('"', "'").replace("effects", '"effects"')),
        ("actions", "[actions.echo]" + "".join(reversed(ACTIONS.split("[actions.echo]")))),
        ("actions", f"{ACTIONS}secrets = []\ncommands = []\ntimeout = 30\n"),
        ("autonomy", "promoted = { pause = { daily_cap = 0x3 } }"),
        ("autonomy", 'timezone = "UTC"\npromoted.pause.daily_cap = 3\n[eligibility]\nwindow = 20\n'),
        ("autonomy", 'promoted.pause.daily_cap = 3\nlapse = { pending = "7 days", autonomy = "600s" }\n'),
        ("interlocks", 'protect = []\nforbid = [\n  "drop_*",  # for good\n]\n'),
        ("notify", None),
        *((stem, "# Later.\n") for stem in FILES if f"policies/{stem}.toml" not in APPLIED),
    ],
)
def test_an_edit_that_says_the_same_suspends_nothing(home, stem, text):
    applied = applied_to(home, APPLIED)
    edit(home, f"policies/{stem}.toml", text)
    assert departure(home, applied) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("policies/actions.toml", ACTIONS.replace("# one", "# two")),
        ("policies/actions.toml", ACTIONS.replace("const = 1", "const = true")),
        ("policies/actions.toml", ACTIONS.replace('"a", "b"', '"b", "a"')),
        ("policies/actions.toml", ACTIONS.replace("unattended", "# unattended")),
        ("policies/actions.toml", f"{ACTIONS}secretz = []\n"),
        ("policies/actions.toml", f"{ACTIONS}[broken"),
        ("policies/actions.toml", ACTIONS.encode() + b"# caf\xe9\n"),
        ("policies/actions.toml", ACTIONS.encode("utf-16")),
        ("policies/autonomy.toml", "[promoted.pause]\ndaily_cap = 3.0\n"),
        ("policies/autonomy.toml", 'promoted.pause.daily_cap = 3\nlapse.pending = "8d"\n'),
        ("policies/interlocks.toml", None),
        ("policies/code.toml", 'rules = ["Be kind."]\n'),
        ("policies/interlock.toml", "# Later.\n"),
        ("policies/Fleet.toml", "# Later.\n"),
        ("fleet.toml", "# Later.\n"),
        ("tools/echo", "#!/bin/sh\n# Why.\ncat\n"),
        ("tools/settings.toml", "a = 1  # why\n"),
        ("tools/empty", ""),
    ],
)
def test_any_other_edit_suspends_autonomy_and_alone_is_named(home, name, text):
    applied = applied_to(home, APPLIED)
    edit(home, "policies/notify.toml", "# Soon.\n")
    edit(home, name, text)
    assert f"unapplied changes in {name}. " in departure(home, applied)


@pytest.mark.parametrize("text", ["# Nothing.\n", None])
def test_a_copy_that_was_edited_alike_vouches_for_nothing(home, text):
    applied = applied_to(home, APPLIED)
    for folder in (home, Home(copies(home, applied["digest"]))):
        edit(folder, "policies/interlocks.toml", text)
    assert "interlocks.toml" in departure(home, applied)


def test_files_are_parsed_once_after_an_edit_and_never_before(home, monkeypatch):
    applied, parsed, loads = applied_to(home, APPLIED), [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: parsed.append(text) or loads(text))
    assert (departure(home, applied), parsed) == (None, [])
    edit(home, "policies/actions.toml", f"{ACTIONS}# {home.root}\n")
    assert ([departure(home, applied) for _ in range(3)], len(parsed)) == ([None] * 3, 2)


def test_what_an_earlier_release_applied_may_be_edited_alike(home, tmp_path):
    archive = Path(__file__).parent.parent / "releases/0.1.0.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path], check=True)
    applied = read_snapshot(home)
    for file in home.policies.iterdir():
        file.write_text(f"# Why.\n{file.read_text()}")
    with (home.policies / "actions.toml").open("a") as file:
        file.write("secrets = []\n")
    assert departure(home, applied) is None


def test_a_pattern_that_is_now_refused_may_be_commented_but_not_changed(home):
    refused = 'forbid = ["[z-a]"]\nnever_promote = []\n'
    put(home.root, "policies/interlocks.toml", refused)
    assert check_files(read_files(home.root)).problems
    applied = applied_to(home, {})
    edit(home, "policies/interlocks.toml", "# Why.\nnever_promote = []\nforbid = ['[z-a]']\n")
    assert departure(home, applied) is None
    edit(home, "policies/interlocks.toml", refused.replace("z-a", "y-a"))
    assert "interlocks.toml" in departure(home, applied)


@pytest.fixture
def office(cli, places):
    with open_office(cli, places) as office:
        yield office


def test_every_door_says_that_autonomy_carries_on(office, browser):  # noqa: F811
    for file in (office.home.policies / "actions.toml", office.home.policies / "autonomy.toml"):
        file.write_text(f"# A remark.\n{file.read_text()}")
    assert office.owner("promote", "pause", "--daily-cap", "3", "--force").status == 0
    assert office.find(office.file("pause"))["state"] == "cleared"
    assert office.cli("status", "--json").json["unapplied"] is None
    assert "unapplied" not in office.cli("doctor").out
    checked = office.cli("policy", "check").out
    assert ("same in meaning: policies/actions.toml" in checked, "Not yet applied" in checked) == (True, False)
    browser.sign_in()
    assert "autonomy carries on" in browser.read("/policy")
    assert "othing acts unattended" not in browser.read("/") + browser.read("/policy")
    assert office.owner("demote", "pause").status == 0
    assert office.cli("status", "--json").json["unapplied"] is None
    assert "# A remark." in (office.home.policies / "autonomy.toml").read_text()
    put(office.home.root, "policies/interlocks.toml", "")
    assert "Not yet applied: policies/interlocks.toml." in office.cli("policy", "check").out
    assert "Nothing acts unattended" in browser.read("/policy")
