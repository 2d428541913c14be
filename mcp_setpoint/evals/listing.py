"""The evals of a workspace."""

import posixpath
from dataclasses import dataclass
from itertools import groupby

from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.rules.evals.suite import Eval, in_suite
from mcp_setpoint.text import one_line


@dataclass(frozen=True)
class ListedEval:
    name: str
    suite: str
    timeout_seconds: float
    parallel: bool
    expected_fail: bool
    optional: bool
    problem: str | None
    hidden: bool = False

    def text(self) -> str:
        if self.hidden:
            return f"  {one_line(self.name):<36} hidden"
        traits = {"parallel": self.parallel, "expected to fail": self.expected_fail, "optional": self.optional}
        said = [self.problem or f"{self.timeout_seconds:g}s", *(trait for trait, has in traits.items() if has)]
        return f"  {one_line(self.name):<36} {', '.join(said)}"


@dataclass(frozen=True)
class Listing:
    evals: list[ListedEval]

    def text(self) -> str:
        lines = []
        for suite, evals in groupby(self.evals, lambda each: one_line(each.suite)):
            lines.append(suite)
            lines += [each.text() for each in evals]
        return "\n".join(lines) or "No evals. Write one: `mcp-setpoint new SUITE NAME`."


def listing(survey: Survey, suite: str | None) -> Listing:
    """A hidden eval comes after the others of its suite, with nothing but its name."""
    listed = [_listed(each) for each in in_suite(survey.evals, suite)]
    names = survey.hidden_names
    for each in survey.hidden_in(suite):
        folder = posixpath.dirname(each.path)
        listed.append(ListedEval(names[each.path], folder, 0, False, False, False, None, hidden=True))
    order = list(dict.fromkeys(each.suite for each in listed))
    return Listing(sorted(listed, key=lambda each: order.index(each.suite)) if survey.hidden else listed)


def _listed(each: Eval) -> ListedEval:
    return ListedEval(
        name=each.name,
        suite=each.suite,
        timeout_seconds=each.timeout if each.timeout % 1 else int(each.timeout),
        parallel=each.parallel,
        expected_fail=each.metadata.expected_fail,
        optional=each.metadata.optional,
        problem=each.fault,
    )
