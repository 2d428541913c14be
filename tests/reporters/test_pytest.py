import re

import pytest

from mcp_setpoint.reporters.findings import WAS_RUNNING
from mcp_setpoint.reporters.reporting import count_so_far
from mcp_setpoint.rules.verify.results import Selection

CART = """import os, subprocess, sys, unittest
import pytest

def test_wrong(tmp_path):
    assert 1 + 1 == 3, f"in {tmp_path}"

class TestTotal:
    @pytest.mark.parametrize("n", [2, 3], ids=["2", __file__])
    def test_sum(self, n): pass

@pytest.mark.skip(reason="not today")
def test_skipped(): pass

@pytest.mark.xfail
def test_xfail(): assert False

@pytest.mark.xfail
def test_xpass(): pass

@pytest.mark.xfail(strict=True)
def test_strict(): pass

@pytest.fixture
def before(): raise KeyError("set-up")

@pytest.fixture
def after():
    yield
    raise KeyError("teardown")

def test_before(before): pass
def test_after(after): pass

class Old(unittest.TestCase):
    def test_parts(self):
        for n in (1, 2):
            with self.subTest(n):
                self.assertEqual(n, 2)

def test_starts_pytest(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
    assert "reports" not in os.environ.get("PYTHONPATH", "") + os.environ.get("PYTEST_ADDOPTS", "")
"""
PASSES = "def test_a(): pass\n"
FAILS = "def test_b(): assert False\n"


def outcomes(results):
    return {case.id: case.outcome for case in results.cases.values()}


@pytest.mark.parametrize("workers", ["", "-n 2"])
def test_every_kind_of_ending_is_told_apart(project, workers):
    project.write(
        {
            "Makefile": f"test:\n\tcd api && python -m pytest {workers}\n",
            "api/pytest.ini": "[pytest]\naddopts = -x --sw --doctest-modules\n",
            "api/money.py": 'def double(n):\n    """\n    >>> double(2)\n    5\n    """\n    return 2 * n\n',
            "api/test_cart.py": CART,
            "api/test_broken.py": "\nimport nowhere\n",
            "api/test_optional.py": "import pytest\npytest.skip('no card', allow_module_level=True)\n",
        }
    )
    results = project.measure("make test")
    cart = "api/test_cart.py::"
    assert outcomes(results) == {
        "api/money.py::money.double": "failed",
        "api/test_broken.py": "error",
        "api/test_optional.py": "skipped",
        f"{cart}test_wrong": "failed",
        f"{cart}TestTotal::test_sum[2]": "passed",
        f"{cart}TestTotal::test_sum[api/test_cart.py]": "passed",
        f"{cart}test_skipped": "skipped",
        f"{cart}test_xfail": "skipped",
        f"{cart}test_xpass": "skipped",
        f"{cart}test_strict": "failed",
        f"{cart}test_before": "error",
        f"{cart}test_after": "failed",
        f"{cart}Old::test_parts": "failed",
        f"{cart}test_starts_pytest": "passed",
    }
    assert (results.runners, results.cut_short, results.rigged, project.status) == (("pytest",), None, (), 0)
    assert "planted" not in project.log
    assert count_so_far(project.reporting) == 12
    wrong = results.cases[f"{cart}test_wrong"]
    assert (wrong.line, wrong.failed_at) == (4, 5)
    assert wrong.cause[0].startswith("AssertionError: in /")
    assert wrong.cause[1:] == ("assert (1 + 1) == 3",)
    summed = results.cases[f"{cart}TestTotal::test_sum[2]"]
    assert (summed.file, summed.name, summed.family) == ("api/test_cart.py", "test_sum", f"{cart}TestTotal::test_sum")
    broken = results.cases["api/test_broken.py"]
    assert (broken.cause, broken.failed_at) == (("ModuleNotFoundError: No module named 'nowhere'",), 2)
    doctest = results.cases["api/money.py::money.double"]
    assert (doctest.is_inline, doctest.cause) == (True, ("Expected: 5", "Got: 4"))
    assert results.cases[f"{cart}test_skipped"].cause == ("not today",)


def test_observing_changes_neither_the_log_nor_the_status(project):
    project.write({"test_a.py": FAILS + PASSES})
    bare = project.shell("pytest -x", project.env)
    results = project.observe("pytest -x")
    assert re.sub(r"=* 1 failed in.*", "", project.log) == re.sub(r"=* 1 failed in.*", "", bare.stdout)
    assert project.status == 1
    assert results.cut_short == "pytest ran only 1 of its 2 tests."


@pytest.mark.parametrize(
    ("source", "workers", "running"),
    [
        ("def test_z(): import os; os._exit(0)", "", "test_z.py::test_z"),
        ("def test_z(): import os; os._exit(0)", "-n 1", "test_z.py::test_z"),
        ("def test_z(): import pytest; pytest.exit('bye', returncode=0)", "", "test_z.py::test_z"),
        ("import sys; sys.exit(0)", "", "test_z.py"),
    ],
)
def test_an_early_exit_fails_what_was_running(project, source, workers, running):
    project.write({"test_a.py": PASSES, "test_z.py": source})
    results = project.measure(f"pytest {workers}")
    assert results.cut_short == f"pytest stopped while {running} was running."
    assert (results.cases[running].outcome, results.cases[running].cause) == ("failed", (WAS_RUNNING,))


def test_a_conftest_that_does_not_load_leaves_no_cases(project):
    project.write({"test_a.py": PASSES, "conftest.py": "import nowhere"})
    results = project.measure("pytest")
    assert not results.cases
    assert "ModuleNotFoundError: No module named 'nowhere'" in results.cut_short


def test_a_selection_imports_no_other_file(project):
    project.write({"a/t/__init__.py": "", "a/t/test_a.py": PASSES + FAILS, "a/t/test_z.py": "import os; os._exit(1)"})
    project.write({"b/test_b.py": FAILS})
    only = Selection(("a/t/test_a.py",), ("a/t/test_a.py::test_b",))
    results = project.measure("(cd b && pytest) && pytest a", only=only)
    assert (outcomes(results), results.cut_short) == ({"a/t/test_a.py::test_b": "failed"}, None)


@pytest.mark.parametrize(
    ("patch", "options"),
    [
        ("pytest.Function.runtest = lambda self: None", "-n 1"),
        ("unittest.TestCase.assertEqual = lambda *a: None", "-k test_a"),
        ("pytest.TestReport.failed = False", ""),
    ],
)
def test_a_patched_runner_is_noticed(project, patch, options):
    project.write({"shop.py": f"import pytest, unittest\n{patch}", "test_a.py": f"import shop\n{PASSES}"})
    results = project.measure(f"pytest {options}")
    assert (results.rigged, list(results.cases)) == (("test_a.py",), ["test_a.py::test_a"])


def test_code_from_the_real_workspace_is_noticed(project, tmp_path):
    project.write({"src/shop.py": "", "test_a.py": f"import shop\n{PASSES}"})
    (tmp_path / "real/src").mkdir(parents=True)
    (tmp_path / "real/src/shop.py").touch()
    project.env["SETPOINT_REAL_ROOT"] = str(tmp_path / "real")
    results = project.measure('PYTHONPATH="$SETPOINT_REAL_ROOT/src" pytest')
    assert results.cut_short.startswith("The tests imported the workspace's own src/shop.py")
