"""A suite that is done stays locked, and keeps holding through later jobs."""

import subprocess

import pytest

from tests.suites import PASSPHRASE, commit, make_suite, put, set_policy

OLD = "setpoint-evals/scheduled/01-later/test.sh"


def git(workspace, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=workspace, check=True, capture_output=True)


def finish(chat, script="grep -q later app", config=None):
    put(chat.root, "app", "later\n")
    make_suite(chat.root, {"01-later": script}, "scheduled", config)
    chat.says("make scheduled pass")
    assert chat.calls("run_evals")["done"]
    chat.stops()


def test_a_job_that_breaks_a_finished_suite_is_not_done(chat, cli, places):
    finish(chat)
    chat.says("make shop pass, and keep scheduled passing")
    assert "finished suite" in chat.writes(OLD, "true")
    chat.writes("app", "gone\n")
    red = chat.calls("run_evals")
    assert [each["name"] for each in red["evals"]] == ["01-green"]  # the finished suite waits its turn
    chat.writes("state", "green\n")
    report = chat.calls("run_evals")
    assert (report["green"], report["done"], report["totals"]["passed"]) == (False, False, 2)
    assert [(each["name"], each["stage"]) for each in report["evals"]] == [("scheduled/01-later", "finished")]
    assert "a finished suite no longer passes: scheduled/01-later" in chat.stops().block
    assert chat.calls("read_log", eval="01-later")["lines"]
    assert "2/2 passed, which is not yet done" in chat.says("continue").context

    assert "for the owner" in chat.runs("mcp-setpoint retire scheduled")
    set_policy(cli, places.home.root)
    assert cli("retire", "scheduled", "--passphrase-stdin", stdin="wrong\n").status == 2
    assert cli("retire", "scheduled", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    assert chat.calls("run_evals")["done"]
    assert not chat.writes(OLD, "true")


def test_the_watchdog_follows_the_mending_of_a_finished_eval(chat):
    finish(chat, 'for s in l a t; do grep -q $s app || exit 1; echo "$s ok"; done')
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    reports = []
    for app in ("0", "l", "l1", "l2"):
        chat.writes("app", app)
        reports.append(chat.calls("run_evals"))
    assert (reports[1]["trend"], reports[1]["further"]) == ("converging", ["scheduled/01-later"])
    assert (reports[3]["trend"], "Stop, and ask" in reports[3]["next"]) == ("stalled", True)


def test_a_finished_eval_that_is_changed_past_the_guard_is_never_done(chat):
    finish(chat)
    put(chat.root, OLD, "true")
    put(chat.root, "state", "green\n")
    for suite in ("shop", "scheduled"):
        assert OLD in chat.says(f"make {suite} pass").notice
        report = chat.calls("run_evals")
        assert (report["done"], report["changed_evals"]) == (False, [OLD])


def test_a_feature_changed_on_purpose_needs_only_an_unlock_and_then_holds_again(chat):
    finish(chat)
    chat.says("setpoint: unlock scheduled\nmake shop pass")
    for path, text in {OLD: "grep -q soon app", "app": "soon\n", "state": "green\n"}.items():
        assert not chat.writes(path, text)
    report = chat.calls("run_evals")
    assert (report["done"], report["finished"]["passed"], report["changed_in_job"]) == (True, 1, ["scheduled/01-later"])
    assert "is locked" in chat.writes(OLD, "true")


@pytest.mark.parametrize("has_commit", [True, False])
def test_one_that_cannot_run_is_not_checked_unless_the_job_is_why(chat, tmp_path, monkeypatch, has_commit):
    needs = 'test -n "${PRINTER-}" || { echo "SKIP: no printer"; exit 77; }\nsh prints || exit 77'
    monkeypatch.setenv("PRINTER", "on")
    put(chat.root, "prints", "true")
    finish(chat, needs)
    if has_commit:
        commit(chat.root)
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    chat.writes("prints", "false")
    report = chat.calls("run_evals")
    assert (report["done"], report["evals"][0]["cause"][-1]) == (False, "It passed before this job.")
    monkeypatch.delenv("PRINTER")
    assert chat.calls("run_evals")["done"]
    assert "Not checked: scheduled/01-later. It was the same before this job: SKIP: no printer" in chat.stops().notice


def test_a_service_that_the_job_has_broken_is_its_fault(chat):
    put(chat.root, "serve", 'touch "$TMPDIR/up"; sleep 60')
    finish(chat, config='[services.api]\ncommand = "sh serve"\nready = "test -e $TMPDIR/up"')
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    chat.writes("serve", "exit 3")
    report = chat.calls("run_evals")
    assert (report["done"], report["evals"][0]["verdict"]) == (False, "ERROR")
    chat.says("setpoint: unlock shop\nmake shop pass")  # it is still the same job
    assert not chat.calls("run_evals")["done"]


def test_a_package_that_the_job_has_removed_excuses_nothing(chat):
    for path, text in {".gitignore": "node_modules", "package.json": '{"dependencies": {"m": "1"}}'}.items():
        put(chat.root, path, text)
    package = put(chat.root, "node_modules/m/index.js", "")
    commit(chat.root)
    finish(chat, "test -e node_modules/m/index.js || exit 77")
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    chat.writes("package.json", "{}")
    package.unlink()
    assert not chat.calls("run_evals")["done"]


def test_an_eval_that_joins_a_finished_suite_holds_if_it_passed_before_the_job(chat):
    finish(chat)
    make_suite(chat.root, {"02-pulled": "test ! -e broken", "03-to-come": "test -e future"}, "scheduled")
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    chat.writes("broken")
    report = chat.calls("run_evals")
    assert [each["verdict"] for each in report["evals"]] == ["FAIL", "SKIP"]


def test_a_suite_that_the_user_says_to_keep_passing_holds_though_it_never_ran_here(chat):
    put(chat.root, "app", "later\n")
    make_suite(chat.root, {"01-later": "grep -q later app"}, "scheduled")
    assert "not done if it breaks" in chat.says("make shop pass, and keep scheduled passing").notice
    chat.writes("state", "green\n")
    chat.writes("app", "gone\n")
    assert chat.calls("run_evals")["finished"]["failed"] == 1


def test_one_that_is_deleted_after_an_unlock_is_named(chat):
    finish(chat)
    chat.says("setpoint: unlock scheduled\nmake shop pass")
    (chat.root / OLD).unlink()
    chat.writes("state", "green\n")
    assert chat.calls("run_evals")["changed_in_job"] == [OLD]


def test_it_follows_its_branch_into_main_and_holds_on_no_other(chat):
    commit(chat.root)
    git(chat.root, "branch", "-M", "main")
    git(chat.root, "switch", "-c", "feature")
    finish(chat)
    commit(chat.root)
    git(chat.root, "switch", "main")
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    report = chat.calls("run_evals")
    assert (report["done"], report["finished"], report["caveats"]) == (True, None, [])
    chat.stops()

    git(chat.root, "merge", "feature")
    assert "is locked" in chat.writes(OLD, "true")
    chat.says("make shop pass")
    chat.writes("app", "gone\n")
    assert chat.calls("run_evals")["finished"]["failed"] == 1


def test_evals_that_main_has_without_their_feature_do_not_stop_a_job_there(chat):
    make_suite(chat.root, {"01-later": "grep -q later app"}, "scheduled")
    put(chat.root, "app", "nothing yet\n")
    commit(chat.root)
    git(chat.root, "branch", "-M", "main")
    git(chat.root, "switch", "-c", "feature")
    finish(chat)
    commit(chat.root)
    git(chat.root, "switch", "main")
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    report = chat.calls("run_evals")
    assert (report["done"], "Not checked" in report["caveats"][0]) == (True, True)


def test_it_holds_in_a_worktree_that_is_added_later(chat, cli, tmp_path):
    finish(chat)
    commit(chat.root)
    git(chat.root, "worktree", "add", str(tmp_path / "side"))
    cli("gate", "--suite", "shop", "--workspace", tmp_path / "side")
    put(tmp_path / "side", "state", "green\n")
    put(tmp_path / "side", "app", "gone\n")
    report = cli("run", "--json", "--workspace", tmp_path / "side").json
    assert (report["done"], report["finished"]["failed"]) == (False, 1)
