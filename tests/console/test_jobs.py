"""Jobs in the console, while they run and afterwards."""

import html
import re
import shutil
import subprocess

from playwright.sync_api import expect

from mcp_setpoint.journal import jobs, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.jobs.job import Job, Scores
from tests.chat import Chat
from tests.doors import PROGRAM
from tests.jobs import conftest as of_jobs
from tests.stores import only_on
from tests.suites import Sleeper, eventually, make_suite, put

pytestmark = only_on("sqlite")  # jobs are in the journal
agent, shop, work = of_jobs.agent, of_jobs.shop, of_jobs.work  # fixtures


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.partition("<main")[2])).split())


def links(browser, page, part):
    return [html.unescape(link) for link in re.findall(f'href="{browser.base}([^"#]*{part}[^"#]*)', page)]


def test_a_job_tells_all_of_its_summary_and_outlives_its_runs_and_its_workspace(browser, work, workspace, places):
    assert "mcp-setpoint work SUITE" in browser.read("/jobs")
    summary = work("echo a >> app; echo 'Added <b>a</b>.'", "echo b >> app; echo x > '<i>'; echo 'Added b.'").json
    page = browser.read("/jobs/j1")
    told = [summary["asked"], summary["next"], summary["last_words"], summary["output"], *summary["also_measured"]]
    told += ["Job j1 done", "Proven: 2 of 2 criteria", "PASS 01-a", "<i> added +1", "Last words: Added <b>a</b>."]
    told += ["r3 left 0 evals not passing · start 2", "r1 left 2 evals not passing"]
    assert [each for each in told if each not in words(page)] == []
    assert 'class="line info" d="M0.0,0.0 500.0,50.0 1000.0,100.0h0"' in page
    to_runs = links(browser, page, "/evals/r")
    assert (len(to_runs), all(map(browser.read, to_runs))) == (6, True)

    with Journal(places.home) as journal:
        runs.forget(journal, workspace, upto=3)
    shutil.rmtree(places.home.run_folder(3))
    pruned = browser.read("/jobs/j1")
    assert (links(browser, pruned, "/evals/r"), "r3 (pruned)" in words(pruned)) == ([], True)
    shutil.rmtree(workspace)
    gone = words(browser.read("/jobs/j1"))
    assert ("Its workspace is gone" in gone, "PASS 01-a" in gone, workspace.exists()) == (True, True, False)
    for path in ("j2", "j" + "9" * 30, "%00", "j1?list=nothing"):
        assert browser.send("GET", f"{browser.base}/jobs/{path}").status_code == 400


def test_a_conversations_job_is_followed_without_a_trace_and_changed_evals_are_never_green(
    browser, office, shop, places, workspace
):
    chat = Chat(places, office.call, "one")
    chat.says("make shop pass")
    assert "No run has counted yet" in browser.read("/jobs/j1")
    chat.writes("app", "a\n")
    chat.calls("run_evals")
    for number in range(130):
        put(workspace, f"notes/{number:03}", f"{number}\n")
    kept = set(places.home.verified.rglob("*"))
    page = browser.read("/jobs/j1")
    assert set(places.home.verified.rglob("*")) == kept
    assert all(each in words(page) for each in ("running", "in a conversation", "FAIL 02-b", "131 files changed"))
    [to_files] = links(browser, page, "list=files")
    [to_rest] = links(browser, browser.read(to_files), "skip=100")
    assert ("notes/129" in page, "notes/129" in browser.read(to_rest)) == (False, True)

    make_suite(workspace, {"01-a": "test -f app", "02-b": "test -f app"})
    office.cli("run")
    page = browser.read("/jobs/j1")
    assert ("unproven" in page, "PASS, on changed evals" in page, "tag good" in page) == (True, True, False)

    with Journal(places.home) as journal:
        runs.forget(journal, workspace, upto=2)
    assert "r2, is pruned" in browser.read("/jobs/j1")
    shutil.rmtree(workspace)
    assert "cannot be told" in browser.read("/jobs/j1")


def test_running_jobs_come_first_and_the_others_are_paged(browser, office, shop, places):
    Chat(places, office.call, "one").says("make shop pass")
    with Journal(places.home) as journal, journal.writing():
        running = jobs.find(journal, 1)
        for number in range(30):
            ended = running.ended("stalled", running.began_at)._replace(workspace=f"/caf\udce9/{number}")
            jobs.add(journal, ended, Scores())
    first = browser.read("/jobs")
    [older] = links(browser, first, "before=")
    listed = re.findall(r'id="job-j(\d+)"', first + browser.read(older))
    assert list(map(int, listed)) == [1, *range(31, 1, -1)]
    assert r"/caf\xe9/29" in browser.read("/jobs/j31")


def test_a_killed_job_is_not_live_even_where_that_cannot_be_recorded(browser, places, workspace):
    with Journal(places.home) as journal:
        jobs.add(journal, Job(0, str(workspace), str(workspace), "evals/shop", 1.0, pid=1, rounds=1), Scores())
        journal.query("CREATE TRIGGER refuse BEFORE DELETE ON sightings BEGIN SELECT raise(ABORT, 'full'); END")
        journal.query("INSERT INTO sightings VALUES ('(work) j1', 'work', '1', NULL, NULL, 1)")
    for path in ("/jobs", "/jobs/j1"):
        told = words(browser.read(path))
        assert ("was killed" in told, "running" in told.lower()) == (True, False)
    with Journal(places.home) as journal:
        assert jobs.find(journal, 1).outcome == "running"


def test_a_job_is_watched_until_its_process_is_killed(page, shop, agent, workspace, tmp_path):
    long_name, sleeper, go = "03-" + "long" * 30, Sleeper(), tmp_path / "go"
    make_suite(workspace, {long_name: "grep c app"})
    script = f"until [ -e {go} ]; do sleep 0.05; done; echo a >> app"
    command = [*PROGRAM, "work", "shop", "--command", agent(script, str(sleeper))]
    page.set_viewport_size({"width": 390, "height": 800})
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as working:
        try:
            next(line for line in working.stderr if b"Start 1" in line)
            page.get_by_role("link", name="Jobs").click()
            page.locator("#running").get_by_role("link", name="setpoint-evals/shop").press("Enter")
            expect(page.locator("#start-1")).to_contain_text("under way")
            go.touch()
            eventually(sleeper.alive)
            expect(page.locator("#criterion-1")).to_contain_text("passing")
        finally:
            working.kill()
    expect(page.get_by_role("heading", name="Job j1 stopped")).to_be_visible()
    expect(page).to_have_title(re.compile("Job j1, stopped"))
    expect(page.locator("#reason")).to_contain_text("was killed")
    expect(page.locator("#start-2")).to_contain_text("cut off")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name=long_name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(long_name)
