import os
import sys
import time

import pytest

from mcp_setpoint.home.crashes import MOST_FILES, keep_traceback, kept_crashes
from mcp_setpoint.home.home import Home
from tests.suites import commit, make_suite, needs_confinement, put

SECRET = "hunter2-made-up"


@pytest.fixture
def home(places):
    places.home.create()
    return places.home


def error_of(function):
    try:
        function()
    except BaseException as error:
        return error
    raise AssertionError("it did not fail")


def test_doctor_shows_a_failure_for_a_week(cli, home):
    def failures():
        return [check for check in cli("doctor", "--json").json["checks"] if check["name"] == "failure"]

    keep_traceback(home, "the eval worker", error_of(lambda: 1 / 0))
    (shown,), (crash,) = failures(), kept_crashes(home)
    assert shown["detail"].endswith("UTC, in the eval worker: ZeroDivisionError: division by zero")
    assert str(crash.file) in shown["remedy"]
    assert "1 / 0" in crash.file.read_text()
    long_ago = time.time() - 8 * 86400
    os.utime(crash.file, (long_ago, long_ago))
    assert failures() == []


@pytest.mark.parametrize(
    "error",
    [
        error_of(lambda: {}[SECRET]),
        error_of(lambda: int(f"it's {SECRET}")),
        error_of(lambda: int(SECRET.encode())),
        error_of(lambda: os.stat(f"/absent/{SECRET}")),
        RuntimeError(f"cannot reach postgresql://owner:{SECRET}@db/ledger"),
        RuntimeError(f"the statement failed\n[parameters: {SECRET}]"),
        ExceptionGroup("in a task", [KeyError(SECRET)]),
    ],
)
def test_the_values_in_a_message_are_not_kept(home, error):
    outer = RuntimeError("it went wrong")
    outer.__cause__ = error
    keep_traceback(home, "a hook", outer)
    text = kept_crashes(home)[0].file.read_text()
    assert text.count("Error: ") == 2
    assert SECRET not in text


def test_what_is_kept_is_bounded(home):
    def ping():
        pong()

    def pong():
        ping()

    for number in range(MOST_FILES + 5):
        keep_traceback(home, f"hook {number}", RuntimeError("x" * 1_000_000))
    keep_traceback(home, "a hook", error_of(ping))
    sizes = [file.stat().st_size for file in home.crashes.iterdir()]
    assert len(sizes) == MOST_FILES
    assert max(sizes) < 20_000


def test_a_failure_that_recurs_pushes_out_no_other(home):
    keep_traceback(home, "the eval worker", MemoryError())
    for _ in range(MOST_FILES + 1):
        keep_traceback(home, "a hook", RuntimeError("half an emoji: \ud83d"))
    assert sorted(crash.where for crash in kept_crashes(home)) == ["a hook", "the eval worker"]


def test_no_home_is_made_for_it(tmp_path):
    keep_traceback(Home(tmp_path / "gone"), "a hook", RuntimeError())
    assert not (tmp_path / "gone").exists()


@needs_confinement
@pytest.mark.parametrize(("command", "step"), [("run", "_run_to_end"), ("verify", "compare")])
def test_a_workers_traceback_is_kept(cli, workspace, home, monkeypatch, command, step):
    def failing(module):
        return [sys.executable, "-c", f"import {module} as worker; worker.{step} = lambda *_: 1 / 0; worker.main()"]

    monkeypatch.setattr("mcp_setpoint.runner.worker_process.own_python", failing)
    make_suite(workspace, {"a": "true"})
    commit(workspace)
    put(workspace, "app.py", "")
    assert "broke off" in cli(command, *(["--command", "true"] if command == "verify" else [])).out
    (crash,) = kept_crashes(home)
    assert ("the worker" in crash.where, "ZeroDivisionError" in crash.file.read_text()) == (True, True)
