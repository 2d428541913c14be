"""Each script here checks the steps a to e, which are there once `app` has a line for them."""

import os
import subprocess

import pytest

from mcp_setpoint.evals.progress import with_checks
from mcp_setpoint.evals.tracing import Tracer
from mcp_setpoint.journal import runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.evals.logged_checks import count_logged
from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.runner.supervisors import JobExit
from tests.evals.test_tracing import IS_TRACED
from tests.suites import make_suite, put

needs_tracing = pytest.mark.skipif(subprocess.call(["bash", "-c", IS_TRACED]) != 0, reason="a trace takes bash 5.1")


def each(line, between="\n"):
    return between.join(line.replace("@", step) for step in "abcde")


HELPERS = 'source "$SETPOINT_HELPERS"\n'
LOOP = "for s in a b c d e; do\n  %s\ndone\n"
TURNS = "$((RANDOM % 5 + 1))"
SCRIPTS = {
    "set -e": "set -euo pipefail\ncd .\n" + each("grep -q @ app"),
    "bare commands": "set -e\n" + each("sh has @"),
    "or exit": each('[ -n "$(grep @ app)" ] || exit 1'),
    "one line": each("grep -q @ app", " && "),
    "a chain of programs": each("sh has @", " &&\n"),
    "a chain or exit": each("sh has @", " && ") + " || exit 1\necho fine",
    "in a folder": "set -e\n[ -d cache ] && ls cache\nls app && ls app\n" + each("(cd . && sh has @)"),
    "in a folder or fail": HELPERS + LOOP % "(cd . && sh has $s) || fail $s",
    "pipelines": each("cat app | grep -q @ || { echo no @; exit 1; }"),
    "helpers": HELPERS + each('assert_contains @ @ "$(cat app)"'),
    "one label": HELPERS + LOOP % 'assert_contains step $s "$(cat app)"',
    "or fail": HELPERS + LOOP % "grep -q $s app || fail $s",
    "long failure": "set -e\nif ! grep -q a app; then\n  ls\n  sh has 0\n  ls\n  exit 1\nfi\n"
    + "\n".join(f"grep -q {step} app" for step in "bcde"),
    "function": 'check() {\n  grep -q "$1" app || exit 1\n  echo "ok $1"\n}\n' + each("check @"),
    "predicate": 'has() { sh has "$1"; }\n' + each("has @ || exit 1"),
    "inverted": 'lacks() { ! grep -q "$1" app; }\n' + each("if lacks @; then exit 1; fi"),
    "case": LOOP % "case $(cat app) in\n    *$s*) ;;\n    *) exit 1 ;;\n  esac",
    "table": "while read -r s; do\n  grep -q $s app || exit 1\ndone <<END\n" + each("@") + "\nEND",
    "arithmetic for": "s=(a b c d e)\nfor ((i = 0; i < 5; i++)); do grep -q ${s[i]} app || exit 1; done",
    "pauses": LOOP % "sleep 0\n  grep -q $s app || exit 1",
    "counts failures": "n=0\n" + each("grep -q @ app || n=$((n + 1))") + '\nexit "$n"',
    "counts passes": "n=0\n" + LOOP % "grep -q $s app && n=$((n + 1))" + "[ $n = 5 ]",
    "lists failures": LOOP % "if ! grep -q $s app; then todo+=($s); fi" + '[ -z "$todo" ]',
    "reports each": 'good() { echo "PASS $1"; }\nbad() { echo "FAIL $1"; fails=$((fails + 1)); }\n'
    + each("if grep -q @ app; then good @; else bad @; fi")
    + '\necho "$((5 - fails)) passed, $fails failed"\n[ "$fails" = 0 ]',
    "eval": 'check() { if eval "$1"; then :; else failed=1; fi; }\n' + each("check 'grep -q @ app'") + "\nexit $failed",
    "subshells": 'run() { ( set -e; "$@" ); if [ $? -ne 0 ]; then rc=1; fi; }\n'
    + each("run grep -q @ app")
    + "\nexit $rc",
    "headings": "set -e\n" + each('echo "step @"\ngrep -q @ app'),
    "teed": "set -eo pipefail\n{\n" + each('echo "step @"\ngrep -q @ app') + "\n} | tee copy",
    "prepares once": "set -e\nif [ ! -d cache ]; then\n  install -d cache\nfi\n" + each("grep -q @ app"),
    "waits": f'wait_until() {{\n  for i in $(seq 9); do\n    [ $i -gt {TURNS} ] && "$@" && return 0\n    sleep 0\n'
    + "  done\n  echo timed out\n  return 1\n}\nset -e\n"
    + each("wait_until grep -q @ app"),
    "waits in a loop": LOOP % f"n={TURNS}\n  until grep -q $s app; do\n    ((n--)) || exit 1\n    sleep 0\n  done",
    "waits on a flag": "set -e\nn=0\nwhile [ ! $up ] && [ $n -lt 9 ]; do\n  n=$((n + 1))\n"
    + f"  [ $n -gt {TURNS} ] && up=1\ndone\n"
    + each("grep -q @ app"),
    "background": "set -e\nwhile :; do sh has 0; done &\ntrap 'kill $!' EXIT\n" + each("grep -q @ app"),
    "a program": "sh steps",
    "a program after checks": "set -e\ntest -f app\nsh steps",
    "a library": ". ./library\n" + each("need @"),
    "replaced": "true\nexec sh steps",
}
BEFORE_THE_STEPS = {"a program after checks": 1, "waits on a flag": 1}


