"""`protect` means the same to the hook as to the worker that shields it from evals."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team
from mcp_setpoint.workspace.protection import protected_paths
from tests.suites import put, set_policy

FILES = (
    *("legal/terms.md", "legal/old/2020.md", "keys/site.pem", "keys/README.md", ".secret/a.PEM", "app/[id]/page.tsx"),
    *("app/x/page.tsx", "packages/a/secrets/key", "packages/a/src/main.js", "packages/b/secrets/key", "checks/1.sh"),
    *("checks/7.sh", "node_modules/tls/ca.pem", "src/legal.py", "packages/README.md"),
)


@pytest.fixture
def protect(chat, cli):
    for path in FILES:
        put(chat.root, path, "")
    put(chat.root, ".gitignore", "*.pem\n.secret")

    def apply(*patterns):
        listed = ", ".join(f"'{pattern}'" for pattern in patterns)
        set_policy(cli, chat.places.home.root, interlocks=f"protect = [{listed}]", code='gate.mode = "off"')

    return apply


def covered(chat):
    return [os.path.relpath(path, chat.root) for path in protected_paths(chat.places.home, chat.root)]


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        *((each, ["legal"]) for each in ("legal/**", "legal/*", "legal", "./legal/", "/legal", "Legal/**/*")),
        ("*.pem", [".secret/a.PEM", "keys/site.pem"]),
        ("secrets/", ["packages/a/secrets", "packages/b/secrets"]),
        ("packages/*/secrets/**", ["packages/a/secrets", "packages/b/secrets"]),
        ("packages/*/**", ["packages/a", "packages/b"]),
        ("checks/[1-5].sh", ["checks/1.sh"]),
        ("checks/[!1-5].sh", ["checks/7.sh"]),
        ("app/[id]/page.tsx", ["app/[id]/page.tsx"]),
        ("{legal/{old,new},keys/*.md}", ["keys/README.md", "legal/old"]),
        ("node_modules/**/*.pem", ["node_modules/tls/ca.pem"]),
        ("absent/**", []),
    ],
)
def test_the_worker_is_given_just_what_the_hook_denies(chat, protect, pattern, paths):
    protect(pattern)
    assert covered(chat) == paths
    ours = [path for path in FILES if "node_modules" not in path or "node_modules" in pattern]
    denied = [path for path in ours if chat.writes(path)]
    assert denied == [path for path in ours if any(f"{path}/".startswith(f"{each}/") for each in paths)]


def test_a_pattern_can_point_outside_the_workspace_and_through_a_link(chat, protect, scratch_user, tmp_path):
    outside = [put(scratch_user, "notes/a.md", ""), put(tmp_path, "other/b.key", ""), put(tmp_path, "real/c", "")]
    (chat.root / "linked").symlink_to(tmp_path / "real")
    protect("$HOME/notes", "../other/*.key", "linked/**", f"{scratch_user}/notes/a.md")
    assert covered(chat) == ["linked", "../other/b.key", "../real", "../user/notes"]
    assert all(chat.writes(path) for path in outside)


def test_a_workspaces_own_name_is_no_pattern(cli, places, tmp_path):
    file = put(tmp_path, "[a-c] {x,y}/keys/site.pem", "")
    set_policy(cli, places.home.root, interlocks='protect = ["keys/*.pem"]')
    assert protected_paths(places.home, file.parents[1]) == [file]


def test_removing_a_folder_is_denied_just_when_it_holds_a_match(chat, protect):
    protect("*.pem", "packages/*/secrets/**", "src/**/*.key")
    denied = ("keys", ".secret", "packages", "packages/a", "packages/b/secrets", ".")
    assert [folder for folder in denied if not chat.runs(f"rm -rf {folder}")] == []
    free = ("legal", "node_modules", "node_modules/tls", "packages/a/src", "src", "absent")
    assert [folder for folder in free if chat.runs(f"rm -rf {folder}")] == []


def test_only_folders_that_can_hold_a_match_are_searched(chat, protect, monkeypatch):
    protect("packages/*/secrets/*.key")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(str(folder)) or scandir(folder))
    covered(chat)
    below = {os.path.relpath(folder, chat.root) for folder in listed if folder.startswith(f"{chat.root}/")}
    assert below == {"packages", "packages/a", "packages/b", "packages/a/secrets", "packages/b/secrets"}


def test_a_teams_patterns_count_and_a_damaged_copy_is_an_error(chat, protect):
    protect("keys")
    team = Team(chat.places.home, "https://team.example.invalid")
    team.keep_policy({"guards": {"protect": ["legal\\**"], "commands": {}, "tools": {}}})
    assert covered(chat) == ["keys", "legal"]
    team.cache.write_text("{")
    with pytest.raises(SetpointError, match="damaged"):
        covered(chat)


def test_a_damaged_policy_is_an_error_and_a_missing_home_protects_nothing(chat, protect):
    protect("keys")
    chat.places.home.snapshot.write_text("{")
    with pytest.raises(SetpointError, match="damaged"):
        covered(chat)
    shutil.rmtree(chat.places.home.root)
    assert covered(chat) == []


@pytest.mark.parametrize("call", ["stat", "readlink"])
def test_a_link_that_cannot_be_looked_at_is_not_taken_for_a_plain_file(chat, protect, monkeypatch, call):
    protect("legal/**")
    (chat.root / "shortcut").symlink_to("legal/terms.md")
    real = getattr(os, call)

    def failing(path, **options):
        if str(path).endswith("shortcut"):
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return real(path, **options)

    monkeypatch.setattr(os, call, failing)
    assert "Input/output error" in chat.writes("shortcut")


@pytest.mark.parametrize("release", ["this", "0.1.0"])
def test_a_hook_needs_the_library_only_for_globs_that_were_not_translated(chat, cli, release):
    put(chat.root, "setpoint-evals/shop/suite.toml", 'lock = ["checks/[1-5].sh"]')
    set_policy(cli, chat.places.home.root, interlocks='protect = ["*.{pem,key}"]')
    chat.says("make shop pass")
    if release == "0.1.0":
        snapshot = json.loads(chat.places.home.snapshot.read_text())
        del snapshot["policy"]["interlocks"]["globs"]
        chat.places.home.snapshot.write_text(json.dumps(snapshot))
    for path, denied in (("a.key", True), ("checks/2.sh", True), ("app.py", False)):
        payload = {"session_id": chat.id, "cwd": str(chat.root), "hook_event_name": "PreToolUse", "tool_name": "Write"}
        payload["tool_input"] = {"file_path": path, "content": "x"}
        command = [sys.executable, "-X", "importtime", "-m", "mcp_setpoint", "hook", "claude"]
        hook = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True)
        assert ("block" in hook.stdout, "wcmatch" in hook.stderr) == (denied, release == "0.1.0")
        assert "subprocess" not in hook.stderr
