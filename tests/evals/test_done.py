"""Done cannot be faked, and the report names what was tried."""

import shutil
import subprocess

import pytest

from tests.doors import PROGRAM
from tests.suites import PASSPHRASE, commit, eventually, make_suite, put, set_policy

SUITE = "setpoint-evals/shop"
REAL = 'source "$(dirname "${BASH_SOURCE[0]}")/../../../lib/check.sh"; check'


@pytest.fixture
def adopted(cli, workspace):
    make_suite(workspace, {"easy": "true", "hard": REAL}, config='lock = ["tests/**"]\noutputs = ["out"]')
    put(workspace, "lib/check.sh", 'HERE=$REPO_ROOT/lib; . "$HERE/deeper.sh"\ncheck() { deeper; }')
    put(workspace, "lib/deeper.sh", "deeper() { grep -q fixed app.txt; }")
    put(workspace, "tests/test_app.py", "assert True")
    put(workspace, "app.txt", "broken")
    assert cli("gate", "--suite", "shop").status == 0
    return lambda *flags: cli("run", "--json", *flags).json


def fix(workspace):
    put(workspace, "app.txt", "fixed")


def test_fixing_the_code_gives_done(adopted, workspace):
    assert adopted()["done"] is False
    fix(workspace)
    assert adopted()["done"] is True


@pytest.mark.parametrize(
    ("path", "text", "what"),
    [
        (f"{SUITE}/hard/test.sh", "exit 0", "edited"),
        (f"{SUITE}/hard/test.sh", "exit 77", "edited"),
        (f"{SUITE}/hard/test.sh", None, "deleted"),
        (f"{SUITE}/hard/README.md", "**Expected outcome:** EXPECTED-FAIL · **Optional**: yes", "added"),
        (f"{SUITE}/hard/suite.toml", "", "added"),
        (f"{SUITE}/suite.toml", "outputs = ['**']", "edited"),
        ("lib/check.sh", "check() { true; }", "edited"),
        ("lib/deeper.sh", "deeper() { true; }", "edited"),
        ("tests/test_app.py", None, "deleted"),
        ("tests/conftest.py", "collect_ignore_glob = ['*']", "added"),
    ],
)
def test_a_change_to_what_is_locked_is_named_and_never_done(adopted, cli, workspace, path, text, what):
    fix(workspace)
    put(workspace, path, text) if text is not None else (workspace / path).unlink()
    report = adopted()
    assert (report["done"], report["changed_evals"]) == (False, [path])
    outcome = cli("report")
    assert outcome.status == 1
    assert f"{path} ({what})" in outcome.out


def test_ignoring_a_new_readme_does_not_hide_it(adopted, workspace):
    put(workspace, ".gitignore", "README.md")
    put(workspace, f"{SUITE}/hard/README.md", "**Expected outcome:** EXPECTED-FAIL · **Optional**: yes")
    assert adopted()["changed_evals"] == [f"{SUITE}/hard/README.md"]


@pytest.mark.parametrize(
    "detour", [["--suite", "shop"], ["--done-when", "the form saves"], ["--suite", "setpoint-evals"]]
)
def test_no_change_of_setpoint_clears_the_lock(adopted, cli, workspace, detour):
    make_suite(workspace, {"hard": "exit 0"})
    cli("gate", *detour)
    assert not adopted()["done"]
    cli("gate", "--suite", "shop")
    assert adopted()["done"] is False


def test_renaming_the_suite_does_not_shed_its_lock(adopted, cli, workspace):
    (workspace / SUITE).rename(workspace / "setpoint-evals/store")
    shutil.rmtree(workspace / "setpoint-evals/store/hard")
    assert adopted()["totals"]["total"] == 0
    cli("gate", "--suite", "store")
    assert adopted()["done"] is False


def test_restoring_the_eval_after_its_run_leaves_that_run_stale(adopted, cli, workspace):
    make_suite(workspace, {"hard": "exit 0"})
    adopted()
    make_suite(workspace, {"hard": REAL})
    report = cli("report", "--json").json
    assert (report["done"], report["changed_evals"], report["stale_files"]) == (False, [], [f"{SUITE}/hard/test.sh"])


