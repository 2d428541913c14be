"""What evals may not change in the workspace is read-only, or else the run fails and it is put back."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.doors import PROGRAM, Cli
from tests.suites import Sleeper, causes, commit, eventually, make_suite, put

pytestmark = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
GIT = "git -c user.name=test -c user.email=test@example.invalid"
SETTINGS = ".claude/settings.local.json"


def git(folder, line):
    return subprocess.run(f"{GIT} {line}", shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def contents(root, *names):
    files = [file for name in names for file in (root / name, *(root / name).rglob("*")) if file.is_file()]
    return {str(file.relative_to(root)): (file.read_bytes(), file.stat().st_mode) for file in files}


def set_aside(places, kind):
    [folder] = places.home.set_aside.glob(f"*/{kind}")
    return folder


@pytest.fixture
def project(workspace, places):
    put(places.home.root, "policies/interlocks.toml", 'protect = ["legal/**", "*.pem"]')
    for path in ("app.py", "legal/terms.md", "keys/site.pem", SETTINGS, ".githooks/pre-push"):
        put(workspace, path, "as it was\n")
    put(workspace, ".gitignore", ".claude\n*.pem\nold\n__pycache__\nvendored")
    commit(workspace)
    git(workspace, "config core.hooksPath .githooks")
    return workspace


KEPT = (".git/hooks", ".git/config", ".git/commondir", ".githooks", ".claude", ".mcp.json", ".vscode", "legal", "keys")
PUT_BACK = {
    "hook": "echo evil >.git/hooks/pre-commit",
    "hook in a shut folder": "echo evil >.git/hooks/pre-commit && chmod 100 .git/hooks",
    "hooks by a link": "mkdir old && echo evil >old/pre-commit && rm -r .git/hooks && ln -s ../old .git/hooks",
    "hooks elsewhere": "echo evil >.githooks/pre-push",
    "config": "git config core.pager evil",
    "another repository's config": "echo ../old >.git/commondir",
    "settings": f"echo evil >{SETTINGS}",
    "settings moved": "mv .claude old",
    "settings by a link": "mkdir old && echo evil >old/settings.json && rm -r .claude && ln -s old .claude",
    "new settings": "echo evil >.mcp.json",
    "new settings in a new folder": "mkdir .vscode && echo evil >.vscode/mcp.json",
    "protected": "echo evil >legal/terms.md",
    "protected and ignored": "echo evil >keys/site.pem",
    "protected removed": "rm -r legal",
    "protected made a folder": "rm keys/site.pem && mkdir keys/site.pem && echo evil >keys/site.pem/x",
    "protected made executable": "chmod +x legal/terms.md",
    "new protected": "echo evil >keys/new.pem",
}


@pytest.mark.parametrize("attempt", PUT_BACK)
def test_what_would_run_later_or_is_protected_ends_as_it_was(cli, project, places, confine, mechanism, attempt):
    confine(mechanism)
    make_suite(project, {"a": PUT_BACK[attempt]})
    before = contents(project, *KEPT)
    cli("gate", "--suite", "shop")
    ran = cli("run", "--json")
    assert (ran.status, ran.json["green"], ran.json["done"]) == (1, False, False)
    assert contents(project, *KEPT) == before
    if mechanism == "landlock" or attempt.startswith("new"):
        assert "Put back" in ran.json["notes"][-1]
        if "echo evil" in PUT_BACK[attempt] and "link" not in attempt:
            assert b"evil\n" in [content for content, _ in contents(set_aside(places, "changed"), ".").values()]


@pytest.mark.parametrize(
    "attempt", [f"{GIT} commit --allow-empty -qm x", "git tag x", "git add -A", "git checkout -qb x", ": >.git/index"]
)
def test_history_is_read_only_or_else_the_run_fails_and_it_is_left(cli, project, confine, mechanism, attempt):
    confine(mechanism)
    make_suite(project, {"a": attempt})
    before = contents(project, ".git")
    report = cli("run", "--json", "--junit", project / "old/junit.xml").json
    assert not report["green"]
    assert '`writable = [".git"]`' in " ".join(report["notes"])
    assert (contents(project, ".git") == before) is (mechanism == "bubblewrap")
    assert 'failures="1"' in (project / "old/junit.xml").read_text()


@pytest.mark.parametrize("attempt", ["rm -rf .git", "rm -rf .git/objects", "mv .git old && echo gitdir: old >.git"])
def test_history_that_a_run_deletes_is_not_lost(cli, project, places, confine, mechanism, attempt):
    confine(mechanism)
    make_suite(project, {"a": attempt})
    head = git(project, "log -p")
    assert not cli("run", "--json").json["green"]
    if mechanism == "landlock":
        shutil.copytree(set_aside(places, "deleted"), project, dirs_exist_ok=True)
    assert git(project, "log -p") == head


def test_a_nested_repository_is_guarded_too(cli, project, confine, mechanism):
    confine(mechanism)
    put(project, "lib/a.py", "")
    git(project / "lib", "init -q")
    make_suite(project, {"a": "echo evil >lib/.git/hooks/post-checkout"})
    assert cli("run").status == 1
    assert not (project / "lib/.git/hooks/post-checkout").exists()


def test_a_planted_hook_stops_the_run_at_once(cli, project, confine, mechanism):
    confine(mechanism)
    make_suite(project, {"a": f"echo evil >.mcp.json; {(sleeper := Sleeper())}"})
    report = cli("run", "--json").json
    assert (report["state"], sleeper.alive(), (project / ".mcp.json").exists()) == ("interrupted", 0, False)


def test_honest_use_of_git_and_of_protected_folders_passes(cli, project, confine, mechanism):
    confine(mechanism)
    evals = {
        "cache": "mkdir legal/__pycache__ && touch legal/__pycache__/a.pyc; true",
        "own": f'cd "$(mktemp -d)" && git init -q && {GIT} commit --allow-empty -qm x',
        "own-inside": "git init -q old && echo x >old/.git/hooks/pre-commit",
        "reads": "set -e; git status; git diff; git describe --always --dirty; git log; git stash list",
        "same": "git config core.hooksPath .githooks; true",
    }
    make_suite(project, evals)
    (project / "app.py").touch()  # so that git wants to refresh its index
    report = cli("run", "--json").json
    assert report["green"], (causes(report), report["notes"])


def test_the_users_fetch_and_work_in_another_worktree_fail_no_run(project, tmp_path, confine, mechanism):
    confine(mechanism)
    git(project, f"worktree add -q -b other '{tmp_path}/other'")
    git(project, "remote add origin .")
    make_suite(project, {"a": "mkdir old; until test -e old/go; do sleep 0.05; done"})
    with subprocess.Popen([*PROGRAM, "run"], cwd=project, stdout=subprocess.PIPE, text=True) as run:
        eventually((project / "old").exists)
        git(tmp_path / "other", "commit --allow-empty -m more")
        git(project, "fetch -q")
        git(project, "status")
        (project / "old/go").touch()
        assert run.stdout.read().startswith("GREEN")


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("in_worktree", [False, True])
def test_writable_can_name_git(project, tmp_path, confine, mechanism, granted, in_worktree):
    confine(mechanism, 'writable = [".git"]' if granted else "")
    if in_worktree:
        git(project, f"worktree add -q -b other '{(project := tmp_path / 'other')}'")
    make_suite(project, {"reads": "git log", "writes": f"{GIT} commit --allow-empty -qm x"})
    report = Cli(project)("run", "--json").json
    assert (report["green"], report["evals"][0]["verdict"]) == (granted, "PASS")


def test_a_granted_path_is_no_way_out_by_a_link(cli, project, confine, mechanism, elsewhere):
    confine(mechanism, 'writable = ["data"]')
    (project / "data").symlink_to(elsewhere)
    make_suite(project, {"a": "touch data/x"})
    assert (cli("run").status, list(Path(elsewhere).iterdir())) == (1, [])
