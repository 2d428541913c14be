import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_setpoint.runner.bounded_log import HEAD, TAIL
from tests.doors import PROGRAM
from tests.suites import Sleeper, causes, eventually, make_suite, put, verdicts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finding detached processes takes /proc")
every_mechanism = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock", "off"])


def brood(sleeper):
    """Three children: plain, in a session of its own, and twice forked."""
    return f"{sleeper} & setsid {sleeper} & (setsid {sleeper} &)\n"


@every_mechanism
def test_a_time_out_sends_term_then_kill_and_leaves_nothing(cli, workspace, confine, mechanism):
    confine(mechanism)
    sleeper = Sleeper()
    evals = {
        "polite": f"trap 'sleep 0.1; touch tidied' EXIT\n{brood(sleeper)}wait",
        "deaf": f"trap '' TERM\n{brood(sleeper)}wait",
    }
    make_suite(workspace, evals, config="timeout = 1\nparallel = true")
    assert set(verdicts(cli("run", "--json").json).values()) == {"TIMEOUT"}
    assert (workspace / "tidied").exists()
    assert not sleeper.alive()


@every_mechanism
def test_a_background_child_is_reported_and_never_hangs_the_run(cli, workspace, confine, mechanism):
    confine(mechanism)
    sleeper = Sleeper()
    make_suite(workspace, {"leaky": brood(sleeper), "tidy": "sleep 0.01 & wait"})
    report = cli("run", "--json").json
    assert (report["green"], report["leaked"]) == (True, ["leaky"])
    assert not sleeper.alive()


@every_mechanism
@pytest.mark.parametrize(("how", "state"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "interrupted")])
def test_nothing_survives_the_process_that_started_the_run(cli, workspace, confine, mechanism, how, state):
    confine(mechanism)
    sleeper = Sleeper()
    make_suite(
        workspace, {"a": brood(sleeper) + "wait", "b": "true"}, config=f"[services.s]\ncommand = 'setsid {sleeper} &'"
    )
    with subprocess.Popen([*PROGRAM, "run"], cwd=workspace, stdout=subprocess.DEVNULL) as starter:
        eventually(lambda: sleeper.alive() == 4)
        starter.send_signal(how)
    report = cli("report", "--wait", "--json").json
    assert (report["state"], report["green"], sleeper.alive()) == (state, False, 0)


def test_another_process_can_cancel(cli, workspace):
    sleeper = Sleeper()
    make_suite(workspace, {"a": brood(sleeper) + "wait"})
    with subprocess.Popen([*PROGRAM, "run", "--json"], cwd=workspace, stdout=subprocess.PIPE) as starter:
        eventually(lambda: sleeper.alive() == 3)
        assert cli("cancel").status == 0
        assert not sleeper.alive()
        assert json.load(starter.stdout)["state"] == "cancelled"


def test_a_run_whose_worker_was_killed_is_interrupted_and_blocks_nothing(cli, workspace):
    sleeper = Sleeper()
    kill_worker = "kill -KILL $(awk '{print $4}' /proc/$PPID/stat)"
    make_suite(workspace, {"a": f"{brood(sleeper)}{kill_worker}; wait"})
    assert cli("run", "--no-sandbox", "--json").json["state"] == "interrupted"
    eventually(lambda: not sleeper.alive())
    make_suite(workspace, {"a": "true"})
    assert cli("run").status == 0


def test_an_unconfined_eval_that_kills_its_supervisor_spoils_only_itself(cli, workspace):
    sleeper = Sleeper()
    make_suite(workspace, {"a": f"{brood(sleeper)}kill -KILL $PPID", "b": "true"})
    assert verdicts(cli("run", "--no-sandbox", "--json").json) == {"a": "ERROR", "b": "PASS"}
    eventually(lambda: not sleeper.alive())


@every_mechanism
def test_a_quick_evals_log_is_whole_at_any_length(cli, workspace, confine, mechanism):
    confine(mechanism)
    printed = {str(size): bytes(n % 256 for n in range(size)) + b"\n" for size in (0, 300, 511, 512, 70_000)}
    make_suite(workspace, {name: f"exec cat {name}.bin" for name in printed})
    for name, content in printed.items():
        put(workspace, f"{name}.bin", content)
    logs = {each["name"]: Path(each["log"]).read_bytes() for each in cli("run", "--json").json["evals"]}
    assert {name: log.rpartition(b"PASS:")[0] for name, log in logs.items()} == printed


@every_mechanism
def test_a_short_log_can_be_read_while_its_eval_runs(cli, workspace, confine, mechanism):
    confine(mechanism)
    make_suite(workspace, {"a": "echo waiting; until test -e go; do sleep 0.05; done"})
    with subprocess.Popen([*PROGRAM, "run", "--json"], cwd=workspace, stdout=subprocess.DEVNULL):
        try:
            eventually(lambda: "waiting" in cli("log", "a").out)
        finally:
            put(workspace, "go", "")


def test_any_output_leaves_a_bounded_log_with_its_head_and_tail(cli, workspace):
    evals = {
        "binary": "echo first; head -c 300000 /dev/urandom; echo; echo last; exit 1",
        "endless": ("echo first; trap 'echo; echo last' TERM; yes", "**Timeout**: 1s"),
        "line": "echo first; head -c 10000000 /dev/zero | tr '\\0' x; echo; echo last >/dev/stderr; exit 1",
    }
    make_suite(workspace, evals, config="parallel = true")
    for each in cli("run", "--json").json["evals"]:
        with open(each["log"], "rb") as file:
            log = file.read()
        assert len(log) < HEAD + TAIL + 200
        assert log.startswith(b"first\n")
        assert b"\nlast\n" in log[-100:]
        assert len(each["cause"]) <= 3
        assert all(len(line) <= 240 and line.isprintable() for line in each["cause"] if each["name"] != "binary")
    assert len(cli("report").out) < 8000


def test_a_silent_failure_under_set_e_gives_its_command_line_and_values(cli, workspace):
    evals = {
        "plain": 'set -eu\nwant=3 got="4 5"\nseq 50\n[ "$got" = "$want" ]',
        "nested": "set -e\ncheck() {\n  (( n > $1 ))\n}\nn=2\ncheck 7 2>/dev/null",
        "secret": 'set -e\nAPI_TOKEN=hunter2 url=pg://me:hunter2@db\n[[ $API_TOKEN == "$url" ]]',
        "tolerated": "false\nset -e\nfalse || true\nx=$(false; echo)\nset +e\ntrue | false\n[ ${PIPESTATUS[1]} = 1 ]",
    }
    make_suite(workspace, evals)
    found = {name: cause.partition("\n")[0] for name, cause in causes(cli("run", "--json").json).items()}
    assert found["plain"] == """setpoint: test.sh:4: `[ "$got" = "$want" ]` exited 1 with got='4 5' want=3"""
    assert found["nested"] == "setpoint: test.sh:3: `(( n > $1 ))` exited 1 with n=2 1=7 (called from test.sh:6)"
    assert "exited 1 with API_TOKEN=*** url=pg://me:***@db" in found["secret"]
    assert "setpoint:" not in cli("log", "tolerated").out


def test_a_check_in_a_subshell_fails_its_eval_though_the_client_ignores_the_signal(cli, workspace):
    make_suite(workspace, {"lax": 'source "$SETPOINT_HELPERS"\nx=$(fail no)\necho carried on'})
    before = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    try:
        assert cli("run").status == 1
    finally:
        signal.signal(signal.SIGUSR1, before)
