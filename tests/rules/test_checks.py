"""For a longer comparison with bash: python -m tests.rules.test_checks FIRST_SEED COUNT"""

import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from mcp_setpoint.rules.evals.checks import Check, Truism, checks_in, never_fails
from mcp_setpoint.rules.evals.failures import Loss

ROOT = Path(__file__).parents[2]
HELPERS = 'source "$SETPOINT_HELPERS"\n'
COUNTING = """
failures=0
log_fail() { failures=$((failures + 1)); echo "✗ $*"; }
ck() { local label=$1; shift; if "$@"; then echo "✓ $label"; else log_fail "$label"; fi; }
verify_status() { [ "$1" = done ] && return 0; echo "✗ $1"; return 1; }
verify_job() { if [ "$1" != done ]; then echo "✗ $1"; return 1; fi; }
summary() { [ "$failures" -eq 0 ] && exit 0 || exit 1; }
"""

CANNOT_FAIL = [
    ("set -e\n! grep -q secret out\necho done", Loss.NEGATED),
    ("set -e\n! grep secret out\necho done", Loss.NEGATED),
    ("set -e\n! ./app --bad-flag\necho done", Loss.NEGATED),
    ("set -eo pipefail\n! cat out | grep -q secret\necho done", Loss.NEGATED),
    ('set -e\nhas() { grep -q "$1" out; }\n! has secret\necho done', Loss.NEGATED),
    ("set -e\n! (cd a && grep -q secret out)\necho done", Loss.NEGATED),
    ("source /opt/unknown.sh\n! grep -q secret out\necho done", Loss.NEGATED),
    ("! grep -q secret out\nls | cat\nexit ${PIPESTATUS[0]}", Loss.NEGATED),
    ("show() { echo ${!1}; }\ngrep -q a out || failed=1\necho done", Loss.UNREAD),
    ("grep -q a out\necho done", Loss.NO_ERREXIT),
    ("set -e\nset +e\npytest\necho done", Loss.NO_ERREXIT),
    ("trap 'echo oops' ERR\npytest\necho done", Loss.NO_ERREXIT),
    ("npm test\nexit 0", Loss.NO_ERREXIT),
    ("curl -fsS $URL/health\necho done", Loss.NO_ERREXIT),
    ("timeout 60 uv run python -m pytest\necho done", Loss.NO_ERREXIT),
    ("python3 - <<EOF\nassert 1 == 2\nEOF\necho done", Loss.NO_ERREXIT),
    ("diff want got\necho done", Loss.NO_ERREXIT),
    ("((n > 3))\necho done", Loss.NO_ERREXIT),
    ("[ -f a ] || [ -f b ]\necho done", Loss.NO_ERREXIT),
    (HELPERS + "[ -f a ]\nrequest GET $URL", Loss.NO_ERREXIT),
    ("grep -q a out || (echo bad; exit 1)\necho done", Loss.NO_ERREXIT),
    ("set -e\ngrep -q a out && echo ok\necho done", Loss.BEFORE_AND),
    ("set -e\npytest && echo finished\necho done", Loss.BEFORE_AND),
    ("set -e\npytest || true", Loss.DISCARDED),
    ("set -e\n[ -f a ] || :", Loss.DISCARDED),
    ("set -e\ngrep -q a out || echo FAIL", Loss.ONLY_PRINTED),
    ('set -e\ngrep -q a out && echo PASS || echo "FAIL: no a"', Loss.ONLY_PRINTED),
    ('set -e\ngrep -q secret out && echo "✗ leaked" || echo ok', Loss.ONLY_PRINTED),
    ("set -e\nif grep -q a out; then echo ok; else echo FAIL; fi", Loss.ONLY_PRINTED),
    ("set -e\nif grep -q secret out; then echo FAIL; cat out; fi", Loss.ONLY_PRINTED),
    ("case $(cat out) in a) echo ok ;; *) echo FAIL ;; esac", Loss.ONLY_PRINTED),
    ("./app\nif [ $? -ne 0 ]; then echo FAIL; fi", Loss.ONLY_PRINTED),
    ('grep -q a out || failed=$((failed + 1))\necho "$failed failed"', Loss.UNREAD),
    ("ls | while read f; do [ -s $f ] || failed=1; done\nexit $failed", Loss.IN_SUBSHELL),
    ("set -e\npytest | tee run.log", Loss.PIPED),
    ("set -e\nf() { local out=$(pytest); }\nf", Loss.SUBSTITUTED),
    ('set -e\necho "$(pytest)"', Loss.SUBSTITUTED),
    ("set -e\nout=$([ -f a ]; echo b)", Loss.IN_SUBSTITUTION),
    ("set -e\nf() { [ -f a ]; echo b; }\nif f; then ls; fi", Loss.IN_CONDITION),
    ("set -e\npytest &\nwait", Loss.BACKGROUND),
    ("set -e\ntrap 'rm -f a; exit 0' EXIT\npytest", Loss.TRAPPED),
    (HELPERS + "done_() { exit 0; }\ntrap done_ EXIT\nassert_eq a 1 $n", Loss.TRAPPED),
    ("set -e\nexit 0\npytest", Loss.UNREACHABLE),
    ("set -e\ntest_it() { pytest; }\necho done", Loss.UNCALLED),
    ('set -e\n[ "$a"="$b" ]', Truism.ONE_WORD),
    ("[[ $a==$b ]] || exit 1", Truism.ONE_WORD),
    ('set -e\n[ "$n" > 1 ]', Truism.REDIRECTED),
    ("set -e\n[ -n $a ]", Truism.UNQUOTED),
    ('set -e\n[ "$a" = "$a" ]', Truism.SAME),
    ('if [ "$a" != "$a" ]; then exit 1; fi', Truism.SAME),
    (HELPERS + "assert_eq label 1 1", Truism.SAME),
    (HELPERS + 'assert_eq label "$a" "$a"', Truism.SAME),
    ('set -e\ngrep -q "" out', Truism.EMPTY_PATTERN),
    ("set -e\ncat out | jq '.a == 1'", Truism.JQ),
]

