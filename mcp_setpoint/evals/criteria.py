"""A plan's criteria with their states, as the gate, a report and a check show them."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from mcp_setpoint.rules.evals.run import Verdict
from mcp_setpoint.rules.evals.spec import CriterionState, Requirement
from mcp_setpoint.text import one_line, some_of

_MOST_PRESSING_FIRST = (
    CriterionState.UNCOVERED,
    CriterionState.FAILING,
    CriterionState.UNPROVEN,
    CriterionState.SKIPPED,
    CriterionState.MANUAL,
    CriterionState.NOT_RUN,
    CriterionState.PASSING,
)


@dataclass(frozen=True)
class CriterionView:
    text: str
    state: CriterionState
    evals: list[str]

    def line(self) -> str:
        evals = f" ({some_of(self.evals, most=3)})" if self.evals else ""
        return f"  {_spelt(self.state):<9} {one_line(self.text, 160)}{evals}"


@dataclass(frozen=True)
class CriteriaView:
    criteria: list[CriterionView]
    totals: dict[str, int]  # by state, of all

    def heading(self) -> list[str]:
        counts = [f"{number} {_spelt(state)}" for state, number in self.totals.items()]
        return [f"Criteria: {', '.join(counts)}"] if counts else []

    def lines(self) -> list[str]:
        return [*self.heading(), *(each.line() for each in self.criteria)]


def criteria_view(
    requirements: Sequence[Requirement],
    verdicts: Mapping[str, Verdict],
    swayed: Container[str],
    names: Mapping[str, str],
    most: int | None,
) -> CriteriaView:
    """In the plan's order. Where only `most` fit, those that most need attention."""
    views = []
    for each in requirements:
        evals = [names.get(path, path) for path in each.evals]
        views.append(CriterionView(each.text, each.state(verdicts, swayed), evals))
    counts = Counter(view.state for view in views)
    totals = {str(state): counts[state] for state in CriterionState if counts[state]}
    if most is None:
        return CriteriaView(views, totals)
    if len(views) > most:
        views.sort(key=lambda view: _MOST_PRESSING_FIRST.index(view.state))
    return CriteriaView(
        [CriterionView(one_line(view.text), view.state, view.evals[:5]) for view in views[:most]], totals
    )


def _spelt(state: str) -> str:
    return state.replace("_", " ")
