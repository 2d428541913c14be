"""One meaning for a glob, checked against bash where the two are meant to agree."""

import subprocess
import sys

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.globs import literal, matcher
from tests.suites import make_suite, put

MEANINGS = [  # a pattern, what it matches, and what it does not
    ("tests/**", ["tests/a/b.py", "tests/.hidden"], ["tests2/a.py", "src/tests/a.py"]),
    *((each, ["tests/a.py"], ["tests2/a.py"]) for each in ("tests", "./tests/", "/tests", "tests//*", "a/../tests")),
    ("**/*.test.js", ["a.test.js", ".a/b/.c.test.js"], ["a.test.jsx"]),
    ("src/*.py", ["src/a.py", "src/.a.py", "src/a\nb.py"], ["src/deep/a.py", "src/a.PY"]),
    ("src/*.d", ["src/conf.d/a/b"], ["src/a.dd"]),
    ("reports*/**", ["reports-1/a"], ["reports.py"]),
    ("tests/**.py", ["tests/a.py", "tests/a/b/c.py"], ["tests/a.js"]),
    ("checks/[1-5].sh", ["checks/1.sh", "checks/5.sh"], ["checks/6.sh", "checks/-.sh"]),
    *((each, ["a/7", "a/-"], ["a/3", "a/77"]) for each in ("a/[!1-5]", "a/[^1-5]")),
    ("a[!b]c", ["a-c"], ["a/c"]),
    ("[[:upper:]_]?", ["Ab", "_b"], ["ab", "A"]),
    ("[0-9]" * 14, ["2" * 14], ["2" * 13]),
    ("{src/**,lib}/*.{test,spec}.{js,ts{,x}}", ["src/a/b.test.js", "lib/b.spec.tsx"], ["lib/a/b.test.js"]),
    ("case-{08..11}", ["case-08", "case-10/a"], ["case-8"]),
    ("{a,b}/c", ["a/c", "{a,b}/c"], ["c/c"]),
    ("{{cookiecutter.name}}/*.py", ["{{cookiecutter.name}}/a.py"], ["cookiecutter.name/a.py"]),
    ("app/[id]/page.tsx", ["app/[id]/page.tsx"], ["app/[slug]/page.tsx"]),
    ("app/[user-id]/*.[jt]s", ["app/[user-id]/a.ts"], ["app/[user-id]/a.cs"]),
    ("app/(shop)/@modal/[[...slug]]/**", ["app/(shop)/@modal/[[...slug]]/page.tsx"], ["app/shop/@modal/s/page.tsx"]),
    (r"app/\[id\]/*", ["app/[id]/a"], ["app/i/a"]),
    ("a+b/[*]*(1).txt", ["a+b/*x(1).txt"], ["a+b/x(1).txt", "a+b/*1.txt"]),
    ("caf\xe9/*.md", ["cafe\u0301/a.md"], ["cafe/a.md"]),
    ("cafe\u0301", ["caf\xe9/a.md"], ["cafe/a.md"]),
]


@pytest.mark.parametrize(("pattern", "matched", "others"), MEANINGS)
def test_globs_match_as_people_expect(pattern, matched, others):
    assert list(filter(matcher([pattern]), [*matched, *others])) == matched


def test_globs_agree_with_bash(tmp_path):
    names = ("a", "b1", ".c", "B-2", "a.js", "é")
    files = {f"{top}/{middle}/{name}.txt" for top in names for middle in names for name in names}
    for path in files:
        put(tmp_path, path, "")
    pieces = ("*", "**", "?", "[a-b]*", "[!a]*", "*[0-9]", "{a,{b1,.c}}", "[[:upper:]]-?", "*.*")
    for pattern in (f"{first}/{second}" for first in pieces for second in pieces):
        script = f"shopt -s globstar dotglob nullglob; printf '%s\\n' {pattern}"
        found = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env={"LC_ALL": "C.UTF-8"}, text=True)
        starts = tuple(f"{each.rstrip('/')}/" for each in found.split())
        assert set(filter(matcher([pattern]), files)) == {path for path in files if f"{path}/".startswith(starts)}


@pytest.mark.parametrize(
    "pattern", ["{1..1001}", "{a,b}" * 10, "x**" * 11, "{1..99999999999}", "{a," * 2000 + "}" * 2000]
)
def test_too_many_alternatives_are_refused_and_never_cut(pattern):
    with pytest.raises(SetpointError, match="more than 1000"):
        matcher([pattern])


@pytest.mark.parametrize("name", ["[id]", "{a,b}", "a*", "?", "a\\b"])
def test_a_name_can_be_made_literal(name):
    assert list(filter(matcher([literal(name)]), [name, "i", "a", "ab"])) == [name]


@pytest.mark.parametrize(
    "pattern", ["checks/[1-5].sh", "checks/[!6-9].sh", "checks/{{1..3},x}.sh", "../../checks/?.sh"]
)
def test_a_weakened_file_under_a_lock_glob_is_not_done(cli, workspace, pattern):
    put(workspace, "checks/1.sh", "exit 1")
    make_suite(workspace, {"checks": "sh checks/1.sh"}, config=f'lock = ["{pattern}"]')
    cli("gate", "--suite", "shop")
    put(workspace, "checks/1.sh", "exit 0")
    report = cli("run", "--json").json
    assert (report["green"], report["done"], report["changed_evals"]) == (True, False, ["checks/1.sh"])


def test_a_lock_glob_that_matches_nothing_is_pointed_out(cli, workspace):
    put(workspace, "checks/1.sh", "")
    put(workspace, "setpoint-evals/shop/data.json", "")
    patterns = '["checks/[1-5].sh", "*.json", "pytest.ini", "check/*.sh", "checks/[6-9].sh"]'
    make_suite(workspace, {"a": "true"}, config=f"lock = {patterns}")
    assert "lock nothing: check/*.sh, checks/[6-9].sh." in cli("gate", "--suite", "shop").out


def test_a_suites_own_folder_is_no_pattern(cli, workspace):
    put(workspace, "{a,b}[1]/setpoint-evals/shop/a/test.sh", "date > '{a,b}[1]/setpoint-evals/shop/last.log'")
    put(workspace, "{a,b}[1]/setpoint-evals/shop/suite.toml", 'outputs = ["*.log"]')
    cli("gate", "--suite", "shop")
    assert cli("run", "--json").json["done"]


@pytest.mark.parametrize(
    ("config", "imported"), [('lock = ["tests/**"]\noutputs = "out"', False), ('lock = "*.sh"', True)]
)
def test_a_run_imports_the_library_only_for_a_glob_that_needs_it(cli, workspace, config, imported):
    make_suite(workspace, {"a": 'source "$REPO_ROOT/.env" || true'}, config=config)
    cli("gate", "--suite", "shop")
    command = [sys.executable, "-X", "importtime", "-m", "mcp_setpoint", "run"]
    run = subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=True)
    assert ("wcmatch" in run.stderr) is imported