def checks_passed(folder, script, steps):
    put(folder, "app", "".join(f"{step}\n" for step in f"0{steps}"))
    tracer = Tracer(folder, str(folder))
    env = os.environ | {"SETPOINT_HELPERS": str(PACKAGE / "helpers.sh")}
    env |= tracer.follow("a", script, [], env)
    with open(folder / "log", "w") as log:
        status = subprocess.call(["bash", put(folder, "test.sh", script)], cwd=folder, env=env, stdout=log, stderr=log)
    assert status != 0
    result = tracer.traced(Result("a", "a", Verdict.FAIL, 0, str(folder / "log")), JobExit(status))
    return with_checks(result, *tracer.course_of("a")).checks_passed


@needs_tracing
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_failure_counts_the_checks_that_it_got_past(tmp_path, name):
    put(tmp_path, "has", 'grep -q "$1" app')
    put(tmp_path, "steps", LOOP % 'echo "checking $s"; grep -q $s app || exit 1')
    put(tmp_path, "library", 'need() { grep -q "$1" app || exit 1; }')
    counts = [checks_passed(tmp_path, SCRIPTS[name], steps) for steps in ("", "a", "abcd")]
    assert [count - BEFORE_THE_STEPS.get(name, 0) for count in counts] == [0, 1, 4]


@pytest.mark.parametrize(
    ("log", "marked", "total"),
    [
        ("✓ a\n✓ retry works\n✗ c: expected 1, got 2", 2, 0),
        ("ok 1 - rejects a wrong password\nnot ok 2 - b\nok 3 - c\nok 4 # SKIP", 2, 0),
        ("step a: ok\nstep b: missing\nstep c: ok (3 ms)\nstep d: FAILED", 2, 0),
        ("[1/5] log in\nsome output\n[2/5] order\n[3/5] pay\nTraceback (most recent call last):", 2, 0),
        ("checking a\nok\nchecking b\nok\nchecking c\nerror: no c", 2, 0),
        ("12:00:01 health ok\n12:00:02 health ok\nattempt 1 done\nattempt 2 done\nGET /a 200 OK", 1, 0),
        ("checking job\nchecking job\nchecking job", 0, 0),
        ("✗ a\n--- end of api.log ---\n  | migration 1 ok", 0, 0),
        ("test result: FAILED. 3 passed; 2 failed", 0, 3),
        ("passed: 4, failed: 1", 0, 4),
        ("step 1 passed\nstep 2 passed", 2, 0),
        ("Checking job (1/60).\nChecking job (2/60)..\nChecking job (3/60)...", 0, 0),
        ("request 1 ok\nrequest 2 ok\n✓ adds 1\n✓ adds 2", 3, 0),
        ("Ran 5 tests in 0.1s\n\nFAILED (failures=2, errors=1)", 0, 2),
        ("5 examples, 1 failure, 1 pending", 0, 3),
        ("debug: x=1\ndebug: y=2\nKeyError: 'z'", 0, 0),
    ],
)
def test_a_log_shows_checks_by_its_marks_its_steps_or_its_summary(log, marked, total):
    assert count_logged(log.split("\n")) == (marked, total)


@needs_tracing
def test_an_eval_that_is_mended_step_by_step_is_converging(cli, workspace, places):
    untraced = "#!/bin/sh\n" + LOOP % 'grep -q $s app || exit 1; echo "$s ok"'
    make_suite(workspace, {"traced": SCRIPTS["or fail"], "untraced": untraced})
    for steps in ("ab", "abc"):
        put(workspace, "app", steps)
        report = cli("run", "--json").json
    assert (report["trend"], report["further"]) == ("converging", ["traced", "untraced"])
    with Journal(places.home) as journal:
        assert [result.checks_passed for result in runs.results(journal, 2)] == [3, 3]
    put(workspace, "app", "a")
    assert "Got less far: traced, untraced\nTrend: regressing" in cli("run").out


def test_a_program_that_fails_further_down_and_a_diff_that_shrinks_are_converging(cli, workspace):
    program = "#!/bin/sh\npython3 - <<END\n" + each("assert '@: ok' in open('app').read()") + "\nEND"
    make_suite(workspace, {"diff": "diff - app <<END\n" + each("@: ok") + "\nEND", "program": program})
    for app in ("a: ok\n", "a: ok\nb: ok\n"):
        put(workspace, "app", app)
        report = cli("run", "--json").json
    assert (report["trend"], report["further"]) == ("converging", ["diff", "program"])