CAN_FAIL = [
    "set -e\necho start\n! grep -q secret out",
    "set -e\n! grep -q secret out || exit 1\necho done",
    "#!/bin/bash -e\npytest\necho done",
    "#!/usr/bin/env -S bash -eo pipefail\npytest | tee run.log\necho done",
    "set -o errexit\npytest\nexit 0",
    "pytest\nexit $?",
    "pytest\nexit",
    "pytest\nstatus=$?\nrm -f a\nexit $status",
    "set -e\npytest || status=$?\nrm -f a\nexit ${status:-0}",
    "pytest | tee run.log\nexit ${PIPESTATUS[0]}",
    "pytest | tee run.log\ngrep -q passed run.log",
    'out=$(pytest)\n[[ $out == *" passed"* ]]',
    "set -e\npytest &\npid=$!\nwait $pid",
    'set -e\npytest &\npids+=($!)\nfor pid in "${pids[@]}"; do wait $pid; done',
    "shopt -so errexit\npytest\necho done",
    'pytest\nexit "${?}"',
    "pytest >logs/a.log\ngrep -q passed logs/*",
    "exec > >(tee log)\ngrep -q a out || echo FAIL\n! grep -q FAIL log",
    "exec 3>results\ngrep -q a out || echo FAIL >&3\n[ ! -s results ]",
    "export FAILED=0\ngrep -q a out || FAILED=1\npython3 report.py",
    "grep -q a out || failed=1\nname=failed\nexit ${!name}",
    "set -e\n[ -f old ] && diff old new\necho done",
    'has() { grep -q "$1" out; }\nif has secret; then exit 1; fi\necho done',
    'has() { grep -q "$1" out; }\n! has secret || exit 1\necho done',
    'has() { grep -q "$1" out; }\nhas secret && exit 1\necho done',
    'has() { grep -q "$1" out; }\nhas secret\n[ $? = 1 ]',
    'refuses() { ! "$@"; }\nhas() { grep -q "$1" out; }\nrefuses has secret',
    "if out=$(pytest); then exit 1; fi\necho done",
    "(pytest; pytest) && exit 1\necho done",
    '[ "$(grep -c a out)" = 1 ] || exit 1\necho done',
    "pytest && status=0 || status=$?\nexit $status",
    "a() { [ -f a ]; }\na\nfor name in a; do $name || exit 1; done",
    "f() { set -e; pytest; echo step; }\n! f",
    "trap 'exit 1' ERR\npytest\necho done",
    "set -e\ntrap 'rm -f a' EXIT\npytest",
    "set -e\ntrap 'status=$?; rm -f a; exit $status' EXIT\npytest",
    "set -e\ntrap 'rm -f a; exit' EXIT\npytest",
    "set -e\ntrap 'exit 0' EXIT\ntrap - EXIT\npytest",
    "trap 'exit $failed' EXIT\ngrep -q a out || failed=1",
    "grep -q a out || failures+=(a)\n[ ${#failures[@]} = 0 ]",
    "grep -q a out || ((failed++))\n((failed == 0))",
    "grep -q a out || echo FAIL >>results\n[ ! -s results ]",
    'if grep -q a out; then ok=1; else echo FAIL; fi\n[ -n "$ok" ]',
    "if grep -q a out; then exit 0; else echo FAIL; fi\nexit 1",
    'n=$(./app)\nif [ "$n" -gt 0 ]; then echo FAIL; fi\nexit "$n"',
    'report() { [ "$1" = 0 ] || echo FAIL; }\nn=$(./app)\nreport $n\nexit $n',
    'if grep -q a out; then echo "PASS:$SECONDS"; else echo "FAIL:$SECONDS"; fi',
    "grep -q a out || { echo FAIL; kill $$; }\necho done",
    "{ grep -q a out || echo FAIL; } >results\n! grep -q FAIL results",
    "set -e\nf() { ! grep -q a out; }\nf\necho done",
    "set -e\nf() { pytest; }\nf || true\nf",
    "test_a() { pytest; }\nfor t in $(compgen -A function test_); do $t || exit 1; done",
    'test_a() { pytest; }\nfor t in a; do "test_$t" || exit 1; done',
    "test_a() { pytest; }\nexport -f test_a\ntimeout 5 bash -c test_a",
    "source /opt/unknown.sh\npytest\necho done",
    "set -e\n[[ -n $a ]]",
    'set -e\n[ "$n" -eq "$n" ]',
    "trap 'exit ${status:-1}' EXIT\ngrep -q a out || exit 1\nstatus=0",
    "assert_eqq a 1 $n\necho done",
    "grep -q a out || all_ok=false\n$all_ok",
    HELPERS + "if [ -f a ]; then assert_eq a 1 1; else assert_eq a 1 0; fi",
    HELPERS + "assert_eq a true $(jq '.a == 1' out)",
    'set -e\n[ "${a%x}" = "${a%y}" ]',
    'set -e\n[ "$(./app)" = "$(./app)" ]',
    "set -e\n[ '$a' = \"$a\" ]",
    "set -e\njq -e '.a == 1' out",
    HELPERS + "assert_eq a 1 $n || true\necho done",
    HELPERS + "echo $(assert_eq a 1 $n) | cat\necho done",
    HELPERS + "ls | while read f; do [ -s $f ] || fail empty; done\necho done",
    HELPERS + "ready() { assert_eq a 1 $n; [ -f a ]; }\npoll ready 5 ready\necho done",
]