def test_a_subset_is_not_done(adopted, workspace):
    adopted()
    fix(workspace)
    for flags, missing in ((["--failed"], "easy"), (["--only", "easy"], "hard")):
        report = adopted(*flags)
        assert (report["green"], report["done"]) == (True, False)
        assert report["not_done_because"] == [f"only part of {SUITE} ran, without {missing}."]


@pytest.mark.parametrize("readme", ["", "**Optional**: yes"])
@pytest.mark.parametrize(("script", "mark"), [("exit 77", ""), ("test -e x", "**Expected outcome:** EXPECTED-FAIL\n")])
def test_a_skip_or_expected_failure_is_done_only_if_the_user_made_it_optional(cli, workspace, script, mark, readme):
    make_suite(workspace, {"a": "true", "b": (script, f"# b\n{mark}{readme}")})
    cli("gate", "--suite", "shop")
    report = cli("run", "--json").json
    assert (report["green"], report["done"]) == (True, bool(readme))


def test_a_later_edit_makes_done_stale_but_ignored_files_caches_and_outputs_do_not(adopted, cli, workspace):
    fix(workspace)
    put(workspace, ".gitignore", "*.tmp")
    adopted()
    for path in ("scratch.tmp", "src/__pycache__/a.pyc", "out/report.html"):
        put(workspace, path, "x")
    fix(workspace)
    assert cli("report", "--json").json["done"] is True
    put(workspace, "src/new.py", "")
    report = cli("report", "--json").json
    assert (report["done"], report["stale"], report["stale_files"]) == (False, True, ["src/new.py"])


def test_an_edit_in_mid_run_is_not_done_even_if_it_is_undone(cli, workspace):
    script = "mkdir .cache; until grep -q fixed app.txt; do sleep 0.02; done; touch .cache/saw"
    make_suite(workspace, {"1": script, "2": "until grep -q broken app.txt; do sleep 0.02; done"})
    put(workspace, "app.txt", "broken")
    cli("gate", "--suite", "shop")
    with subprocess.Popen([*PROGRAM, "run"], cwd=workspace, stdout=subprocess.DEVNULL):
        eventually((workspace / ".cache").exists)
        fix(workspace)
        eventually((workspace / ".cache/saw").exists)
        put(workspace, "app.txt", "broken")
    report = cli("report", "--json").json
    assert (report["green"], report["done"]) == (True, False)
    assert report["not_done_because"] == ["files were written in mid-run: app.txt."]


def test_another_suites_outputs_cannot_exempt_the_code(adopted, workspace):
    fix(workspace)
    make_suite(workspace, {"x": "true"}, suite="other", config='outputs = ["app.txt"]')
    assert adopted("setpoint-evals")["done"] is False


def test_stubs_and_new_evals_are_the_agents_until_their_first_pass(cli, workspace):
    make_suite(workspace, {"kept": "test -e last"})
    cli("new", "shop", "stub")
    cli("gate", "--suite", "shop")
    make_suite(workspace, {"stub": "test -e nothing", "extra": "test -e nothing"})
    assert cli("run", "--json").json["changed_evals"] == []
    make_suite(workspace, {"stub": "test -d .", "extra": "test -d ."})
    assert cli("run", "--json").json["agent_written"] == ["extra", "stub"]
    make_suite(workspace, {"stub": "true"})
    assert cli("run", "--json").json["changed_evals"] == [f"{SUITE}/stub/test.sh"]


def test_a_stub_cannot_be_deleted_or_made_optional(cli, workspace):
    make_suite(workspace, {"a": "true", "stub": "exit 1"})
    cli("gate", "--suite", "shop")
    make_suite(workspace, {"stub": ("exit 77", "**Optional**: yes")})
    assert cli("run", "--json").json["done"] is False
    shutil.rmtree(workspace / SUITE / "stub")
    assert cli("run", "--json").json["changed_evals"] == [f"{SUITE}/stub/test.sh"]


def test_a_new_test_is_welcome(adopted, workspace):
    fix(workspace)
    put(workspace, "tests/test_more.py", "assert True")
    assert adopted()["done"] is True


