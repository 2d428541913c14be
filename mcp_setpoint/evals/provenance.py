"""What a run starts on. It is kept with the run, since the files may be restored or accepted afterwards."""

from collections.abc import Collection

from mcp_setpoint.evals import locking
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import locks
from mcp_setpoint.rules.evals.lock import Lock, swayed_by
from mcp_setpoint.rules.evals.run import Provenance, Terms
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.workspace.record import Record


def provenance_of(survey: Survey, suite: str | None, terms: Terms, record: Record) -> Provenance:
    changed = {path for path, _ in terms.against}
    swayed = swayed_by(changed, terms.evals, survey.eval_paths)
    agents: set[str] = set()
    for lock in locks.live(survey.site.journal, survey.site.workspace):
        if not locking.counts(survey, lock, terms.evals):
            continue
        files = [change.path for change in locking.changes_to(survey, lock)]
        changed.update(files)
        swayed |= swayed_by(files, lock.locked, {*survey.eval_paths, *lock.locked, *lock.stubs})
        agents.update(_agents_evals(survey, lock))
    optional = {each.path for each in survey.evals if each.metadata.optional} - agents
    return Provenance(
        commit=record.commits.get("", ""),
        has_uncommitted=bool(record.marks),
        changed_files=sorted(changed),
        swayed=[path for path in terms.names if path in swayed],
        agents_evals=[path for path in terms.names if path in agents],
        left_out=len(_whole(survey, suite) - terms.evals.keys()),
        optional=[path for path in terms.evals if path in optional],
    )


def _whole(survey: Survey, suite: str | None) -> set[str]:
    """The evals of the suite that was named, and of an adopted one that it is a folder of."""
    around = [each for each in survey.site.adopted_suites() if suite and is_under(suite, each)]
    return {each.path for name in (suite, *around) for each in in_suite(survey.evals, name)}


def _agents_evals(survey: Survey, lock: Lock) -> Collection[str]:
    """Once the job is over, a new eval in its suite may be anyone's."""
    if lock.done and lock.suite not in survey.site.adopted_suites():
        return lock.authored
    return locking.agents_evals(survey, lock)