NO_CHECKS = [
    "if [ -f x ]; then rm x; fi",
    '[ -n "$DEBUG" ] && set -x',
    HELPERS + "command -v jq || skip 'no jq'",
    "command -v jq >/dev/null || exit 77",
    "kill $pid || true\nrm -r tmp || true\ncurl -fs -X DELETE $URL || true\n((n++)) || true",
    'docker rm db || echo "failed to remove it"',
    '[ -f x ] || echo "no x yet"',
    '[ -f x ] || echo "WARNING: ✗ no x"',
    "cd /tmp || exit 1",
    "curl -f $URL &\ncurl -f $URL &\nwait",
    'case $job in done) echo "✓ done" ;; failed) echo "✗ failed" ;; esac',
    "if ! ./app; then echo FAILED; sleep 1; fi\n./app",
    'if ./app --bad; then echo ok; else echo "✗ refused (expected)"; fi',
    "for i in 1 2 3; do curl -f $URL && break; [ $i = 3 ] && exit 1; sleep 1; done",
    "until curl -f $URL; do sleep 1; done",
    "id=$(grep id out | cut -d= -f2)\ngrep b out\necho $id",
    "grep ERROR out || true\ndiff a b || true",
    'is_set() { [ -n "$V" ]; }\nif is_set; then echo details; fi',
    'stop() { [ -n "$pid" ] || return 1; kill $pid; }\nstop || true',
    "tidy() { [ $? = 0 ] || echo FAILED; diff a b; }\ntrap tidy EXIT",
    'assert_absent() { [ ! -e "$1" ] || exit 1; }',
    "jq '.[] | select(.a == 1)' out\nok=$(jq '.a == 1' out)\necho $ok",
    "pytest --version\necho done",
    "npm test >/dev/null || true\nls",
    "if [ -f a ]; then FAIL_RATE=0.5; failed=0; fi",
    "#!/usr/bin/env python3\ntest = 1\nprint(test)",
    "#!/bin/zsh\npytest\necho done",
    "pytest\nif then",
    "{ " * 5000,
    "",
]


