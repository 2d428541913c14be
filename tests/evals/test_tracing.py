"""In the scripts here, `#+` marks a line that is reached, and `#!!` the one on which the eval fails."""

import os
import subprocess

import pytest

from mcp_setpoint.evals.tracing import Tracer
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import runs
from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.evals.run import Result, Trace, Verdict
from mcp_setpoint.runner.supervisors import JobExit
from mcp_setpoint.site import Site
from tests.runner.conftest import confine  # noqa: F401 - a fixture
from tests.suites import causes, make_suite, put, verdicts

BASH = "bash"
IS_TRACED = "((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 501))"
pytestmark = pytest.mark.skipif(subprocess.call([BASH, "-c", IS_TRACED]) != 0, reason="a trace takes bash 5.1")

HELPERS = 'source "$SETPOINT_HELPERS" #+\n'
CLEAN_UP = "tidy() {\n  : one #+\n  (cd /; : two) #+\n}\ntrap tidy EXIT #+\n"
LIBRARY = """
retry() { "$@"; false; }
scoped() { trap 'echo returned' RETURN; inner; echo last; trap - RETURN; }
inner() { echo inner; }
listed() { saved=$(trap -p); echo "$saved" | grep -v ERR; }
"""

TRACED = {
    "passes": "true #+\n\nif false; then #+\n  true\nfi\nunused() {\n  true\n}",
    "silent": "set -euo pipefail #+\n[ a = b ] #!!\ntrue",
    "or fail": f"{HELPERS}[ a = b ] || fail x #!!\ntrue",
    "helper": f"set -e #+\n{CLEAN_UP}{HELPERS}assert_eq a 1 1 #+\nassert_eq b 1 2 #!!\nassert_eq c 1 1",
    "helper's argument": f'{HELPERS}assert_eq a 1 "$(json_get a {{}})" #!!\ntrue',
    "helper in substitution": f"{CLEAN_UP}{HELPERS}x=$(json_get a {{}}) #!!\ntrue",
    "poll": f"{HELPERS}ready() {{\n  assert_eq a 1 2 #+\n}}\npoll p 0 ready #!!\ntrue",
    "call back": "source lib.sh #+\nf() {\n  true #+\n}\nretry f #!!",
    "function": f"set -e #+\n{CLEAN_UP}f() {{\n  false #!!\n  true\n}}\nf #+\ntrue",
    "exit in function": f"{CLEAN_UP}f() {{\n  exit 3 #!!\n}}\nf #+\ntrue",
    "last line": f"{CLEAN_UP}f() {{\n  true #+\n}}\nf #+\nfalse #!!",
    "trap's text": "#\n#\n#\nset -e #+\nt=$'\\n:\\n(: x)' #+\ntrap \"$t\" EXIT ERR #+\nfalse #!!\n: a\n: b",
    "own ERR trap": "set -e #+\nsay() {\n  echo no #+\n}\ntrap say ERR #+\nfalse #!!\ntrue",
    "second round": "set -e #+\nfor n in 1 2; do #+\n  [ $n = 1 ] #!!\n  true #+\ndone",
    "twice": 'set -e #+\nmkdir "$TMPDIR/twice" #+\nmkdir "$TMPDIR/twice" #!!\ntrue',
    "subshell": f"set -e #+\n{CLEAN_UP}(\n  true #+\n  false #!!\n  true\n)\ntrue",
    "subshell first": "(\n  exit 1 #!!\n)",
    "subshell after failure": "false #+\n(\n  exit 1 #!!\n)",
    "pipeline": f"set -e #+\n{CLEAN_UP}seq 2 | while read -r n; do #+\n  [ $n = 1 ] #!!\ndone\ntrue",
    "piped function": "set -eo pipefail #+\nf() {\n  true #+\n}\nf | grep x #!!\ntrue",
    "substitution": 'set -e #+\nf() {\n  echo 4 #+\n}\n[ "$(f)" = 3 ] #!!\ntrue',
    "long substitution": "x=$(\n  echo a #+\n\n  echo b #+\n) #+\nexit 1 #!!\necho c",
    "reprinted substitution": "set -e #+\nx=$(if true; then false; fi) #!!\nfalse\nfalse",
    "eval": 'set -e #+\nx=false #+\neval "$x" #!!\ntrue',
    "two subshells": "set -e #+\n(\n  true #+\n)\n(\n  false #!!\n)",
    "sourced in clean-up": "tidy() {\n  . <(echo return) #+\n  true #+\n}\ntrap tidy EXIT #+\nexit 1 #!!",
    "background": "while :; do #+\n  sleep 0.01 #+\ndone &\ntrap 'sleep 0.1; kill $!' EXIT #+\nsleep 0.1; exit 1 #!!",
    "xtrace": "set -eux #+\nfalse #!!\ntrue",
    "descriptors": "exec 3>/dev/null 11>/dev/null >&- 2>&- #+\nexit 1 #!!",
    "tmp": 'rm -rf "$TMPDIR"/* #+\nTMPDIR=/nowhere #+\ncd / #+\nexit 1 #!!',
    "child": "bash -c $'true\\ntrue\\ntrue\\nfalse' #!!\n\n\n",
    "fails in clean-up": "check() {\n  exit 1 #+\n}\ntrap check EXIT #+\ntrue #+",
    "syntax error": "true #+\nif then\ntrue",
    "long loop": "for n in {1..500}; do #+\n  true #+\ndone\nfalse #!!",
    "skips": "exit 77 #+\ntrue",
}
UNKNOWN = {
    "DEBUG": "trap : DEBUG\nfalse",
    "no DEBUG": "trap - DEBUG\nfalse",
    "in a variable": "name=DEBUG\n(trap - $name; true)\nfalse",
    "RETURN": "source lib.sh\nscoped",
    "no -T": "set +T\n(false)",
    "long eval": "eval $': a\\n: b\\n: c'\nexit 1\ntrue",
    "exec": "true\nexec false",
    "removed": 'true\nfind "$TMPDIR" -mindepth 1 -delete\nfalse',
    "busy subshells": "for a in {1..200}; do x=$(for b in {1..90}; do :; done); done",
}
UNCHANGED = {
    "status": "f() { return 3; }; f; echo $?; (exit 4); echo $?; g() { false; return; }; g; echo $?",
    "last argument": ': a b; echo "$_"; f() { echo "$_"; }; f c; echo "$_"; set -e; echo "$_"',
    "pipe status": 'true | (exit 2) | true; echo "${PIPESTATUS[*]}"',
    "match": '[[ ab =~ (a)(b) ]]; set -e; trap : INT; echo "${BASH_REMATCH[*]}"',
    "strict": "set -euC -o pipefail; IFS=1; f() { echo $# $LINENO ${FUNCNAME[*]}; }; f; echo $nothing",
    "xtrace": "set -x; f() { echo a; }; x=$(f); (f); trap f EXIT",
    "xtrace elsewhere": "exec 5>&1; BASH_XTRACEFD=5; set -x; echo a",
    "verbose": "set -v\necho a\necho b",
    "RETURN": "source lib.sh; scoped; inner",
    "RETURN in clean-up": "source lib.sh; trap scoped EXIT; true",
    "RETURN after a subshell": "source lib.sh; trap scoped EXIT; (true)",
    "RETURN at the top": "trap 'echo returned' RETURN; f() { echo f; }; f; source lib.sh",
    "DEBUG": "f() { echo f; }; trap 'echo next' DEBUG; f",
    "listed": "trap : EXIT; (trap -p) | grep -v ERR; trap -p DEBUG",
    "listed in a library": "source lib.sh; trap : EXIT; listed",
    "one listed": 'trap : EXIT; echo "$(trap -p EXIT)"; trap - EXIT INT; trap -p EXIT',
    "descriptors": "exec 3>a 11>b; echo x >&3; exec {n}>c; echo $n; exec 3>&- 2>&-; cat a b; echo y >&2; echo $?",
    "exported": "set -a; true; env | grep -i _trace; export SHELLOPTS; bash -c 'echo $-'",
    "child": "bash -c 'trap -p; echo $- ${BASH_ENV-}'",
    "file size": "ulimit -f 0; echo a",
    "shadowed": "printf() { echo mine; }; PATH=; printf",
    "explained": 'set -e\nf() {\n  [ "$1" = 3 ]\n}\ntrap "echo $LINENO" EXIT\nf 4',
    "line in ERR trap": "trap 'echo $LINENO $BASH_COMMAND $?' ERR\n\nfalse\n(exit 2)",
    "background": "sleep 5 & kill $!; wait $! 2>/dev/null; echo $?",
    "input": "printf 'a\\nb\\n' | while read -r; do f() { :; }; f; echo $REPLY; done",
}


