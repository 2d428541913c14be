"""What a run means beside earlier ones. Red turning green after an edit is progress; on the same code it is luck."""

from collections.abc import Container, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.evals.run import Tests
from mcp_setpoint.wording import Advice, Reader, Wording, worded

WINDOW = 10


class PastRun(NamedTuple):
    code: str  # the digest of the workspace
    passed: Mapping[str, bool]  # by eval; skips and expected failures say nothing and are left out
    tests: Mapping[str, Tests] = {}  # of the evals that wrap a test command


# The evals that are red after an attempt, each with its tests if it gave any.
_Attempt = dict[str, Tests | None]


class Flake(NamedTuple):
    path: str
    passed: int
    runs: int


class Trend(StrEnum):
    CONVERGING = "converging"
    STALLED = "stalled"
    OSCILLATING = "oscillating"
    REGRESSING = "regressing"


TREND_ADVICE: dict[Trend, Advice] = {
    Trend.STALLED: Wording(
        agent="The same evals have failed through three attempts. Stop, and ask the user (report_blocked).",
        person="The same evals have failed through three attempts. Read `mcp-setpoint log EVAL` before another.",
    ),
    Trend.OSCILLATING: Wording(
        agent="Fixing one eval keeps breaking another. Stop, and ask the user (report_blocked).",
        person="Fixing one eval keeps breaking another. Check whether they ask for things that conflict.",
    ),
    Trend.REGRESSING: "The last edit broke more than it fixed. Undo it, or start with the regressed evals.",
}
WARNINGS = {trend: worded(advice, Reader.AGENT) for trend, advice in TREND_ADVICE.items()}


def of_evals(runs: Sequence[PastRun], evals: Container[str]) -> list[PastRun]:
    """The history of these evals alone."""
    found = []
    for run in runs:
        outcomes = {path: passed for path, passed in run.passed.items() if path in evals}
        if outcomes:
            found.append(PastRun(run.code, outcomes, run.tests))
    return found


def fixed_and_regressed(run: PastRun, earlier: Sequence[PastRun]) -> tuple[list[str], list[str]]:
    """Each eval is compared with its own last result. `earlier` is oldest first."""
    fixed = []
    regressed = []
    for path, passed in run.passed.items():
        last = _last_with(path, earlier)
        if last is None or last.passed[path] == passed or last.code == run.code:
            continue
        if passed:
            fixed.append(path)
        else:
            regressed.append(path)
    return fixed, regressed


def flakes(runs: Sequence[PastRun]) -> list[Flake]:
    """The evals that both passed and failed on the same code."""
    ever_failed = set()
    for run in runs:
        ever_failed |= _failed_in(run)
    found = []
    for path in sorted(ever_failed):
        own = [run for run in runs if path in run.passed]
        passed_on = [run.code for run in own if run.passed[path]]
        failed_on = {run.code for run in own if not run.passed[path]}
        if failed_on.intersection(passed_on):
            found.append(Flake(path, passed=len(passed_on), runs=len(own)))
    return found


def trend(runs: Sequence[PastRun]) -> Trend | None:
    """The watchdog: where the last attempts are heading. Runs on the same code are one attempt."""
    by_eval = _failing_by_attempt(runs)
    attempts = [_failures_in(attempt) for attempt in by_eval]
    if len(attempts) < 2:
        return None
    *_, before, now = attempts
    if not now:
        return Trend.CONVERGING if before else None
    if len(attempts) >= 3 and attempts[-3] == before == now:
        return Trend.STALLED
    if now != before and now in attempts[-6:-2]:  # back to what failed a few attempts ago
        return Trend.OSCILLATING
    *_, evals_before, evals_now = by_eval
    newly_red = evals_now.keys() - evals_before.keys()
    broken = [path for path in newly_red if any(run.passed.get(path) for run in runs)]  # a new eval broke nothing
    fixed = evals_before.keys() - evals_now.keys()
    gained = len(fixed) - len(broken) + _tests_gained(evals_before, evals_now)
    if gained < 0:
        return Trend.REGRESSING
    has_new_failures = len(newly_red) > len(broken)
    if len(evals_now) < len(evals_before) or (gained > 0 and not has_new_failures):
        return Trend.CONVERGING
    return None


def _failures_in(attempt: _Attempt) -> set[tuple[str, str]]:
    """Each failing test with its eval. An eval that names none is one failure."""
    failures: set[tuple[str, str]] = set()
    for path, tests in attempt.items():
        if tests and tests.failing:
            failures.update((path, id) for id in tests.failing)
        else:
            failures.add((path, ""))
    return failures


def _tests_gained(before: _Attempt, now: _Attempt) -> int:
    """Within the evals that stayed red. Passes are counted, since a file that does not load is only one failure."""
    gained = 0
    for path, tests in now.items():
        earlier = before.get(path)
        if tests and earlier and tests.failed and set(tests.failing) != set(earlier.failing):
            gained += tests.passed - earlier.passed
    return gained


def _last_with(path: str, runs: Sequence[PastRun]) -> PastRun | None:
    for run in reversed(runs):
        if path in run.passed:
            return run
    return None


def _failed_in(run: PastRun) -> set[str]:
    return {path for path, passed in run.passed.items() if not passed}


def _failing_by_attempt(runs: Sequence[PastRun]) -> list[_Attempt]:
    """A partial run leaves the other evals as they were. Going green starts the count afresh."""
    attempts: list[_Attempt] = []
    failing: _Attempt = {}
    last_code = None
    for run in runs:
        if not failing:
            attempts = attempts[-1:]
        not_run = {path: tests for path, tests in failing.items() if path not in run.passed}
        failing = not_run | {path: run.tests.get(path) for path in _failed_in(run)}
        if run.code == last_code:
            attempts[-1] = failing
        else:
            attempts.append(failing)
        last_code = run.code
    return attempts