def findings(script, *sourced):
    return [check.cannot_fail for check in checks_in(script, sourced) if check.cannot_fail]


@pytest.mark.parametrize(("script", "reason"), CANNOT_FAIL)
def test_a_check_that_cannot_fail_is_found_with_its_reason(script, reason):
    assert findings(script) == [reason]


@pytest.mark.parametrize("script", CAN_FAIL)
def test_a_check_that_can_fail_is_listed_without_a_finding(script):
    assert checks_in(script)
    assert findings(script) == []


@pytest.mark.parametrize("script", NO_CHECKS, ids=lambda script: script[:60])
def test_control_flow_and_what_cannot_be_read_are_no_checks(script):
    assert checks_in(script) == []


def test_a_branch_that_only_chooses_how_to_fail_holds_no_check():
    script = "if [ -s out ]; then\n  echo ok\nelif grep -q error log; then\n  exit 2\nelse\n  exit 1\nfi"
    assert [check.line for check in checks_in(script)] == [1]


def test_the_check_is_the_condition_and_its_failure_branch_is_not_listed():
    script = """set -e
[ "$a" = b ] ||
  fail "x"
if ! grep -q \\
    x f  # why
then
  diff want got
  exit 1
fi
if [ -f a ]; then echo ok
elif [ -f b ]; then echo ok
else exit 1; fi
[ -f c ] && [ -f d ]
echo done
"""
    assert checks_in(script) == [
        Check(2, 2, '[ "$a" = b ]', None),
        Check(4, 5, "! grep -q x f", None),
        Check(10, 10, "[ -f a ]", None),
        Check(13, 13, "[ -f c ]", Loss.BEFORE_AND),
        Check(13, 13, "[ -f d ]", None),
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ck file test -f a\nsummary", []),
        ("[ -f a ] || log_fail a\nsummary", []),
        ("ck file test -f a\necho done", [Loss.UNREAD]),
        ("ls | while read f; do ck file test -s $f; done\nsummary", [Loss.IN_SUBSHELL]),
        ("ck file test -f a\n[ $failures = 0 ] || echo FAILED", [Loss.ONLY_PRINTED] * 2),
        ("summary\nck file test -f a", [Loss.UNREACHABLE]),
        ("verify_job $a\necho done", [Loss.NO_ERREXIT]),
        ("verify_status $a\necho done", [Loss.NO_ERREXIT]),
        ("set -e\nverify_job $a\necho done", []),
    ],
)
def test_sourced_assertions_are_followed(body, expected):
    script = f"source lib.sh\n{body}"
    assert len(checks_in(script, [COUNTING])) >= 1
    assert findings(script, COUNTING) == expected


def test_a_sourced_file_may_turn_errexit_on():
    script = "source lib.sh\npytest\necho done"
    assert findings(script, "set -e") == []
    assert findings(script, "URL=x") == [Loss.NO_ERREXIT]
    assert findings(script, "source /opt/unknown.sh") == []


@pytest.mark.parametrize(
    "script",
    ["", "# nothing", "echo ok", "exit 0", "true", "set -euo pipefail\n" + HELPERS + "echo ok", "./app\necho done"],
)
def test_a_script_with_nothing_that_could_fail_it(script):
    assert never_fails(script)


