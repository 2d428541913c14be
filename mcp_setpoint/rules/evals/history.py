"""What a run means beside earlier ones. Red turning green after an edit is progress; on the same code it is luck."""

from collections.abc import Container, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

WINDOW = 10


class PastRun(NamedTuple):
    code: str  # the digest of the workspace
    passed: Mapping[str, bool]  # by eval; skips and expected failures say nothing and are left out


class Flake(NamedTuple):
    path: str
    passed: int
    runs: int


class Trend(StrEnum):
    CONVERGING = "converging"
    STALLED = "stalled"
    OSCILLATING = "oscillating"
    REGRESSING = "regressing"


WARNINGS = {
    Trend.STALLED: "The same evals have failed through three attempts. Stop, and ask the user (report_blocked).",
    Trend.OSCILLATING: "Fixing one eval keeps breaking another. Stop, and ask the user (report_blocked).",
    Trend.REGRESSING: "The last edit broke more than it fixed. Undo it, or start with the regressed evals.",
}


def of_evals(runs: Sequence[PastRun], evals: Container[str]) -> list[PastRun]:
    """The history of these evals alone."""
    found = []
    for run in runs:
        outcomes = {path: passed for path, passed in run.passed.items() if path in evals}
        if outcomes:
            found.append(PastRun(run.code, outcomes))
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
    attempts = _failing_by_attempt(runs)
    if len(attempts) < 2:
        return None
    *_, before, now = attempts
    if not now:
        return Trend.CONVERGING if before else None
    if len(attempts) >= 3 and attempts[-3] == before == now:
        return Trend.STALLED
    if now != before and now in attempts[-6:-2]:  # back to what failed a few attempts ago
        return Trend.OSCILLATING
    broken = [path for path in now - before if any(run.passed.get(path) for run in runs)]  # a new eval broke nothing
    fixed = before - now
    if len(broken) > len(fixed):
        return Trend.REGRESSING
    return Trend.CONVERGING if len(now) < len(before) else None


def _last_with(path: str, runs: Sequence[PastRun]) -> PastRun | None:
    for run in reversed(runs):
        if path in run.passed:
            return run
    return None


def _failed_in(run: PastRun) -> set[str]:
    return {path for path, passed in run.passed.items() if not passed}


def _failing_by_attempt(runs: Sequence[PastRun]) -> list[set[str]]:
    """A partial run leaves the other evals as they were. Going green starts the count afresh."""
    attempts: list[set[str]] = []
    failing: set[str] = set()
    last_code = None
    for run in runs:
        if not failing:
            attempts = attempts[-1:]
        not_run = failing - run.passed.keys()
        failing = not_run | _failed_in(run)
        if run.code == last_code:
            attempts[-1] = failing
        else:
            attempts.append(failing)
        last_code = run.code
    return attempts
