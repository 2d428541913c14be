"""A suite as a goal. A goal's end is final, so passing evals are not enough: it takes one run that can be trusted."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import locking
from mcp_setpoint.evals.results import Assessment, assess_run
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.rules.evals.done import Facts, Why, obstacles
from mcp_setpoint.rules.evals.lock import Lock, changed_evals
from mcp_setpoint.rules.evals.run import Run, Stage, State, Verdict
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.fleet.signals import Unmet
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.site import Site

# Every agent can read the note, so it names no file or eval: an agent may have chosen the name.
_REASONS = {
    Why.CHANGED: "locked evals changed",
    Why.UNFINISHED: "the run has not finished",
    Why.FAULT: "the run changed what evals may not",
    Why.RED: "evals failed",
    Why.EMPTY: "no eval passed",
    Why.DODGED: "evals are skipped or expected to fail",
    Why.SUBSET: "no run of the whole suite has finished",
    Why.BROKE: "a finished suite no longer passes",
    Why.HIDDEN: "a hidden eval fails",
    Why.PLAN: "the plan and the evals disagree",
    Why.UNCOVERED: "the plan has criteria that no eval covers",
    Why.CANNOT_FAIL: "an eval that an agent wrote proves too little",
    Why.MIXED: "other suites in the run exempt their outputs",
    Why.TOUCHED: "files were written in mid-run",
    Why.STALE: "the run is stale, as files have changed since it started",
    Why.SWAYED: "evals were changed when it ran",
    Why.UNCHECKED: "finished or hidden evals were not in the run",
    Why.UNCONFINED: "the run was made with --no-sandbox",
}
_OF_A_LOCK = (Why.PLAN, Why.UNCOVERED, Why.CANNOT_FAIL)  # these hold though the suite is no longer adopted


class _Latest(NamedTuple):
    verdicts: dict[str, Verdict]  # each eval's last
    started_at: float | None  # of the last run that gave one
    whole: Run | None  # the last finished run of the whole suite


def read_suite(site: Site, name: str, since: float) -> float | Unmet:
    """1, or else the passing share and why that is not enough. An eval that was tampered with does not pass."""
    survey = Survey(site)
    suite = survey.suite(name)
    present = {each.path for each in in_suite(survey.evals, suite)}
    held = [lock for lock in locks.by_suite(site.journal, site.workspace).values() if not lock.ended]
    held = [lock for lock in held if locking.counts(survey, lock)]
    evals = present | {path for lock in held if lock.holds for path in lock.locked if is_under(path, suite)}
    latest = _latest(site, evals, present)
    if latest.started_at is None or latest.started_at < since:
        raise SetpointError(f"The suite {name} has not run within `stale_after`.", "Run it.")

    whys = _against_run(survey, suite, latest.whole, held) if latest.whole else {Why.SUBSET}
    if any(verdict.is_red for verdict in latest.verdicts.values()):
        whys.add(Why.RED)
    if not whys:
        return 1.0
    changed = [change.path for change in locking.all_changes(survey)]
    if changed:
        whys.add(Why.CHANGED)
    passing = {path for path in present if latest.verdicts.get(path) is Verdict.PASS}
    passing.difference_update(changed_evals(changed, evals))
    reasons = "; ".join(_REASONS[why] for why in Why if why in whys)
    return Unmet(len(passing) / len(evals), f"Not met: {reasons}.")


def _latest(site: Site, evals: Collection[str], present: set[str]) -> _Latest:
    """Later runs may be of a part of the suite, or of another job that must keep it passing."""
    verdicts: dict[str, Verdict] = {}
    started_at = None
    for number in runs.numbers(site.journal, site.workspace):
        for run in runs.recent(site.journal, site.workspace, upto=number):
            if run.terms.names.keys().isdisjoint(evals):
                continue
            for result in runs.results(site.journal, run.number):
                if result.path in evals:
                    verdicts.setdefault(result.path, result.verdict)
                    started_at = started_at or run.started_at
            if run.state is State.FINISHED and present <= run.terms.evals.keys():
                return _Latest(verdicts, started_at or run.started_at, run)
    return _Latest(verdicts, started_at, None)


def _against_run(survey: Survey, suite: str, run: Run, held: Sequence[Lock]) -> set[Why]:
    own = next((lock for lock in held if lock.suite == suite), None)
    assessment = assess_run(survey.site, run, lock=own, survey=survey)
    facts = _facts(survey, suite, run, assessment, held)
    if _was_done(facts, held):
        return {each.why for each in obstacles(facts._replace(touched=(), stale=()))}
    whys = {each.why for each in obstacles(facts)}
    if own:
        is_adopted = suite in survey.site.adopted_suites()
        whys.update(each.why for each in assessment.obstacles if is_adopted or each.why in _OF_A_LOCK)
    return whys


def _facts(survey: Survey, suite: str, run: Run, assessment: Assessment, held: Sequence[Lock]) -> Facts:
    """What is asked of any suite, locked or not. The run may have taken in others, which may fail."""
    evals = in_suite(survey.evals, suite)
    paths = {each.path for each in evals}
    optional = {each.path for each in evals if each.metadata.optional and not run.terms.strict}
    for lock in held:
        optional.difference_update(locking.agents_evals(survey, lock))
    verdicts = assessment.verdicts
    return Facts(
        finished=run.state is State.FINISHED,
        verdicts={result.path: result.verdict for result in assessment.results if result.path in paths},
        suite=sorted(paths),
        optional=optional,
        changed=[change.path for change in assessment.changes],
        foreign_outputs=(),
        touched=run.touched,
        stale=assessment.stale,
        swayed=run.swayed,
        has_fault=bool(run.fault),
        unconfined=run.terms.unconfined_by is not None,
        held={result.path: result.verdict for result in assessment.later if result.stage is Stage.FINISHED},
        hidden={each.path: verdicts.get(each.path) for each in survey.hidden_in(suite)},
    )


def _was_done(facts: Facts, held: Sequence[Lock]) -> bool:
    """Then the fleet may go on editing. But a run says nothing of evals that have changed since, even with leave."""
    done = [lock for lock in held if lock.done and lock.holds and not lock.brought]
    passed = {path for path, verdict in facts.verdicts.items() if verdict is Verdict.PASS}
    finished: set[str] = set()
    for lock in done:
        if not passed.isdisjoint(lock.finished) and {*lock.files, *lock.amended}.isdisjoint(facts.stale):
            finished.update(lock.finished)
    return bool(passed) and passed <= finished
