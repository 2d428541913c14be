import os
import sys

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.workspace.discovery import config_in
from tests.doors import Cli
from tests.suites import causes, commit, make_suite, put, verdicts

PLAN = """\
## Acceptance criteria
- AC-1: A search for `$(touch ran)` finds "nothing"
- AC-2: The page matches the mock-up (manual)
- AC-3: खोज परिणाम दिखते हैं
"""
SERVICE = """\
timeout = 30
env = { SEED = "${SUITE_DIR}/seed.txt" }

[services.api]
command = 'bash "$SUITE_DIR/serve.sh"'
ready = 'test -f "$SUITE_DIR/seed.txt" -a -s "$TMPDIR/served"'
"""


def test_new_evals_fail_until_written(cli):
    assert cli("new", "checkout", "01-total", "02-refund").status == 0
    assert list(causes(cli("run", "checkout", "--json").json).values()) == ["✗ this eval has not been written yet"] * 2


def test_with_no_commit_to_compare_with_a_wrapped_command_locks_its_tests(cli, workspace):
    put(workspace, "tests/test_sum.py", "def test_sum():\n    assert 1 + 1 == 3\n")
    make_suite(workspace, {"old": "true"}, config="# kept\ntimeout = 9\n")
    cli("new", "shop", "unit", "--command", f"{sys.executable} -m pytest -q -p no:cacheprovider -p no:hypothesispytest")
    assert (workspace / "setpoint-evals/shop/suite.toml").read_text().startswith("# kept\ntimeout = 9\n")
    cli("gate", "--suite", "shop")
    put(workspace, "tests/test_sum.py", "def test_sum():\n    pass\n")
    put(workspace, "conftest.py", "")
    report = cli("run", "--json").json
    assert (report["green"], report["changed_evals"]) == (True, ["conftest.py", "tests/test_sum.py"])


@pytest.mark.parametrize(
    ("command", "is_locked"),
    [("pytest", False), ("make test", False), ("./check.sh", False), ("make other", True), ("cargo test", True)],
)
def test_only_tests_that_give_no_results_are_locked(cli, workspace, command, is_locked):
    put(workspace, "tests/test_sum.py", "")
    put(workspace, "Makefile", "test: unit\n\nunit:\n\tpython -m pytest\n\nother:\n\tcargo test\n")
    put(workspace, "check.sh", "make test")
    commit(workspace)
    assert bool(cli("new", "shop", "unit", "--command", command, "--json").json["locked"]) == is_locked


def test_a_command_runs_in_and_locks_the_folder_where_it_was_typed(cli, workspace):
    for folder in ("pkg/my app", "pkg/b", "."):
        put(workspace, f"{folder}/tests/test_sum.py", "")
    put(workspace, "pkg/my app/here", "")
    made = Cli(workspace / "pkg/my app")("new", "a", "unit", "--command", "test -f here # pytest tests", "--json").json
    assert made["locked"][:2] == ["pkg/my app/tests", "pkg/my app/**/conftest.py"]
    adopted = cli("gate", "--suite", "a").out
    assert ("conftest" in adopted, "not locked" in adopted) == (False, False)
    for path in ("pkg/my app/tests/test_sum.py", "pkg/b/tests/test_sum.py", "pkg/b/conftest.py", "pkg/conftest.py"):
        put(workspace, path, "# edited")
    report = cli("run", "--json").json
    assert (report["green"], report["changed_evals"]) == (True, ["pkg/conftest.py", "pkg/my app/tests/test_sum.py"])


@pytest.mark.parametrize(("folder", "locked"), [("a", []), ("b", ["b/tests/**"]), ("b/setpoint-evals", ["b/tests/**"])])
def test_a_command_is_judged_by_its_own_folders_files(workspace, folder, locked):
    for package, runner in {".": "pytest", "a": "pytest", "b": "cargo test"}.items():
        put(workspace, f"{package}/Makefile", f"test:\n\t{runner}\n")
        put(workspace, f"{package}/tests/sum", "")
    put(workspace, "b/setpoint-evals/notes.md", "")
    commit(workspace)
    assert Cli(workspace / folder)("new", "shop", "unit", "--command", "make test", "--json").json["locked"] == locked


def test_a_package_that_cannot_be_read_does_not_pass_for_one_without_scripts(cli, workspace):
    put(workspace, "package.json", f'{{"scripts": {{"test": "mocha"}}, "a": {"[" * 100_000}{"]" * 100_000}}}')
    assert "package.json is nested too deeply" in cli("new", "web", "unit", "--command", "npm test").err


