from xml.etree import ElementTree

import pytest

from mcp_setpoint.evals.worker import RUNS_WITH_LOGS
from mcp_setpoint.journal import runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.history import PastRun, trend
from tests.suites import make_suite, put, verdicts

EVERY_THIRD_FAILS = "mkdir -p .cache; echo >>.cache/n; [ $(($(wc -l <.cache/n) % 3)) != 0 ]"


def test_fixed_and_regressed_are_about_edits(cli, workspace):
    make_suite(workspace, {"a": "test -e flag", "b": "test ! -e flag"})
    cli("run")
    put(workspace, "flag", "")
    report = cli("run", "--json").json
    assert (report["fixed"], report["regressed"], report["flaky"]) == (["a"], ["b"], [])
    assert verdicts(cli("run", "--failed", "--json").json) == {"b": "FAIL"}


def test_a_verdict_that_changes_on_the_same_code_is_flaky_and_fails_a_repeat(cli, workspace):
    make_suite(workspace, {"luck": EVERY_THIRD_FAILS, "steady": "true"})
    outcome = cli("run", "--repeat", "4")
    assert outcome.status == 1
    assert "Flaky: luck (passed in 3/4 recent runs)" in outcome.out
    assert "Fixed" not in cli("report").out


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (["abc"], None),
        (["abc", "ab"], "converging"),
        (["a", ""], "converging"),
        (["a", "ab"], "regressing"),
        (["ab", "ab"], None),
        (["ab", "ab", "ab"], "stalled"),
        (["a", "b", "a"], "oscillating"),
        (["a", "a", "", "a"], "regressing"),
    ],
)
def test_the_watchdog_names_where_the_attempts_are_heading(failing, expected):
    assert trend([PastRun(str(n), {e: e not in red for e in "abc"}) for n, red in enumerate(failing)]) == expected


def test_a_new_eval_that_fails_is_no_regression():
    assert trend([PastRun("1", {"a": True}), PastRun("2", {"a": True, "new": False})]) is None


def test_running_again_without_an_edit_is_no_attempt():
    assert trend([PastRun("same", {"a": False})] * 5) is None


def test_three_attempts_that_fail_alike_are_called_stalled(cli, workspace):
    make_suite(workspace, {"a": "test -e never"})
    for attempt in range(3):
        put(workspace, "app.txt", str(attempt))
        report = cli("run", "--json").json
    assert report["trend"] == "stalled"
    assert "three attempts" in report["next"]


def test_junit_counts_what_the_run_counts_and_keeps_text_as_text(cli, workspace, tmp_path):
    make_suite(
        workspace, {"a": "true", "b": "printf 'error: <x> & \\1\\357\\277\\276'; exit 1", "c": "exit 77", "d": ""}
    )
    cli("run", "--junit", tmp_path / "out/junit.xml")
    root = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["4", "1", "1", "1"]
    assert root.find(".//testcase[@name='b']/failure").get("message").startswith("error: <x> &")


def test_strict_fails_a_skip(cli, workspace):
    make_suite(workspace, {"a": "true", "b": "exit 77"})
    assert [cli("run").status, cli("run", "--strict").status] == [0, 1]


def test_old_logs_are_pruned_and_their_reports_stay(cli, workspace, places):
    make_suite(workspace, {"a": "true"})
    cli("run")
    with Journal(places.home) as journal:
        [first] = runs.recent(journal, workspace)
        for _ in range(RUNS_WITH_LOGS - 1):
            runs.end(journal, runs.begin(journal, workspace, None, "", "off", first.terms, 0).number, "finished", 0)
    assert cli("log", "a", "--run", "r1").status == 0
    cli("run")
    assert "pruned" in cli("log", "a", "--run", "r1").err
    assert cli("report", "r1", "--json").json["totals"]["passed"] == 1


def test_a_moved_home_keeps_its_logs(cli, workspace, places, tmp_path):
    make_suite(workspace, {"a": "echo 'error: no table'; exit 1"})
    cli("run")
    moved = places.home.root.rename(tmp_path / "moved")
    assert "error: no table" in cli("log", "a", "--home", moved).out
    assert cli("report", "--json", "--home", moved).json["evals"][0]["log"] == str(moved / "runs/r1/a.log")


def test_a_new_journal_does_not_read_the_old_ones_logs(cli, workspace, places):
    make_suite(workspace, {"a": "echo 'AssertionError: the old cause'; false"})
    cli("run")
    for file in places.home.root.glob(f"{places.home.journal.name}*"):
        file.unlink()
    make_suite(workspace, {"a": "echo 'the new one'; false"})
    assert "the old cause" not in cli("run").out
    assert any("the old cause" in log.read_text() for log in places.home.runs.rglob("*.log"))
