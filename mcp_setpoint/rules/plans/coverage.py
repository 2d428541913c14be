"""Which evals cover which of a plan's criteria."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcp_setpoint.rules.evals.settings import Covers
from mcp_setpoint.rules.plans.plan import Criterion


class Stray(NamedTuple):
    """A `Covers` line that names no criterion, or more than one."""

    eval: str
    line: int
    why: str  # full sentences, with the remedy


class Coverage(NamedTuple):
    evals: dict[Criterion, list[str]]  # for every criterion, in the plan's order
    strays: list[Stray]


def coverage(criteria: Sequence[Criterion], covers: Mapping[str, Sequence[Covers]]) -> Coverage:
    """`covers` holds each eval's lines."""
    evals: dict[Criterion, list[str]] = {criterion: [] for criterion in criteria}
    strays = []
    for path, lines in covers.items():
        for each in lines:
            named = [criterion for criterion in criteria if criterion.text == each.text]
            if len(named) == 1:
                evals[named[0]].append(path)
            else:
                strays.append(Stray(path, each.line, f"{each.text!r} matches no criterion. Copy its words."))
    return Coverage(evals, strays)
