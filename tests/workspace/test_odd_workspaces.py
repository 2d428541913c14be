"""A workspace that git refuses, that is nested very deep, or that holds files of odd dates and sizes."""

import os

import pytest

from mcp_setpoint.workspace.folders import make_folders, remove
from tests.chat import Chat
from tests.gate.test_measured_turns import TAX, connect
from tests.suites import commit, make_suite, needs_confinement, put
from tests.verify.shops import python_shop

FREE = (None, None, None)
DEEP = "/".join("d" * 1050)  # more than Python recurses
DIGS = f'cd "$TMPDIR" && mkdir -p {DEEP}/{DEEP}'  # and more than a path can hold


@pytest.fixture
def deep(workspace, tmp_path):
    def make(top):
        make_folders(workspace / top / DEEP)
        return put(workspace, f"{top}/{DEEP}/a.txt", "one")

    yield make
    remove(tmp_path)  # pytest could not


def test_folders_of_any_depth_are_watched_locked_and_cleared_away(cli, workspace, deep):
    make_suite(workspace, {"digs": DIGS})
    fixture = deep("setpoint-evals/shop/digs")
    assert cli("gate", "--suite", "shop").status == 0
    assert cli("run", "--json").json["done"] is True
    fixture.write_text("two")
    report = cli("report", "--json").json
    assert (report["done"], len(report["stale_files"]), len(report["changed_evals"])) == (False, 1, 1)


@needs_confinement
def test_a_turn_is_measured_beside_a_deep_folder_and_a_huge_file(places, workspace, deep):
    python_shop(workspace)
    connect(places)
    chat = Chat(places, None, "one")
    chat.says("add a tax function to cart.py")
    assert not chat.writes(next(workspace.glob("**/shop/cart.py")), TAX)
    assert not chat.runs("./generate")
    deep(".data")
    os.truncate(put(workspace, "dump.bin", ""), 900 << 30)
    assert "KEPT" in chat.stops().notice


def test_a_huge_file_does_not_let_a_red_turn_end(chat):
    chat.says("make shop pass")
    chat.runs("./download")
    chat.calls("run_evals")
    os.truncate(put(chat.root, "dump.bin", ""), 900 << 30)
    assert "dump.bin" in chat.stops().block


def test_a_huge_file_that_git_tracks_is_not_read_either(cli, workspace):
    put(workspace, "dump.bin", "small")
    commit(workspace)
    os.truncate(workspace / "dump.bin", (900 << 30) + 1)
    assert "dump.bin has over 1 GB" in cli("verify", "--json").json["reason"]


def test_a_file_dated_in_the_future_has_not_changed_in_every_turn(chat):
    os.utime(put(chat.root, "app.py", "x"), (4e9, 4e9))
    chat.says("Hello")
    chat.runs("./look")
    assert chat.stops() == FREE


def test_a_file_that_the_user_had_deleted_is_not_laid_to_the_shell(chat):
    put(chat.root, "app.py", "x")
    commit(chat.root)
    (chat.root / "app.py").unlink()
    chat.says("Hello")
    chat.runs("./take-notes")
    put(chat.root, "NOTES.md", "x")
    assert chat.stops() == FREE


@pytest.fixture(params=["another owner", "a broken index"])
def reason(request, workspace, monkeypatch):
    make_suite(workspace, {"easy": "true"})
    commit(workspace)
    if request.param == "another owner":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        return "git config --global --add safe.directory"
    put(workspace, ".git/index", "broken" * 20)
    return "index file corrupt"


def test_where_git_refuses_evals_still_run_and_its_reason_is_told(cli, reason):
    assert cli("gate", "--suite", "shop").status == 0
    report = cli("run", "--json").json
    assert report["done"] is True
    assert reason in report["notes"][0]
    verified = cli("verify", "--json").json
    assert verified["verdict"] == "unknown"
    assert reason in verified["reason"]
    assert reason in cli("run", "--against", "HEAD").err
