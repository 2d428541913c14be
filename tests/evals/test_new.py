import sys

import pytest

from tests.suites import causes, commit, make_suite, put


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
    ],
)
def test_a_bad_name_writes_nothing(cli, workspace, arguments, said):
    make_suite(workspace, {"old": "true"})
    before = set(workspace.rglob("*"))
    assert said in cli("new", *arguments).err
    assert set(workspace.rglob("*")) == before
