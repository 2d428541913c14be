"""A suite as a spec: what its evals prove of each criterion, and what would make its "done" mean too little."""

from collections.abc import Container, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.text import one_line

if TYPE_CHECKING:
    from mcp_setpoint.rules.evals.checks import Check


class Kind(StrEnum):
    UNREADABLE = "unreadable"
    UNCOVERED = "uncovered"
    CANNOT_FAIL = "cannot_fail"
    GREEN_ALREADY = "green_already"
    SAME_FIRST_FAILURE = "same_first_failure"
    NOT_REACHED = "not_reached"


class Finding(NamedTuple):
    kind: Kind
    eval: str | None  # its name
    line: int | None  # in the eval's script; or, for what is uncovered, in its README or in the plan
    text: str

    def told(self) -> str:
        if self.eval is None:
            return self.text
        return f"{self.eval}, line {self.line}: {self.text}" if self.line else f"{self.eval}: {self.text}"


class CriterionState(StrEnum):
    PASSING = "passing"
    UNPROVEN = "unproven"  # it passed, but not on the evals as they are locked
    FAILING = "failing"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"
    UNCOVERED = "uncovered"
    MANUAL = "manual"


class Requirement(NamedTuple):
    """A criterion, with the evals that cover it."""

    text: str
    evals: Sequence[str] = ()
    manual: bool = False
    place: tuple[str, int] | None = None  # the plan and its line. A statement has none
    optional: bool = False  # all of its evals are, so it may be skipped

    @property
    def is_uncovered(self) -> bool:
        return not self.evals and not self.manual

    def state(self, verdicts: Mapping[str, Verdict], swayed: Container[str] = ()) -> CriterionState:
        """One that is left to a person stays so, whatever its evals say."""
        if self.manual:
            return CriterionState.MANUAL
        if not self.evals:
            return CriterionState.UNCOVERED
        known = [verdicts[path] for path in self.evals if path in verdicts]
        if any(verdict.is_red for verdict in known):
            return CriterionState.FAILING
        if len(known) < len(self.evals):
            return CriterionState.NOT_RUN
        if Verdict.PASS not in known:
            return CriterionState.SKIPPED
        return CriterionState.UNPROVEN if any(path in swayed for path in self.evals) else CriterionState.PASSING


class Spec(NamedTuple):
    requirements: Sequence[Requirement] = ()
    faults: Sequence[Finding] = ()  # a plan that cannot be read, or a `Covers` line that names nothing in it
    passed_over: Sequence[str] = ()  # what stands among the plan's criteria and is none, each with the reason

    @property
    def findings(self) -> list[Finding]:
        found = list(self.faults)
        for each in self.requirements:
            if each.is_uncovered and each.place:
                plan, line = each.place
                found.append(Finding(Kind.UNCOVERED, None, line, f"No eval covers {plan}:{line}: {each.text}"))
        return found


def not_reached(result: Result, checks: Sequence["Check"]) -> Iterator[Finding]:
    if result.trace is None:
        return
    for check in checks:
        if not check.has_run(result.trace.lines):
            yield Finding(Kind.NOT_REACHED, result.name, check.line, one_line(check.text, 160))


def green_already(results: Sequence[Result]) -> Iterator[Finding]:
    for result in results:
        if result.verdict is Verdict.PASS:
            yield Finding(Kind.GREEN_ALREADY, result.name, None, "It passes already, so it shows nothing of new work.")


def same_first_failures(results: Sequence[Result]) -> Iterator[Finding]:
    """Evals that stop for one cause have been seen to fail, but not for what each is about."""
    from mcp_setpoint.rules.evals.grouping import group_key  # slow to import

    by_cause: dict[str, list[Result]] = {}
    for result in results:
        if result.verdict.is_red:
            by_cause.setdefault(group_key(result), []).append(result)
    for alike in by_cause.values():
        if len(alike) < 2:
            continue
        first = alike[0]
        for result in alike:
            text = f"It fails as {first.name} does."
            if result is first:
                text = f"{len(alike)} evals fail like this: {one_line(' '.join(first.cause), 200)}"
            yield Finding(Kind.SAME_FIRST_FAILURE, result.name, result.trace and result.trace.stopped_at, text)
