"""A suite's spec, gathered from its plan, its READMEs and its scripts. Nothing is run here."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.hidden import HiddenEval
from mcp_setpoint.rules.evals import spec as rules
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.evals.metadata import Covers
from mcp_setpoint.rules.evals.run import Result
from mcp_setpoint.rules.evals.spec import Finding, Kind, Requirement, Spec
from mcp_setpoint.rules.evals.suite import SCRIPT, Eval, in_suite
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.text import count, one_line
from mcp_setpoint.workspace.discovery import plan_of, plans_of
from mcp_setpoint.workspace.files import exists, read_whole
from mcp_setpoint.workspace.lock_scope import sourced_files

if TYPE_CHECKING:  # a suite with no plan is not to wait for the Markdown parser
    from mcp_setpoint.rules.plans.coverage import Stray
    from mcp_setpoint.rules.plans.plan import Plan

IN_PASSING = 6.0  # seconds to spend on reading scripts for a gate or a report, which a hook may be waiting for
_NOTHING_FAILS = "Nothing in it can fail. Add a check, such as assert_eq."
_IN_HIDDEN = "This hidden eval {}. The user can unhide it, and `check` then says where."


def spec_of(survey: Survey, suite: str, lock: Lock | None, finished: Sequence[Eval] = ()) -> Spec:
    """The evals of a `finished` suite count too, for a plan that they share."""
    workspace = survey.site.workspace
    evals = in_suite(survey.evals, suite)
    covers_by_plan: dict[str, dict[str, Sequence[Covers]]] = {}
    for each in evals:
        for plan in plans_of(workspace, [each]) or filter(None, [lock and lock.plan]):
            covers_by_plan.setdefault(plan, {})[each.path] = each.metadata.covers
    if lock and lock.plan:
        covers_by_plan.setdefault(lock.plan, {})
    for each in finished:
        for plan in covers_by_plan.keys() & plans_of(workspace, [each]):
            covers_by_plan[plan][each.path] = each.metadata.covers
    for hidden in survey.hidden:
        beside = survey.suite_of(hidden)
        if beside is None or not (is_under(beside, suite) or any(each.suite == beside for each in finished)):
            continue
        for covers in covers_by_plan.values():
            if any(is_under(path, beside) for path in covers):
                covers[hidden.path] = hidden.metadata.covers

    parts = [_spec_of_plan(survey, plan, covers) for plan, covers in covers_by_plan.items()]
    statements = [Requirement(text, manual=True) for text in (lock.statements if lock else ())]
    return Spec(
        requirements=[*(each for part in parts for each in part.requirements), *statements],
        faults=[each for part in parts for each in part.faults],
        passed_over=[each for part in parts for each in part.passed_over],
    )


def _spec_of_plan(survey: Survey, name: str, covers: dict[str, Sequence[Covers]]) -> Spec:
    from mcp_setpoint.rules.plans.coverage import coverage

    try:
        plan = _plan(survey.site.workspace, name)
    except SetpointError as error:
        return Spec(faults=[Finding(Kind.UNCOVERED, None, None, str(error))])
    covered = coverage(plan.criteria, covers, plan.rejected)
    optional = {each.path for each in survey.evals if each.metadata.optional}
    return Spec(
        requirements=[
            Requirement(criterion.text, evals, criterion.manual, (name, criterion.line), optional >= set(evals))
            for criterion, evals in covered.evals.items()
        ],
        faults=[_stray_finding(survey, stray) for stray in covered.strays],
        passed_over=[f"{name}:{item.line}, {one_line(item.text, 80)!r}, {item.why}" for item in plan.rejected],
    )


def _plan(workspace: Path, name: str) -> "Plan":
    if not exists(workspace / name):
        raise SetpointError(f"The plan {name} is missing.", "Restore it, or correct `plan` in suite.toml.")
    _, plan = plan_of(workspace, name)
    if not plan.criteria:
        raise SetpointError(f"The plan {name} has no checkable criterion.", "List them under `## Acceptance criteria`.")
    return plan


def _stray_finding(survey: Survey, stray: "Stray") -> Finding:
    for hidden in survey.hidden:
        if hidden.path == stray.eval:
            return Finding(Kind.UNCOVERED, hidden.title, None, _IN_HIDDEN.format("covers what the plan does not say"))
    name = next(each.name for each in survey.evals if each.path == stray.eval)
    return Finding(Kind.UNCOVERED, name, stray.line, stray.why)


def unready(survey: Survey, suite: str, spec: Spec, seconds: float) -> list[Finding]:
    """All that makes a suite not ready. It takes no run."""
    evals = in_suite(survey.evals, suite)
    found = [*_unreadable(evals), *spec.findings, *cannot_fail(survey, evals, seconds)]
    for hidden in survey.hidden_in(suite):
        if hidden.metadata.fault:
            found.append(Finding(Kind.UNREADABLE, hidden.title, None, _IN_HIDDEN.format("has a fault in its README")))
        if any(_unfailing(*_hidden_texts(survey, hidden))):
            found.append(
                Finding(Kind.CANNOT_FAIL, hidden.title, None, _IN_HIDDEN.format("has a check that cannot fail"))
            )
    return found


def _unreadable(evals: Sequence[Eval]) -> Iterator[Finding]:
    for fault in dict.fromkeys(each.config.fault for each in evals):
        if fault:
            yield Finding(Kind.UNREADABLE, None, None, fault)
    for each in evals:
        if each.metadata.fault:
            yield Finding(Kind.UNREADABLE, each.name, None, each.metadata.fault)


def doubts_about(survey: Survey, passed: Sequence[Result]) -> list[Finding]:
    """The checks that cannot fail, or never ran, in evals that have passed."""
    paths = {result.path for result in passed}
    evals = [each for each in survey.evals if each.path in paths]
    unfailing = cannot_fail(survey, evals, IN_PASSING)
    is_all_read = all(finding.eval for finding in unfailing)
    return [*unfailing, *not_reached(survey, passed)] if is_all_read else unfailing


def cannot_fail(survey: Survey, evals: Sequence[Eval], seconds: float = math.inf) -> list[Finding]:
    """Those that there is no time for are counted in a last finding."""
    deadline = time.monotonic() + seconds
    found: list[Finding] = []
    for number, each in enumerate(evals):
        if time.monotonic() > deadline:
            unread = f"There was no time to read {count(len(evals) - number, 'eval')}. `mcp-setpoint check` reads all."
            return [*found, Finding(Kind.CANNOT_FAIL, None, None, unread)]
        for line, text in _unfailing(*_texts(survey, each)):
            found.append(Finding(Kind.CANNOT_FAIL, each.name, line, text))
    return found


def empty_claims(survey: Survey, evals: Iterable[Eval]) -> list[Finding]:
    """What cannot fail in those of the evals that are said to prove a criterion."""
    return cannot_fail(survey, [each for each in evals if each.metadata.covers])


def not_reached(survey: Survey, results: Iterable[Result]) -> list[Finding]:
    """For a run on the evals as they still are."""
    from mcp_setpoint.rules.evals.checks import checks_in

    by_path = {each.path: each for each in survey.evals}
    found: list[Finding] = []
    for result in results:
        if result.trace and result.path in by_path:
            found += rules.not_reached(result, checks_in(*_texts(survey, by_path[result.path])))
    return found


def _unfailing(script: str, sourced: Sequence[str]) -> Iterator[tuple[int | None, str]]:
    from mcp_setpoint.rules.evals.checks import checks_in, never_fails

    idle = [check for check in checks_in(script, sourced) if check.cannot_fail]
    for check in idle:
        yield check.line, f"`{one_line(check.text, 120)}` cannot fail. {check.cannot_fail}"
    if not idle and never_fails(script, sourced):
        yield None, _NOTHING_FAILS


def _texts(survey: Survey, each: Eval) -> tuple[str, tuple[str, ...]]:
    """Its script, and what that sources."""
    workspace = survey.site.workspace
    sourced = sorted(sourced_files(workspace, [each], survey.listed))
    return read_whole(workspace, each.script), tuple(read_whole(workspace, path) for path in sourced)


def _hidden_texts(survey: Survey, hidden: HiddenEval) -> tuple[str, tuple[str, ...]]:
    sourced = []
    for path in hidden.sourced:
        own = path.removeprefix(f"{hidden.path}/")
        sourced.append(read_whole(survey.site.workspace, path) if own == path else read_whole(hidden.files, own))
    return read_whole(hidden.files, SCRIPT), tuple(sourced)
