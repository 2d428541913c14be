"""Done: green on the whole adopted suite, its plan, the finished suites and the hidden evals, with nothing dodged,
the locks intact and the code unchanged since.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.evals.run import Verdict


class Why(StrEnum):
    """What stands between a run and done, in the order in which to deal with it."""

    CHANGED = "changed"
    UNFINISHED = "unfinished"
    FAULT = "fault"
    RED = "red"
    EMPTY = "empty"
    DODGED = "dodged"
    SUBSET = "subset"
    BROKE = "broke"
    HIDDEN = "hidden"
    PLAN = "plan"
    UNCOVERED = "uncovered"
    CANNOT_FAIL = "cannot_fail"
    MIXED = "mixed"
    TOUCHED = "touched"
    STALE = "stale"
    SWAYED = "swayed"
    UNCHECKED = "unchecked"
    UNCONFINED = "unconfined"


class Obstacle(NamedTuple):
    why: Why
    names: Sequence[str] = ()


class Facts(NamedTuple):
    finished: bool
    verdicts: Mapping[str, Verdict]  # of the run, by eval
    suite: Sequence[str]  # the adopted suite's evals as they are now
    optional: Collection[str]
    changed: Sequence[str]  # locked files
    foreign_outputs: Sequence[str]  # exemptions that other suites brought into the run
    touched: Sequence[str]  # files written while it ran
    stale: Sequence[str]  # files that differ from when it started
    swayed: Collection[str] = ()  # evals that were changed when it ran
    has_fault: bool = False  # it changed what evals may not
    unconfined: bool = False  # and for a setpoint that only a confined run can meet
    # The evals of the later stages, as they are now. One that the run did not take in has no verdict.
    held: Mapping[str, Verdict | None] = {}  # of finished suites
    hidden: Mapping[str, Verdict | None] = {}
    plan_faults: Sequence[str] = ()
    uncovered: Sequence[str] = ()  # criteria
    cannot_fail: Sequence[str] = ()  # evals that the agent wrote, which no person has read


def obstacles(facts: Facts) -> list[Obstacle]:
    """Done is the absence of obstacles. They come in the order of `Why`."""
    red = _red_among(facts.verdicts)
    ran = {path: facts.verdicts[path] for path in facts.suite if path in facts.verdicts}
    required = [path for path in ran if path not in facts.optional]
    dodged = [path for path in required if ran[path] in (Verdict.SKIP, Verdict.XFAIL)]
    left_out = [path for path in facts.suite if path not in ran]
    only_stale = [path for path in facts.stale if path not in facts.touched]
    verdicts = {**facts.verdicts, **facts.held, **facts.hidden}
    unproven = [path for path, verdict in verdicts.items() if verdict is Verdict.PASS and path in facts.swayed]
    named = {
        Why.CHANGED: facts.changed,
        Why.RED: red,
        Why.DODGED: dodged,
        Why.MIXED: facts.foreign_outputs,
        Why.TOUCHED: facts.touched,
        Why.STALE: only_stale,
        Why.SWAYED: () if facts.changed else unproven,
        Why.BROKE: _red_among(facts.held),
        Why.HIDDEN: _red_among(facts.hidden),
        Why.PLAN: facts.plan_faults,
        Why.UNCOVERED: facts.uncovered,
        Why.CANNOT_FAIL: facts.cannot_fail,
    }
    found = [Obstacle(why, names) for why, names in named.items() if names]
    if not facts.finished:
        found.append(Obstacle(Why.UNFINISHED))
    elif left_out:
        found.append(Obstacle(Why.SUBSET, left_out))
    elif Verdict.PASS not in ran.values() and not red and not dodged:
        found.append(Obstacle(Why.EMPTY))
    if facts.has_fault:
        found.append(Obstacle(Why.FAULT))
    if facts.unconfined:
        found.append(Obstacle(Why.UNCONFINED))
    unchecked = [path for path, verdict in {**facts.held, **facts.hidden}.items() if verdict is None]
    if unchecked and not found:  # else they are only waiting for their turn
        found.append(Obstacle(Why.UNCHECKED, unchecked))
    return sorted(found, key=lambda obstacle: list(Why).index(obstacle.why))


def _red_among(verdicts: Mapping[str, Verdict | None]) -> list[str]:
    return [path for path, verdict in verdicts.items() if verdict and verdict.is_red]
