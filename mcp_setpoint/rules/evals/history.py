"""What a run means beside earlier ones. Red turning green after an edit is progress; on the same code it is luck."""

from collections.abc import Container, Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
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
    own = (PastRun(run.code, {path: ok for path, ok in run.passed.items() if path in evals}) for run in runs)
    return [run for run in own if run.passed]


def fixed_and_regressed(run: PastRun, earlier: Sequence[PastRun]) -> tuple[list[str], list[str]]:
    """The evals fixed and those regressed, each against its own last result. `earlier` is oldest first."""
    fixed: list[str] = []
    regressed: list[str] = []
    for path, passed in run.passed.items():
        last = next((past for past in reversed(earlier) if path in past.passed), None)
        if last and last.passed[path] != passed and last.code != run.code:
            (fixed if passed else regressed).append(path)
    return fixed, regressed


def flakes(runs: Sequence[PastRun]) -> list[Flake]:
    """The evals that both passed and failed on the same code."""
    found = []
    for path in sorted({path for run in runs for path, passed in run.passed.items() if not passed}):
        outcomes = [(run.code, run.passed[path]) for run in runs if path in run.passed]
        if any((code, True) in outcomes for code, passed in outcomes if not passed):
            found.append(Flake(path, sum(passed for _, passed in outcomes), len(outcomes)))
    return found


def trend(runs: Sequence[PastRun]) -> Trend | None:
    """Where the last attempts are heading. Runs on the same code are one attempt."""
    attempts = _failing_by_attempt(runs)
    if len(attempts) < 2:
        return None
    *_, before, now = attempts
    if not now:
        return Trend.CONVERGING if before else None
    moves = [after for earlier, after in pairwise([None, *attempts[-6:]]) if after != earlier]
    if len(attempts) >= 3 and attempts[-3] == before == now:
        return Trend.STALLED
    if len(moves) >= 3 and now != before and now in moves[:-2]:
        return Trend.OSCILLATING
    broken = [path for path in now - before if any(run.passed.get(path) for run in runs)]  # a new eval broke nothing
    if len(broken) > len(before - now):
        return Trend.REGRESSING
    return Trend.CONVERGING if len(now) < len(before) else None


def _failing_by_attempt(runs: Sequence[PastRun]) -> list[frozenset[str]]:
    """A partial run leaves the other evals as they were. Going green starts the count afresh."""
    attempts: list[frozenset[str]] = []
    failing: frozenset[str] = frozenset()
    for earlier, run in pairwise([PastRun("", {}), *runs]):
        if attempts and not failing:
            attempts = attempts[-1:]
        failing = frozenset(path for path in (*failing, *run.passed) if not run.passed.get(path, False))
        attempts[len(attempts) - (run.code == earlier.code) :] = [failing]
    return attempts
