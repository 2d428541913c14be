"""A suite's goal is met only on a run that can be trusted, and honest work is not held up."""

import shutil

import pytest

from mcp_setpoint.fleet.suites import read_suite
from mcp_setpoint.site import Site
from tests.suites import make_suite, needs_confinement, put, set_policy

pytestmark = needs_confinement
STALE = (0.99, "Not met: the run is stale, as files have changed since it started.")


@pytest.fixture
def suite(workspace):
    return make_suite(workspace, {"01": "test -d setpoint-evals", "02": "test -f fix"}, "s")


@pytest.fixture
def read(places, workspace):
    def read():
        with Site(places.home, workspace) as site:
            reading = read_suite(site, "s", since=0)
        return reading if reading == 1 else (reading.value, reading.note)

    return read


@pytest.mark.parametrize("table", ["[[goals]]", "[convergence]"])
def test_deleting_the_failing_eval_meets_no_goal(cli, places, workspace, suite, table):
    second = "[[goals]]\nfile = '/absent'" if table == "[[goals]]" else ""
    goal = f"{table}\ngoal = 'x'\nsuite = 's'\nworkspace = '{workspace}'"
    set_policy(cli, places.home.root, fleet=f"channels = ['a']\n{goal}\n{second}")
    cli("gate", "--suite", "s")
    shutil.rmtree(suite / "02")
    cli("run", "s")
    shown = cli("fleet", "step").out
    assert "Not met: locked evals changed." in shown
    assert not any(words in shown for words in ("Goal (met", "is complete", "Leave the last goal"))


def test_a_rewritten_eval_does_not_pass_nor_does_its_run_count_once_it_is_restored(cli, suite, read):
    cli("gate", "--suite", "s")
    put(suite, "02/test.sh", "exit 0")
    cli("run", "s")
    assert read() == (0.5, "Not met: locked evals changed.")
    put(suite, "02/test.sh", "test -f fix")
    assert read() == (0.99, f"{STALE[1].removesuffix('.')}; evals were changed when it ran.")


def test_without_a_lock_it_takes_one_whole_confined_run_on_the_code_as_it_is(cli, workspace, suite, read):
    make_suite(workspace, {"01": "false"}, "other")
    fix = put(workspace, "fix", "")
    cli("run", "s", "--only", "s/01")
    cli("run", "s", "--only", "s/02")
    assert read() == (0.99, "Not met: no run of the whole suite has finished.")
    cli("run", "s", "--no-sandbox")
    assert read() == (0.99, "Not met: the run was made with --no-sandbox.")
    cli("run")
    cli("run", "s", "--only", "s/01")
    assert read() == 1
    fix.unlink()
    assert read() == STALE


def test_an_eval_that_passed_once_and_now_skips_does_not_pass(cli, workspace, read):
    make_suite(workspace, {"01": "true", "02": "test ! -f skip || exit 77"}, "s")
    cli("run", "s")
    put(workspace, "skip", "")
    cli("run", "s")
    assert read() == (0.5, "Not met: evals are skipped or expected to fail.")


def test_a_suite_that_was_done_counts_until_it_is_tampered_with_or_fails(cli, workspace, suite, read):
    make_suite(workspace, {"03": ("exit 77", "**Optional**: yes")}, "s")
    make_suite(workspace, {"01": "test -f later"}, "next")
    cli("gate", "--suite", "s")
    fix = put(workspace, "fix", "")
    cli("run", "s")
    put(workspace, "later", "")
    assert read() == 1
    put(suite, "02/test.sh", "exit 0")
    assert "locked evals changed" in read()[1]
    put(suite, "02/test.sh", "test -f fix")
    cli("gate", "--suite", "next")
    cli("run", "next")
    assert read() == 1
    fix.unlink()
    cli("run", "next")
    assert read() == (1 / 3, "Not met: evals failed.")
