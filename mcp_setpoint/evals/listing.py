"""The evals of a workspace."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from mcp_setpoint.rules.evals.suite import Eval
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

    def text(self) -> str:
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


def listing(evals: Iterable[Eval]) -> Listing:
    return Listing([_listed(each) for each in evals])


def _listed(each: Eval) -> ListedEval:
    return ListedEval(
        name=each.name,
        suite=each.suite,
        timeout_seconds=each.timeout if each.timeout % 1 else int(each.timeout),
        parallel=each.parallel,
        expected_fail=each.metadata.expected_fail,
        optional=each.metadata.optional,
        problem=each.metadata.fault,
    )