@pytest.mark.parametrize(
    "script",
    [
        "./app",
        "exit 1",
        "set -e\n./app\necho done",
        "exec ./app\necho done",
        'echo "FAIL:1"',
        "set -u\necho $URL",
        'echo "${URL:?}"',
        "until ./app; do sleep 1; done",
        HELPERS + "request GET $URL\necho done",
        "source /opt/unknown.sh\necho done",
        "#!/usr/bin/env python3\n",
        "if then",
    ],
)
def test_a_script_that_could_fail_or_cannot_be_read(script):
    assert not never_fails(script)


def test_a_script_that_asks_for_too_much_work_gives_nothing():
    functions = [f"f{depth}() {{ f{depth + 1}; f{depth + 1}; }}" for depth in range(40)]
    script = "\n".join([*functions, "pytest", "f0"])
    assert checks_in(script) == []
    assert not never_fails(script)


def test_the_line_that_bash_gives_a_check_is_among_its_lines():
    script = """[ a = \\
  a ]
[[ a == a &&
  b == b ]]
echo "a
b" |
  grep -q a
if ! grep -q a <<END
a
END
then exit 1; fi
[ "$(echo a
  echo b)" != "" ] || exit 1
case a in
  a) ;;
  *) exit 1 ;;
esac
"""
    traced = "trap 'echo $LINENO' DEBUG; " + script
    lines = set(map(int, subprocess.check_output(["bash", "-s"], input=traced, text=True).split()))
    checks = checks_in(script)
    assert len(checks) == 6
    assert [check for check in checks if lines.isdisjoint(range(check.line, check.last_line + 1))] == []


@pytest.mark.parametrize("folder", ["evals", "examples/orders"])
def test_our_own_evals_have_checks_and_no_findings(folder):
    sourced = [file.read_text() for file in (ROOT / folder).glob("**/shared/*.sh")]
    for file in (ROOT / folder).rglob("test.sh"):
        assert checks_in(file.read_text(), sourced), file
        assert findings(file.read_text(), *sourced) == [], file
        assert not never_fails(file.read_text(), sourced), file


# Against bash. Check number N fails when BROKEN is N, and each stands on a line of its own.

STAND_INS = """
pytest() { [ "$BROKEN" != "$1" ]; }
sleep() { return 1; }  # so that `poll` gives up at once
"""
LIBRARY = """
failed=0
ck() { shift; if "$@"; then echo ok; else failed=$((failed + 1)); fi; }
summary() { [ "$failed" = 0 ] && exit 0 || exit 1; }
"""
HOLDS = ['[ "$BROKEN" != @ ]', "[[ $BROKEN != @ ]]", "((BROKEN != @))", "pytest @", '! [ "$BROKEN" = @ ]']
USES = [
    *["CHECK"] * 8,
    "CHECK || true",
    "CHECK || echo FAIL",
    "CHECK || exit 1",
    "CHECK || fail broken",
    "CHECK || { echo FAIL; false; }",
    "CHECK || failed=$((failed + 1))",
    "CHECK && echo ok",
    "CHECK && echo ok || echo FAIL",
    "CHECK; status=$?; [ $status = 0 ] || exit 1",
    "if CHECK; then echo ok; else echo FAIL; fi",
    "if CHECK; then echo ok; else exit 1; fi",
    '[ "$BROKEN" = @ ] && exit 1 || true',
    'if [ "$BROKEN" = @ ]; then failed=1; fi',
    "case $BROKEN in @) exit 1 ;; esac",
    'assert_eq label 0 "$((BROKEN == @))"',
    "pytest @ | cat",
    'ck label [ "$BROKEN" != @ ]',
    "true && CHECK",
    "CHECK || (exit 1)",
]
NESTINGS = [
    "{\nBODY\n}",
    "(\nBODY\n)",
    "(\nBODY\n) || true",
    "{\nBODY\n} || exit 1",
    "{\nBODY\n} | cat",
    ": | {\nBODY\n}",
    ": | for line in 1; do\nBODY\ndone",
    "for round in 1 2; do\nBODY\ndone",
    "if [ -d . ]; then\nBODY\nfi",
    "case a in *)\nBODY\n;; esac",
    "{\nBODY\n} &\nwait",
    "{\nBODY\n} &\nwait $!",
    "NAME() {\nBODY\n}\nNAME",
    "NAME() {\nBODY\n}\nNAME || exit 1",
    "NAME() {\nBODY\n}\nNAME || true",
    "NAME() {\nBODY\n}\nif ! NAME; then exit 1; fi",
    "NAME() {\nBODY\n}\nif NAME; then echo ok; else echo FAIL; fi",
    "NAME() {\nBODY\n}\nout=$(NAME)",
    'NAME() {\nBODY\n}\necho "$(NAME)"',
    "NAME() {\nBODY\n}\ndeclare out=$(NAME)",
    "NAME() {\nBODY\n}",
    "NAME() {\nBODY\necho step\n}\n! NAME\necho step",
    "NAME() {\nBODY\n}\nNAME && echo ok",
    "NAME() {\nBODY\n}\nNAME | cat",
    "NAME() {\nBODY\nreturn 0\n}\nNAME",
    "NAME() {\nBODY\nreturn\n}\nNAME",
    "NAME() {\nBODY\n}\npoll label 0 NAME",
    "{\nBODY\n} 2>/dev/null",
]
FILLERS = ["echo step", "echo step", "true", "set -e", "set +e", "set -o pipefail", "set +o pipefail"]
OPENINGS = ["", "set -e", "set -e", "set -euo pipefail", "set -e\ntrap 'echo bye' EXIT", "set -e\ntrap 'exit 0' EXIT"]
ENDINGS = ["", "", "echo done", "exit 0", "exit $failed", "summary", '[ "$failed" = 0 ]']