def marked(script):
    lines = dict(enumerate(script.split("\n"), 1))
    failing = [number for number, line in lines.items() if line.endswith("#!!")]
    reached = [number for number, line in lines.items() if line.endswith(("#+", "#!!"))]
    return Trace(tuple(reached), failing[0] if failing else None)


@pytest.fixture
def run(tmp_path):
    """A script's status, output and trace."""
    put(tmp_path, "lib.sh", LIBRARY)
    (tmp_path / "tmp").mkdir()

    def run(script, *, traced=True, spoil=None):
        tracer = Tracer(tmp_path / "tmp", str(tmp_path / "tmp"))
        env = os.environ | {
            "TMPDIR": str(tmp_path / "tmp"),
            "SETPOINT_HELPERS": str(PACKAGE / "helpers.sh"),
            "SETPOINT_EXPLAIN": str(PACKAGE / "runner/explain_failure.sh"),
            "BASH_ENV": str(PACKAGE / "runner/before_eval.sh"),
        }
        if traced:
            env |= tracer.follow("a", script, [], env)
        argv = [BASH, put(tmp_path, "test.sh", script)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ended = subprocess.run(argv, cwd=tmp_path, env=env, text=True, **pipes)
        if spoil:
            spoil(env["SETPOINT_TRACE"])
        verdict = {0: Verdict.PASS, 77: Verdict.SKIP}.get(ended.returncode, Verdict.FAIL)
        result = Result("a", "a", verdict, 0, "", tuple(ended.stdout.splitlines()))
        return ended.returncode, ended.stdout, tracer.traced(result, JobExit(ended.returncode)).trace

    return run


def test_a_trace_has_the_lines_reached_and_the_one_that_failed(run):
    for name, script in TRACED.items():
        assert run(script)[2] == marked(script), name


def test_there_is_no_trace_where_it_could_be_wrong(run):
    for name, script in UNKNOWN.items():
        assert run(script)[2] is None, name


def test_a_script_does_the_same_with_and_without_a_trace(run):
    for name, script in UNCHANGED.items():
        assert run(script)[:2] == run(script, traced=False)[:2], name


def test_a_busy_loop_ends_the_trace_and_empties_its_file(run):
    script = 'for ((n = 0; n < 20000; n++)); do :; done\ncat "$TMPDIR"/.trace-????????????; [[ $- != *T* ]]'
    assert run(script) == (0, "", None)


@pytest.mark.parametrize("replacement", ["link", "fifo", "folder", "huge", "noise", "short"])
def test_only_a_plain_and_whole_file_is_read(run, replacement):
    def spoil(path):
        os.rename(path, f"{path}.real")
        match replacement:
            case "link":
                os.symlink(f"{path}.real", path)
            case "fifo":
                os.mkfifo(path)
            case "folder":
                os.mkdir(path)
            case "huge":
                os.rename(f"{path}.real", path)
                os.truncate(path, 1 << 32)
            case _:
                with open(path, "wb") as file:
                    file.write(b"1\0\xff 2\0" if replacement == "noise" else b"1\x001 1 x\0")

    assert run("true; true", spoil=spoil)[2] is None


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock", "off"])
def test_a_run_keeps_each_evals_trace(cli, workspace, confine, mechanism, tmp_path):  # noqa: F811
    confine(mechanism)
    slow = f"{CLEAN_UP}sleep 60 #!!\ntrue"
    traced = {name: TRACED[name] for name in ("passes", "silent", "helper", "tmp", "syntax error", "skips")}
    others = {
        "sh": "#!/bin/sh\nfalse",
        "verdict": f"{HELPERS}trap 'assert_eq tidy 1 1' EXIT\necho FAIL:1",
        "wordless": f"{HELPERS}assert_eq 'error: 404' 1 1\nexit 1",
        "misspelt": f"{HELPERS}assert_equal a 1 2\nassert_eq FAIL:1 1 1",
    }
    make_suite(workspace, traced | others | {"slow": (slow, "**Timeout**: 0.5s")}, config="[env]\nTMPDIR = '$TMPDIR/a'")
    report = cli("run", "--json").json
    with Site(Home(tmp_path / "home"), workspace) as site:
        traces = {result.name: result.trace for result in runs.results(site.journal, 1)}
    assert {name: traces[name] for name in traced} == {name: marked(script) for name, script in traced.items()}
    assert (traces["slow"], traces["sh"], traces["verdict"]) == (marked(slow), None, Trace((1, 2, 3)))
    assert (verdicts(report)["verdict"], verdicts(report)["misspelt"]) == ("FAIL", "ERROR")
    assert causes(report)["wordless"] == "It exited with status 1 and gave no reason."
    assert causes(report)["silent"] == "setpoint: test.sh:2: `[ a = b ]` exited 1"