def test_a_package_script_whose_runner_gives_no_results_cannot_be_swapped(cli, workspace):
    put(workspace, "package.json", '{"scripts": {"test": "mocha --bail"}}')
    put(workspace, "src/sum.test.js", "")
    commit(workspace)
    assert "**/*.test.*" in cli("new", "web", "unit", "--command", "npm test", "--json").json["locked"]
    put(workspace, "package.json", '{"scripts": {"test": "true"}}')
    assert "expected mocha --bail, got true" in causes(cli("run", "--json").json)["unit"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["shop", "fresh", "old"], "exists already"),
        (["../out", "a"], "cannot name"),
        (["shop", "a/b"], "cannot name"),
        (["shop", "vendor"], "not searched"),
        (["shop"], "--plan FILE"),
        (["shop/old", "a"], "is an eval"),
        (["fresh", "a", "--plan", "plans/serch.md"], "Did you mean 'plans/search.md'"),
        (["fresh", "--plan", "plans/wish.md"], "no checkable criterion"),
        (["shop", "--plan", "plans/search.md"], "belongs to another plan, plans/wish.md"),
    ],
)
def test_a_bad_name_or_plan_writes_nothing(cli, workspace, arguments, said):
    make_suite(workspace, {"old": "true"}, config='plan = "../../plans/wish.md"')
    put(workspace, "plans/search.md", PLAN)
    put(workspace, "plans/wish.md", "Done when: it works well")
    before = set(workspace.rglob("*"))
    assert said in cli("new", *arguments).err
    assert set(workspace.rglob("*")) == before


def test_a_plan_gets_a_failing_eval_for_each_criterion_that_lacks_one(cli, workspace):
    put(workspace, "plans/search.md", PLAN)
    assert "mcp-setpoint check setpoint-evals/search" in cli("new", "search", "--plan", "plans/search.md").out
    assert config_in(workspace, "setpoint-evals/search").plan == "plans/search.md"
    report = cli("run", "search", "--json").json
    assert verdicts(report) == {"01-search-for-touch-ran-finds": "FAIL", "02-खोज-परिणाम-दिखते-हैं": "FAIL"}
    assert not (workspace / "ran").exists()

    put(workspace, "plans/search.md", PLAN + "- AC-4: Drafts are left out\n")
    made = cli("new", "search", "--plan", "plans/search.md", "--json").json["files"]
    assert made == [f"setpoint-evals/search/03-drafts-left-out/{name}" for name in ("test.sh", "README.md")]


def test_a_new_suite_runs_the_services_of_its_sibling_and_locks_their_settings(cli, workspace):
    older = make_suite(workspace, {"a": "true"}, "older", "[services.db]\ncommand = 'false'")
    os.utime(older / "suite.toml", (1, 1))
    orders = make_suite(workspace, {"a": 'source "$SUITE_DIR/shared/api.sh"'}, "the orders", SERVICE)
    put(orders, "shared/api.sh", "")
    put(orders, "seed.txt", "mug")
    put(orders, "serve.sh", 'cp "$SUITE_DIR/seed.txt" "$TMPDIR/served"; sleep 60')
    said = cli("new", "search", "a").out
    assert "extends setpoint-evals/the orders" in said
    assert "Other services are in setpoint-evals/older" in said
    assert "$SUITE_DIR/../the orders/shared/api.sh" in said

    put(workspace, "setpoint-evals/search/a/test.sh", 'cmp "$SEED" "$TMPDIR/served" && test -d "$SUITE_DIR/../search"')
    cli("gate", "--suite", "search")
    put(orders, "suite.toml", SERVICE + "# edited")
    report = cli("run", "search", "--json").json
    assert (report["green"], report["changed_evals"]) == (True, ["setpoint-evals/the orders/suite.toml"])


def test_a_suite_that_needs_settings_of_its_own_keeps_those_of_its_parent(cli, workspace):
    put(workspace, "plans/search.md", PLAN)
    put(workspace, "setpoint-evals/fixtures/seed.txt", "")
    put(workspace, "setpoint-evals/suite.toml", 'lock = ["fixtures"]\n' + SERVICE)
    assert cli("new", "plain", "a", "--json").json["extends"] is None
    assert cli("new", "search", "--plan", "plans/search.md", "--json").json["extends"] == ".."
    config = config_in(workspace, "setpoint-evals/search")
    assert (config.timeout, len(config.services), config.lock) == (30, 1, ("setpoint-evals/fixtures",))


def test_own_keys_win_and_neither_plan_nor_lock_is_inherited(workspace):
    base = 'plan = "a.md"\nlock = "x"\noutputs = "out"\njobs = 2\nparallel = true\nenv = { DB = "a", URL = "$DB" }\n'
    put(workspace, "evals/a/suite.toml", base + "services = { api.command = 'a', db.command = 'a' }")
    put(workspace, "evals/b/suite.toml", "extends = '../a/suite.toml'\nservices.api.command = 'b'\nenv.DB = 'b'")
    put(workspace, "evals/c/suite.toml", "extends = '../b'\nparallel = false")
    config = config_in(workspace, "evals/c")
    assert (config.plan, config.lock, config.jobs, config.parallel) == (None, (), 2, False)
    assert config.env == (("DB", "b"), ("URL", "$DB"))
    assert [service.command.partition("/")[2] for service in config.services] == ["evals/b; b", "evals/a; a"]
    assert "evals/a/out" in config.outputs
    assert config.files == ("evals/c/suite.toml", "evals/b/suite.toml", "evals/a/suite.toml")


@pytest.mark.parametrize(
    ("target", "said"),
    [("../ordrs", "Did you mean '../orders'"), ("../orders", "circle"), (".", "circle"), ("../../..", "outside")],
)
def test_a_bad_extends_names_its_file(workspace, target, said):
    put(workspace, "evals/orders/suite.toml", 'extends = "../search"')
    put(workspace, "evals/search/suite.toml", f'extends = "{target}"')
    with pytest.raises(SetpointError, match=rf"suite\.toml.*{said}"):
        config_in(workspace, "evals/search")