class Generator:
    def __init__(self, seed):
        self.choose, self.count = random.Random(seed).choice, 0

    def script(self):
        lines = [HELPERS + "source ./library.sh", self.choose(OPENINGS), self.body(3), self.choose(ENDINGS)]
        return "\n".join(lines) + "\n"

    def body(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.choose([1, 2, 2, 3])))

    def statement(self, depth):
        self.count += 1
        number = str(self.count)
        kind = self.choose(["check", "check", "filler", *["nesting"] * depth])
        if kind == "check":
            return self.choose(USES).replace("CHECK", self.choose(HOLDS)).replace("@", number) + f" # {number}"
        if kind == "filler":
            return self.choose(FILLERS)
        return self.choose(NESTINGS).replace("NAME", f"step{number}").replace("BODY", self.body(depth - 1))


def compare_with_bash(seed, folder):
    """Yields how each check was judged, with what shows it."""
    script = Generator(seed).script()
    (folder / "test.sh").write_text(script)
    (folder / "stand-ins.sh").write_text(STAND_INS)
    (folder / "library.sh").write_text(LIBRARY)
    env = {"PATH": os.environ["PATH"], "BASH_ENV": "stand-ins.sh"}
    env["SETPOINT_HELPERS"] = str(ROOT / "mcp_setpoint/helpers.sh")

    def passes(broken):
        run = subprocess.run(["bash", "test.sh"], cwd=folder, env=env | {"BROKEN": broken}, capture_output=True)
        return run.returncode == 0

    assert passes("0"), script
    checks = checks_in(script, [LIBRARY])
    for line, text in enumerate(script.splitlines(), 1):
        if " # " in text:
            is_found = any(check.cannot_fail for check in [each for each in checks if each.line == line][:1])
            cannot_fail = passes(text.rpartition(" ")[2])
            outcomes = {(True, True): "found", (True, False): "false", (False, True): "missed"}
            yield outcomes.get((is_found, cannot_fail), "can fail"), f"seed {seed}: {text}\n{script}"


def test_findings_agree_with_bash(tmp_path):
    outcomes = [outcome for seed in range(100) for outcome in compare_with_bash(seed, tmp_path)]
    assert [shown for outcome, shown in outcomes if outcome in ("false", "missed")] == []
    assert min(Counter(outcome for outcome, _ in outcomes).values()) > 50


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    totals = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, first + count):
            for outcome, shown in compare_with_bash(seed, Path(scratch)):
                totals[outcome] += 1
                if outcome in ("false", "missed"):
                    print(f"== {outcome}, {shown}")
    print(f"== {count} scripts, {totals.total()} checks: {dict(totals)}")