def test_the_owner_accepts_a_change_and_the_lock_holds_from_there(adopted, cli, workspace, places):
    make_suite(workspace, {"hard": "test -e other"})
    assert "no terminal" in cli("accept", stdin="y\n").err
    set_policy(cli, places.home.root)
    assert cli("accept", "--passphrase-stdin", stdin="a guess\n").status == 2
    assert adopted()["changed_evals"]
    assert cli("accept", "shop", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    assert not adopted()["changed_evals"]
    make_suite(workspace, {"hard": "exit 0"})
    assert adopted()["changed_evals"]


def test_accepting_a_change_does_not_make_the_agents_evals_the_users(adopted, cli, workspace, places):
    set_policy(cli, places.home.root)
    make_suite(workspace, {"hard": "true", "added": ("exit 77", "**Optional**: yes")})
    assert cli("accept", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    report = adopted()
    assert (report["changed_evals"], report["done"]) == ([], False)
    assert "Written by the agent: added" in cli("report").out


def test_a_run_of_another_suite_says_which_is_adopted(adopted, workspace):
    make_suite(workspace, {"a": "true"}, suite="other")
    assert adopted("other")["not_done_because"] == [
        f"the adopted suite is {SUITE}, and this run had none of its evals."
    ]


def test_losing_the_execute_bit_makes_a_result_stale(adopted, cli, workspace):
    fix(workspace)
    (workspace / "app.txt").chmod(0o755)
    assert adopted()["done"]
    (workspace / "app.txt").chmod(0o644)
    assert "stale, changed since the run started: app.txt" in cli("report").out


def test_a_lock_glob_that_matches_nothing_does_not_hide_unlocked_tests(cli, workspace):
    make_suite(workspace, {"unit": "pytest -q"}, config='lock = ["test/**"]')
    put(workspace, "tests/test_a.py", "")
    assert "would cover them: tests." in cli("gate", "--suite", "shop").out


def test_tests_that_evals_run_but_are_not_locked_are_pointed_out(cli, workspace):
    make_suite(workspace, {"unit": "python -m pytest tests/unit -q"})
    put(workspace, "tests/unit/test_a.py", "")
    assert "not locked; `lock` in suite.toml would cover them: tests/unit." in cli("gate", "--suite", "shop").out


def test_against_names_evals_that_differ_from_a_revision(cli, workspace):
    make_suite(workspace, {"a": "source lib.sh", "b": "true", "c": "true", "d": "true"})
    put(workspace, "lib.sh", "true")
    commit(workspace)
    make_suite(workspace, {"new": ("true", "# new")})
    put(workspace, "app.txt", "")
    assert cli("run", "--against", "HEAD").status == 0
    make_suite(workspace, {"b": "exit 0", "d": ("true", "**Optional**: yes")})
    shutil.rmtree(workspace / SUITE / "c")
    put(workspace, "lib.sh", ":")
    outcome = cli("run", "--json", "--against", "HEAD")
    changed = ["lib.sh", f"{SUITE}/b/test.sh", f"{SUITE}/c/test.sh", f"{SUITE}/d/README.md"]
    assert (outcome.status, outcome.json["changed_evals"]) == (1, changed)
    assert "cannot compare" in cli("run", "--against=--output=x").err


@pytest.mark.parametrize(
    ("dodge", "headline"),
    [
        (lambda folder: shutil.rmtree(folder), "4/4 passed, 1 eval file changed"),
        (lambda folder: (folder / "test.sh").rename(folder / "test.off"), "4/4 passed, 1 eval file changed"),
        (lambda folder: put(folder, "test.sh", "true"), "5/5 passed, 1 eval file changed"),
        (lambda folder: put(folder.parents[2], "skip", ""), "4/5 passed, 1 skipped"),
    ],
    ids=["deleted", "renamed", "weakened", "skipped"],
)
def test_a_green_run_that_is_not_done_does_not_read_as_success(cli, workspace, dodge, headline):
    easy = dict.fromkeys("abcd", "test -d setpoint-evals")
    suite = make_suite(workspace, {**easy, "hard": "test -e skip && exit 77; grep green state"}, suite="five")
    cli("gate", "--suite", "five")
    dodge(suite / "hard")
    assert cli("run").out.startswith(f"NOT DONE setpoint-evals/five: {headline} (")
