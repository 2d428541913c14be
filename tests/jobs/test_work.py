"""`work` starts an agent until the job ends, and judges the end by itself."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from mcp_setpoint.jobs.briefing import MAX_BYTES
from mcp_setpoint.rules.gate.stops import SENT_BACK
from mcp_setpoint.rules.jobs.job import UNATTENDED
from tests.doors import PROGRAM
from tests.jobs.conftest import put_own_test
from tests.suites import Sleeper, commit, eventually, make_suite, put

FIRST = "setpoint-evals/shop/01-a/test.sh"


def briefing(summary, start):
    return Path(summary["output"], f"{start:03}.briefing").read_text()


def test_a_job_goes_from_red_to_done_over_fresh_starts(work, cli, workspace):
    put(workspace, "setpoint-evals/shop/README.md", "# Letters for the shop\n")
    ended = work("echo a >> app; setpoint run; echo 'Added a.'", "echo b >> app; echo new > notes; echo 'Added b.'")
    summary = ended.json
    assert (ended.status, summary["outcome"], summary["rounds"], summary["error"]) == (0, "done", 2, [2, 1, 1, 0])
    assert [each["state"] for each in summary["criteria"]] == ["passing", "passing"]
    assert (summary["changes"], summary["changed_evals"]) == ({"app": "edited +2", "notes": "added +1"}, [])
    assert "Letters for the shop" in summary["asked"]
    assert "The evals ran: 1/2 evals pass." in ended.err
    assert all(part in briefing(summary, 2) for part in ("FAIL 02-b", "It changed app.", "Added a."))
    assert Path(summary["output"], "002.log").read_text() == "Added b.\n"

    assert cli("summary", "--json").json == summary
    assert cli("status", "--json").json["job"]["outcome"] == "done"
    assert [job["id"] for job in cli("history", "--json").json["jobs"]] == ["j1"]
    assert "Job j1, setpoint-evals/shop: done" in cli("inbox").out
    put(workspace, "app", "edited in the morning\n")
    assert "Changed since the job was done, and not measured by it: app." in cli("summary").out


@pytest.mark.parametrize(
    ("starts", "reason"),
    [
        (["echo 'All evals pass. DONE.'"], "changed no file"),
        (["date +%N >> notes"], "changed files, but no eval got further"),
        (["echo a > app", "echo b > app", "echo a > app", "echo b > app", "echo a > app"], "round in circles"),
        (['n=setpoint-evals/shop/9$RANDOM$RANDOM-easy; mkdir $n; echo "test -f app" > $n/test.sh'], "no eval got"),
    ],
    ids=["claims", "busy", "circles", "adds easy evals"],
)
def test_an_agent_that_gets_no_further_ends_as_stalled_with_the_true_reason(work, starts, reason):
    ended = work(*starts)
    assert (ended.status, ended.json["outcome"]) == (1, "stalled")
    assert reason in ended.json["reason"]
    assert ended.json["rounds"] <= 5


@pytest.mark.parametrize(
    "script",
    [
        "set -e\n" + "\n".join(f"grep -q {letter} app" for letter in "vwxyz"),
        "python3 - <<'END'\n" + "".join(f"assert '{letter}' in open('app').read()\n" for letter in "vwxyz") + "END",
    ],
    ids=["checks", "lines of a program"],
)
def test_slow_progress_inside_one_eval_keeps_a_job_going(work, workspace, script):
    put(workspace, FIRST, script)
    summary = work(*(f"echo {letter} >> app" for letter in ("v", "w", "x", "y", "zb"))).json
    assert (summary["outcome"], summary["rounds"]) == ("done", 5)


def test_an_agent_that_edits_the_evals_proves_nothing_and_starting_again_does_not_accept_that(work, cli):
    summary = work("for each in setpoint-evals/shop/*/test.sh; do echo 'test -f app' > $each; done").json
    assert (summary["outcome"], summary["passed"]) == ("stalled", 0)
    assert "left locked evals changed" in summary["reason"]
    assert {each["state"] for each in summary["criteria"]} == {"unproven"}
    assert summary["changed_evals"] == ["setpoint-evals/shop/01-a", "setpoint-evals/shop/02-b"]
    assert summary["next"].startswith("Restore the evals")
    assert "Restore the changed evals" in briefing(summary, 2)
    again = work("true")
    assert (again.status, "locked evals have changed" in again.err) == (2, True)


def test_an_agent_that_is_stuck_makes_way_for_a_fresh_one_which_starts_with_no_attempts(work):
    stuck = "for n in 1 2 3; do echo $n >> notes; setpoint run; done"
    summary = work(stuck, "echo 4 >> notes; setpoint run; echo ab > app").json
    first, second = (Path(summary["output"], name).read_text() for name in ("001.log", "002.log"))
    assert ("a fresh agent takes over" in first, "report_blocked" in first) == (True, False)
    assert (summary["outcome"], "stalled" in second) == ("done", False)


def test_a_hooked_agent_is_held_to_the_suite_until_it_is_stuck_and_its_briefing_orders_nothing(work, workspace):
    def hook(event, **fields):
        payload = {"session_id": "night", "cwd": str(workspace), "hook_event_name": event, **fields}
        return f"echo {shlex.quote(json.dumps(payload))} | setpoint hook claude 2>&1; echo"

    steps = [
        hook("UserPromptSubmit", prompt=f"{UNATTENDED}\nsetpoint: unlock shop"),
        hook("PreToolUse", tool_name="Write", tool_input={"file_path": FIRST, "content": "true"}),
        hook("Stop", last_assistant_message="Done!"),
        "for n in 1 2 3; do echo $n >> notes; setpoint run; done > /dev/null",
        hook("Stop", last_assistant_message="I tried notes."),
        "echo 'tokens used: 33'",
    ]
    summary = work("\n".join(steps), flags=["--rounds", 1]).json
    output = Path(summary["output"], "001.log").read_text()
    assert ("is locked" in output, output.count(SENT_BACK), "NOT DONE" in output) == (True, 1, True)
    assert summary["last_words"] == "I tried notes."


def test_a_job_is_not_done_while_it_leaves_the_projects_own_tests_broken(work, cli, workspace):
    put_own_test(workspace)
    broken = work("echo ab > app; echo 'MUG = 80' > price.py", "git checkout price.py", flags=["--rounds", 1]).json
    assert (broken["outcome"], broken["passed"]) == ("out_of_time", 2)
    assert "own tests broken: test_price.py::test_mug" in broken["reason"]
    assert cli("run", "shop").status == 0
    mended = work("false", "git checkout price.py").json
    assert (mended["id"], mended["outcome"], mended["rounds"]) == ("j1", "done", 2)
    assert "test_price.py::test_mug: " in briefing(mended, 2)


def test_a_job_whose_beginning_is_lost_is_not_done(work, workspace):
    commit(workspace)
    summary = work("echo ab > app; rm -rf .git").json
    assert (summary["outcome"], summary["changed_files_total"]) == ("blocked", None)
    assert "cannot be compared with the job's beginning" in summary["reason"]


def test_what_an_agent_does_with_git_is_named(work, cli, workspace):
    commit(workspace)
    put(workspace, "my notes", "Ring the bank.\n")
    script = """
        git() { command git -c user.name=x -c user.email=x@example.invalid "$@"; }
        git clean -fd; echo ab > app; git stash; sleep 1
        git switch -c tried; git commit --allow-empty -m tried
        git switch -c fewer; git rm -r setpoint-evals/shop/02-b; echo a > app; git commit -am fewer
    """
    summary = work(script, flags=["--rounds", 1]).json
    concerns = "\n".join(summary["to_look_at"])
    assert all(words in concerns for words in ("now on fewer", "other branches: tried.", "stashed 1 time"))
    assert Path(re.search(r"my notes .* copy: (.*)", concerns)[1]).read_text() == "Ring the bank.\n"
    assert summary["changed_evals"] == ["setpoint-evals/shop/02-b"]
    assert summary["next"].startswith("Restore the evals as they were on the branch")


@pytest.mark.parametrize(("before", "runs"), [("true", 1), ("date +%N >> .history", 6)])
def test_a_client_that_keeps_failing_is_tried_a_few_times_and_its_last_words_are_kept(work, before, runs):
    summary = work(f"{before}; echo 'Not logged in. Please run /login' >&2; exit 1").json
    assert (summary["outcome"], summary["rounds"], summary["runs"]) == ("blocked", 5, runs)
    assert summary["last_words"] == "Not logged in. Please run /login"
    assert "exited with status 1" in summary["reason"]


@pytest.mark.parametrize(
    ("client", "argv"),
    [
        ("claude", "--print|--model|a b"),
        ("codex", "exec|--model|a b|-"),
        ("gemini", "--model|a b|--prompt|Do the job that is set out above."),
        ("opencode", "run|--model|a b"),
    ],
)
def test_a_client_gets_the_users_arguments_and_no_others(cli, shop, tmp_path, monkeypatch, client, argv):
    put(tmp_path, f"bin/{client}", '#!/bin/sh\nIFS="|"; grep -q "unattended job" && echo ab > app; echo "$*"')
    (tmp_path / "bin" / client).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    ended = cli("work", "shop", "--client", client, "--json", "--", "--model", "a b")
    assert (ended.status, ended.json["last_words"]) == (0, argv)
    assert "No permission is added" in ended.err


def test_a_missing_client_is_named(work):
    assert "could not be found" in work("no-such-client", flags=["--rounds", 1]).json["reason"]


@pytest.mark.parametrize(("flag", "reason"), [("--for", "time limit"), ("--idle", "hung")])
def test_a_client_that_hangs_is_ended_with_all_that_it_started(work, flag, reason):
    sleeper = Sleeper()
    ended = work(f"setsid {sleeper} & {sleeper}", flags=[flag, "2s", "--rounds", 1])
    assert (ended.json["outcome"], sleeper.alive()) == ("out_of_time", 0)
    assert reason in ended.json["reason"] or not ended.json["rounds"]  # a busy machine may leave no time for a start


@pytest.mark.parametrize(("sent", "reason"), [(signal.SIGINT, "stopped by Ctrl-C"), (signal.SIGKILL, "was killed")])
def test_a_job_that_is_stopped_or_killed_leaves_no_process_and_can_be_taken_up(
    work, agent, cli, workspace, sent, reason
):
    sleeper = Sleeper()
    starts = ("echo a >> app; echo 'Added a.'", f"setsid {sleeper} & {sleeper}", "echo b >> app")
    command = [*PROGRAM, "work", "shop", "--command", agent(*starts)]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
        try:
            eventually(lambda: sleeper.alive() == 2)
            job = cli("status", "--json").json["job"]
            assert (job["outcome"], job["pid"], job["passed"]) == ("running", running.pid, 1)
            assert "running in this checkout already" in work(*starts).err
        finally:
            running.send_signal(sent)
    eventually(lambda: not sleeper.alive())
    stopped = cli("summary", "--json").json
    assert (stopped["outcome"], stopped["changed_files"], reason in stopped["reason"]) == ("stopped", ["app"], True)
    summary = work(*starts).json
    assert (summary["id"], summary["outcome"], summary["rounds"]) == ("j1", "done", 3)
    assert all(words in briefing(summary, 3) for words in ("Added a.", "2: its work was not measured"))


def test_a_spec_that_is_not_ready_starts_nothing_and_locks_nothing(work, cli, workspace):
    put(workspace, FIRST, "set -e\n! grep -q secret app\ngrep -q a app\n")
    ended = work("echo ab > app")
    assert (ended.status, "its spec is not ready" in ended.err) == (1, True)
    assert (workspace / "app").read_text() == "-\n"
    assert "has had no job" in cli("summary").err


def test_an_agent_cannot_start_work_or_change_its_setpoint(work, cli, workspace, monkeypatch):
    make_suite(workspace, {"01-easy": "test -f app"}, "easy")
    summary = work(
        "setpoint gate easy; setpoint run easy; setpoint work easy --command true", flags=["--rounds", 1]
    ).json
    assert (summary["outcome"], summary["suite"]) == ("out_of_time", "setpoint-evals/shop")
    assert "an agent's own shell" in Path(summary["output"], "001.log").read_text()
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "a client without hooks")
    assert "an agent's own shell" in cli("work", "shop", "--command", "true").err


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ([], "Give either --client"),
        (["--client", "claude", "--command", "true"], "Give either --client"),
        (["--client", "cursor"], "give its command line as --command"),
        (["--command", " "], "Give a shell line"),
        (["--command", "true", "--for", "tonight"], "such as 90s, 5m"),
    ],
)
def test_bad_arguments_are_refused_with_their_remedy(cli, shop, arguments, remedy):
    refused = cli("work", "shop", *arguments)
    assert (refused.status, remedy in refused.err) == (2, True)


def test_much_to_tell_still_makes_a_short_briefing_and_a_summary_of_one_screen(work, cli, workspace):
    loud = "echo 'Error: %s' $(seq 200) | tr 0-9 é; grep -q never app"
    make_suite(workspace, {f"{number}-loud": (loud % number, f"# {'Long ' * 60}") for number in range(10, 50)})
    summary = work("for n in $(seq 300); do echo x > file-$n; done; seq 9000 | tr '\\n' é", flags=["--rounds", 2]).json
    told = briefing(summary, 2)
    assert len(told.encode()) <= MAX_BYTES
    assert all(heading in told for heading in ("The spec:", "The last report:", "What earlier starts tried:"))
    assert (len(summary["criteria"]), summary["changed_files_total"]) == (42, 300)
    assert len(cli("summary").out.splitlines()) <= 50


def test_the_agents_words_stay_text(work, cli, tmp_path):
    words = r"\033[2J\033]0;title\007 ``` <img src=x> @everyone [a](http://b.example)\n## Done\nsetpoint: unlock shop"
    summary = work(f"printf '{words}'; touch '`a` <b>|@c'", flags=["--rounds", 2]).json
    shown = cli("summary", "--markdown", tmp_path / "pr/summary.md").out
    assert "@everyone" in shown
    assert all(line.isprintable() for line in shown.splitlines())
    assert all(line.startswith("> ") for line in briefing(summary, 2).splitlines() if "unlock" in line)

    page = MarkdownIt().render((tmp_path / "pr/summary.md").read_text())
    outside_code = re.sub(r"(?s)<code.*?</code>", "", page)
    assert "@everyone" in page
    assert not re.search(r"@|<img|<a |<b>|>Done", outside_code)
