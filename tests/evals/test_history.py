from pathlib import Path
from xml.etree import ElementTree

import pytest

from mcp_setpoint.journal import runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.history import PastRun, Reach, advances, reach_of, trend
from mcp_setpoint.rules.evals.run import Result, State, Verdict
from mcp_setpoint.rules.evals.run import Tests as Wrapped
from mcp_setpoint.verify.pruning import RUNS_WITH_LOGS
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


def failing_at(*places):
    """Attempts at one eval. Each place is the number of checks passed, and then the cause."""
    return [PastRun(str(n), {"a": False}, {}, {"a": Reach(int(at[0]), at)}) for n, at in enumerate(places)]


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ("0 1 2", "converging"),
        ("0 1 2 3 4 5 6", "converging"),
        ("0 1 1", None),
        ("0 1 1 1", "stalled"),
        ("0 1 2 0", "regressing"),
        ("0 1 2 0 2", "converging"),
        ("0 1 0 1", "oscillating"),
        ("0p 1q 0r 1s", "oscillating"),
        ("0 1 2 0 1 2 0", "oscillating"),
        ("1p 1q 1r 1s 1t", None),
        ("1p 1q 1r 1s 1t 1u", "stalled"),
        ("1p 1q 1r 1s 1t 2u", "converging"),
        ("1p 1q 1p 1q", "oscillating"),
    ],
)
def test_the_watchdog_sees_how_far_a_red_eval_got(places, expected):
    assert trend(failing_at(*places.split())) == expected


def test_failures_that_return_further_on_do_not_oscillate():
    first, second, third = failing_at("0", "1", "2")
    assert (
        trend([first, second._replace(passed={"a": False, "b": False}), third._replace(passed={"a": False, "b": True})])
        == "converging"
    )


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("order 17 is not at db:5433 (12 ms)", "order 18 is not at db:41002 (7 ms)", True),
        ("no /tmp/tmp.aBcDeF/out for u_9x2", "no /tmp/tmp.ZyXwVu/out for u_7k1", True),
        ("step 1 failed", "step 2 failed", False),
        ('File "<stdin>", line 2', 'File "<stdin>", line 3', False),
        ("make: *** [Makefile:2: check] Error 1", "make: *** [Makefile:3: check] Error 1", False),
        ('File "app.py", line 2', 'File "app.py", line 3', True),
        ("3 checks failed", "2 checks failed", False),
    ],
)
def test_only_a_number_that_says_where_an_eval_stands_changes_its_cause(one, other, is_same):
    reaches = {reach_of(Result("x", "x", Verdict.FAIL, 0, "", (cause,))) for cause in (one, other)}
    assert (len(reaches) == 1) == is_same


def test_only_new_ground_is_an_advance():
    assert advances(failing_at("0", "1", "2", "0", "2", "2x", "1")) == 2
    tests = [Wrapped(0, 2, 0, failing=("x", "y")), Wrapped(1, 1, 0, failing=("y",)), Wrapped(9, 1, 0, failing=("y",))]
    assert advances([PastRun(str(n), {"a": False}, {"a": each}) for n, each in enumerate(tests)]) == 1


def fails_again(places, codes):
    """The last run is repeated, in the journal alone, on each of these versions of the code."""
    with Journal(places.home) as journal:
        [run] = runs.recent(journal, places.workspace)
        failures = runs.results(journal, run.number)
        for code in codes:
            run = runs.begin(journal, places.workspace, run.suite, code, run.sandbox, run.terms, run.started_at)
            runs.record(journal, run.number, failures, [])
            runs.end(journal, run.number, State.FINISHED, run.started_at)


def test_a_stall_is_held_against_the_agent_that_made_the_attempts_and_no_other(chat, places):
    chat.says("make shop pass")
    chat.calls("run_evals")
    fails_again(places, ["second"] * 12 + ["third"])  # runs without an edit do not push attempts out of sight
    assert "Watchdog: stalled" in chat.says("go on").context
    assert "Watchdog" not in chat.another().another().says("What does the README say?").context

    fresh = chat.another()
    assert "Watchdog" not in fresh.says("continue").context
    fails_again(places, ["fourth", "fifth"])
    assert fresh.calls("get_report")["trend"] is None
    fails_again(places, ["sixth"])
    assert fresh.calls("get_report")["trend"] == "stalled"

    last = fresh.another().another()
    last.says("continue")
    last.writes("state", "green\n")
    assert last.calls("run_evals")["fixed"] == ["01-green"]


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
    [suite] = root
    assert [suite.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["4", "1", "1", "1"]
    assert (sorted(root.attrib), "time" in suite.attrib) == (["errors", "failures", "name", "tests", "time"], True)
    assert root.find(".//testcase[@name='b']/failure").get("message").startswith("error: <x> &")


@pytest.mark.parametrize(("evals", "why"), [({}, "There were no evals to run."), ({"a": "exit 77"}, "No eval passed.")])
def test_a_run_in_which_nothing_passed_is_a_failure_in_junit_too(cli, workspace, tmp_path, evals, why):
    make_suite(workspace, evals)
    assert cli("run", "--junit", tmp_path / "junit.xml").status == 1
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (root.get("failures"), root.find(".//failure").get("message")) == ("1", why)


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


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device here is always full")
def test_a_report_that_cannot_be_written_is_named(cli, workspace):
    make_suite(workspace, {"1": "true"})
    cli("gate", "--suite", "shop")
    for command, option in (("run", "--junit"), ("summary", "--markdown"), ("verify", "--markdown")):
        outcome = cli(command, option, "/dev/full")
        assert (outcome.status, "/dev/full cannot be written: No space left" in outcome.err) == (2, True)
