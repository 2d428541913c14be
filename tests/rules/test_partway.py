"""Progress within one check: a program that fails further down, or a diff that shrinks."""

import pytest

from mcp_setpoint.rules.evals.diffs import part_from_diffs
from mcp_setpoint.rules.evals.history import PastRun, Reach, trend
from mcp_setpoint.rules.evals.partway import partway
from mcp_setpoint.rules.evals.run import Result, Verdict

INLINE = "python3 - <<END"


def python(*frames):
    lines = [f'  File "{file}", line {line}, in {function}\n    check()' for file, line, function in frames]
    return "\n".join(["Traceback (most recent call last):", *lines, "AssertionError"])


@pytest.mark.parametrize(
    ("diff", "differing"),
    [
        ("2,3c2,3\n< b: ok\n< c: ok\n---\n> b: no\n> c: no\n5d4\n< e: ok", 3),
        ("@@ -1,3 +1,3 @@\n a: ok\n-b: ok\n+b: no\n c: ok", 1),
        ("E       assert got == want\nE           a: ok\nE         - b: ok\nE         + b: no", 1),
        ("AssertionError: 'b: no' != 'b: ok'\n  a: ok\n- b: no\n?    -\n+ b: ok", 1),
        ("+ actual - expected\n\n  [\n-   b: ok\n-   c: ok\n  ]", 2),
    ],
)
def test_a_diff_is_measured_and_set_apart_from_the_marks_around_it(diff, differing):
    assert part_from_diffs(["- login: ok", *diff.split("\n"), "✓ pay"]) == (["- login: ok", "✓ pay"], differing)


@pytest.mark.parametrize(
    ("script", "log", "line"),
    [
        (INLINE, python(("<stdin>", 7, "<module>"), ("<stdin>", 2, "check"), ("/w/app.py", 90, "pay")), 7),
        (INLINE, python(("<stdin>", 30, "<module>"), ("<stdin>", 12, "main"), ("/w/app.py", 90, "main")), 12),
        ("python $EVAL_DIR/check.py", python(("/w/evals/a/check.py", 5, "<module>")), 5),
        ("node <<END", "Error: no\n    at pay (/w/app.js:9:1)\n    at [stdin]:4:8\n    at [stdin]-wrapper:6:22", 4),
        (INLINE, python(("/w/app.py", 90, "<module>"), ("<string>", 3, "__init__")), 0),
        ("python - < app.py", python(("<stdin>", 90, "<module>")), 0),
        ('python -c "$(cat app.py)"', python(("<string>", 90, "<module>")), 0),
    ],
)
def test_only_a_line_of_the_evals_own_program_counts(script, log, line):
    assert partway(log.split("\n"), 0, "evals/a", script) == line


def test_headway_grows_as_a_diff_shrinks_and_most_as_its_check_passes():
    def headway(checks, differing):
        failure = Result("a", "a", Verdict.FAIL, 0, "", checks=checks, partway=partway([], differing, "a", ""))
        return failure.headway

    assert headway(0, 0) < headway(0, 8) < headway(0, 1) < headway(1, 0) < headway(1, 8)


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([3, 4, 5, 6, 7, 8, 9], "converging"),
        ([3, 4, 4, 4], "stalled"),
        ([3, 4, 3, 4], "oscillating"),
        ([9, 3], None),
        ([9, 8, 7, 6, 5, 4], "stalled"),
    ],
)
def test_the_watchdog_sees_progress_within_a_check(places, expected):
    attempts = [PastRun(str(n), {"a": False}, {}, {"a": Reach(partway=at)}) for n, at in enumerate(places)]
    assert trend(attempts) == expected
