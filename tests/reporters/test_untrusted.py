import json
import os

import pytest

from mcp_setpoint.reporters import junit, untrusted
from mcp_setpoint.reporters.reporting import count_so_far, plant, read_results
from tests.suites import put

REPORTS = ["events/1.jsonl", "go/10000/events", "bun/10000/report.xml"]


def read(project):
    return read_results(project.reporting, project.files, "", 0)


@pytest.mark.parametrize("report", REPORTS)
def test_a_report_that_is_no_plain_file_or_makes_no_sense_cuts_the_run_short(project, tmp_path, report):
    elsewhere = put(tmp_path, "elsewhere", '{"event":"finished"}\n')
    makers = [os.mkfifo, os.mkdir, lambda path: path.symlink_to(elsewhere), lambda path: path.touch()]
    makers.append(lambda path: (path.touch(), os.truncate(path, 2**32)))
    for content in [b"{\xff", b'{"a":' * 100_000, b'{"event":"case","outcome":[],"Package":1}', b'{"event":{}}']:
        makers.append(lambda path, content=content: path.write_bytes(content))
    for make in makers:
        project.prepare()
        path = project.reporting.folder / report
        path.parent.mkdir(exist_ok=True)
        make(path)
        results = read(project)
        assert results.cut_short
        assert (results.cases, count_so_far(project.reporting)) == ({}, 0)


def test_ids_and_causes_are_short_inert_and_free_of_the_runs_paths(project):
    project.prepare()
    project.reporting = project.reporting._replace(root_as_seen="/seen/my shop", folder_as_seen="/private/reports")
    title = "reads /seen/my shop/a.txt\n\x07\ud800 in /private/tmp8x_k/b"
    cause = f"\x1b[31mfile:///seen/my%20shop/a.js\n  at f (a.js:1:2)\n{'x' * 999}\nthird\nCannot find module 'x'"
    event = {"event": "case", "file": "/seen/my shop/a.js", "title": title, "outcome": "failed", "cause": cause}
    put(project.reporting.folder, "events/1.jsonl", json.dumps(event))
    (case,) = read(project).cases.values()
    assert case.id == r"a.js::reads a.txt\n\x07\ud800 in <tmp>/b"
    assert case.cause == ("a.js", "x" * 239 + "…", "Cannot find module 'x'")


def test_nothing_is_planted_through_a_link(project, tmp_path):
    real = tmp_path / "real"
    script = put(real, "a.test.js", 'test("a", () => {});')
    put(real, "a_test.go", "package a\n")
    (project.root / "linked").symlink_to(real)
    (project.root / "a.test.js").symlink_to(script)
    project.prepare(planted="planted_3fa9c1")
    plant(project.reporting, ["a.test.js", "linked/a.test.js", "linked/a_test.go", "../real/a.test.js"])
    assert (script.read_text(), len(os.listdir(real))) == ('test("a", () => {});', 2)


def test_reports_past_the_limit_are_not_dropped_in_silence(project, monkeypatch):
    monkeypatch.setattr(untrusted, "MOST_FILES", 2)
    project.prepare()
    for number in range(3):
        assert read(project).cut_short is None
        put(project.reporting.folder, f"events/{number}.jsonl", '{"event":"finished"}')
    assert read(project).cut_short == "The command started test runners more than 2 times."


def test_a_search_for_junit_reports_that_is_given_up_says_so(project, monkeypatch):
    monkeypatch.setattr(junit, "_MOST_FOLDERS", 3)
    project.prepare()
    project.write({"a/b/c/d/report.xml": "<testsuite/>"})
    assert read(project).cut_short == "JUnit reports cannot be looked for in more than 3 folders."


def test_a_junit_report_is_found_behind_a_long_comment(project):
    project.prepare()
    report = '<testsuite><testcase name="a"><failure/></testcase></testsuite>'
    project.write({"report.xml": f"<!-- <licence> {'x' * 5000} -->{report}"})
    assert list(read(project).cases) == ["a"]
