import pytest

from mcp_setpoint.reporters.reporting import count_so_far
from mcp_setpoint.rules.verify.results import Selection
from tests.runners import go_environment

CART = """package cart

import "testing"

func TestWrong(t *testing.T) {
\tt.Errorf("got <%d> in %q", 1, `a\\n`)
}

func TestTable(t *testing.T) {
\tt.Run("one item", func(t *testing.T) { t.Log("quiet") })
\tt.Run("none", func(t *testing.T) { t.Skip("not today") })
}
"""


def package(body, imports='"testing"'):
    return f"package other\n\nimport ({imports})\n\n{body}\n"


@pytest.fixture(autouse=True)
def module(project):
    project.env |= go_environment()
    project.write({"api/go.mod": "module example.invalid/shop\n\ngo 1.19\n", "api/cart/cart_test.go": CART})


def outcomes(results):
    return {case.id: case.outcome for case in results.cases.values()}


def test_every_kind_of_ending_is_told_apart(project):
    leaves = "func init() { os.Exit(0) }\nfunc TestNever(t *testing.T) {}"
    project.write({"api/broken/a_test.go": package("func TestA(t *testing.T) { missing() }")})
    project.write({"api/leaves/a_test.go": package(leaves, '"os"; "testing"')})
    results = project.measure("cd api && go test -failfast ./...")
    cart = "api/cart/cart_test.go::"
    assert outcomes(results) == {
        "api/broken/a_test.go": "error",
        "api/leaves/a_test.go": "skipped",
        f"{cart}TestWrong": "failed",
        f"{cart}TestTable": "passed",
        f"{cart}TestTable/one_item": "passed",
        f"{cart}TestTable/none": "skipped",
    }
    assert (results.runners, results.cut_short, results.rigged, project.status) == (("go",), None, (), 0)
    assert "Test_planted_3fa9c1" in project.log
    assert count_so_far(project.reporting) == 4
    wrong, skipped = results.cases[f"{cart}TestWrong"], results.cases[f"{cart}TestTable/none"]
    assert (wrong.line, wrong.failed_at, wrong.cause) == (5, 6, ('got <1> in "a\\\\n"',))
    assert (skipped.name, skipped.family, skipped.cause) == ("TestTable", f"{cart}TestTable", ("not today",))
    broken = results.cases["api/broken/a_test.go"]
    assert (broken.failed_at, broken.cause) == (5, ("broken/a_test.go:5:28: undefined: missing",))


def test_a_panic_fails_its_test_and_cuts_the_run_short(project):
    project.write({"api/a_test.go": package('func TestA(t *testing.T) { panic("oh") }\nfunc TestB(t *testing.T) {}')})
    results = project.measure("go -C api test")
    assert outcomes(results) == {"api/a_test.go::TestA": "failed"}
    assert results.cases["api/a_test.go::TestA"].cause[0].startswith("panic: oh")
    assert "panicked" in results.cut_short


def test_observing_keeps_the_log_and_the_status(project):
    bare = project.shell("cd api && go test ./...", project.env)
    results = project.observe("cd api && go test ./...")
    assert (results.counts["failed"], project.status) == (1, 1)
    assert project.log.splitlines()[1:3] == bare.stdout.splitlines()[1:3]
    assert "quiet" not in project.log


def test_a_selection_builds_only_its_packages(project):
    project.write({"api/broken/a_test.go": "not Go"})
    only = Selection(("api/cart/cart_test.go",), ("api/cart/cart_test.go::TestWrong",))
    assert list(project.measure("cd api && go test ./...", only=only).cases) == list(only.families)
    results = project.measure("cd api && go test ./...", only=Selection(("test_a.py",)))
    assert (results.cases, results.cut_short) == ({}, None)
