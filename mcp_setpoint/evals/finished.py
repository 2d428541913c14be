"""Finished suites. Each keeps its lock, and its evals keep holding through later jobs until the user retires it."""

from collections.abc import Collection
from dataclasses import dataclass

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases, locking
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.hidden import HiddenEval
from mcp_setpoint.journal import locks, notes, setpoints
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.evals.settings import FILE_NAME
from mcp_setpoint.rules.evals.suite import Eval, in_suite, resolve_suite
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.site import Site
from mcp_setpoint.text import some_of
from mcp_setpoint.workspace import checkout
from mcp_setpoint.workspace.worktrees import checkouts_of


def held_by(survey: Survey, suite: str) -> list[Lock]:
    """The finished suites that a job on this one must keep passing."""
    return [lock for lock in _others(survey.site, suite) if locking.belongs_here(survey, lock)]


def evals_of(survey: Survey, held: Collection[Lock], suite: str) -> list[Eval]:
    """Without those that are the job's own. One that is gone is a change to its lock."""
    paths = {path for lock in held for path in lock.finished} | added_since(survey, held)
    return [each for each in survey.evals if each.path in paths and not is_under(each.path, suite)]


def added_since(survey: Survey, held: Collection[Lock]) -> set[str]:
    """The evals that have joined these suites since they were finished. They may be for work that is yet to be done."""
    added: set[str] = set()
    for lock in held:
        if lock.done:
            known = {*lock.finished, *(each.path for each in survey.evals if each.metadata.optional)}
            added.update(each.path for each in in_suite(survey.evals, lock.suite) if each.path not in known)
    return added - {path for lock in held for path in lock.finished}


def keep_passing(survey: Survey, suite: str) -> None:
    """The user has asked for that, of a suite that may never have been run here. It holds as if it were finished."""
    site = survey.site
    held = locks.by_suite(site.journal, site.workspace).get(suite)
    if held is None or held.ended:
        held = bases.with_base(survey, locking.lock_here(survey, suite))._replace(done=True)
    if not held.finished:
        locking.save(site, held._replace(finished=held.locked, brought=True))


def hidden_evals(survey: Survey, suite: str, held: Collection[Lock]) -> list[HiddenEval]:
    """Those of a job's suite, and of the finished ones that it must keep passing."""
    suites = [suite, *(lock.suite for lock in held)]
    return [each for each in survey.hidden if any(is_under(each.path, name) for name in suites)]


def out_of_reach(survey: Survey, suite: str, held: Collection[Lock]) -> list[str]:
    """Suites that were finished on another branch, and whose evals are here but are not the same."""
    holding = {lock.suite for lock in held}
    present = [lock for lock in _others(survey.site, suite) if not survey.eval_paths.isdisjoint(lock.finished)]
    return [lock.suite for lock in present if lock.suite not in holding and not is_under(lock.suite, suite)]


def begin_job(survey: Survey, job: Lock) -> Lock:
    """Finished suites follow their evals to this branch, and from here on are judged against the workspace as it is."""
    site = survey.site
    _bring_from_main_checkout(site)
    for lock in locks.by_suite(site.journal, site.workspace).values():
        if lock.done and not lock.locked:  # its evals were deleted, with the user's leave
            locks.remove(site.journal, site.workspace, lock.suite)
    others = [lock for lock in _others(site, job.suite) if not survey.eval_paths.isdisjoint(lock.finished)]
    state = bases.kept_state(survey) if others else None
    if state is None:
        return job
    began = bases.name_of(state)
    for lock in others:
        if not lock.done:  # it is another job's
            continue
        if not locking.belongs_here(survey, lock) and not locking.changes_to(survey, lock):
            lock = lock._replace(origin=checkout.origin_here(survey.tree), brought=True)
        if lock.base and state.commit:
            lock = lock._replace(base=began, accepted=None)
        locks.save(site.journal, site.workspace, lock._replace(amended=()))
    return job._replace(began=began)


def note_passes(site: Site, passed: Collection[str]) -> None:
    """A suite that passes here has been merged, and from now on its failure is never excused."""
    with site.journal.writing():
        for lock in locks.by_suite(site.journal, site.workspace).values():
            if lock.brought and all(path in passed for path in lock.finished):
                locks.save(site.journal, site.workspace, lock._replace(brought=False))


def _others(site: Site, suite: str) -> list[Lock]:
    held = locks.by_suite(site.journal, site.workspace).values()
    return [lock for lock in held if lock.finished and lock.suite != suite]


def _bring_from_main_checkout(site: Site) -> None:
    own = locks.by_suite(site.journal, site.workspace)
    for suite, lock in locks.by_suite(site.journal, site.repository).items():
        if lock.finished and lock.done and suite not in own:
            locks.save(site.journal, site.workspace, lock._replace(origin=checkout.left(lock.origin)))


@dataclass(frozen=True)
class RetiredView:
    suite: str
    extended_by: list[str]

    def text(self) -> str:
        told = f"Retired {self.suite}. Its evals are no longer locked, and later jobs do not run them."
        if self.extended_by:
            return f"{told} Keep its suite.toml, which these extend: {some_of(self.extended_by)}."
        return told


def suite_to_retire(site: Site, name: str) -> str:
    """By the locks alone, since a suite may be retired because its files can no longer be read."""
    held = [lock.suite for lock in locks.by_suite(site.journal, site.workspace).values() if not lock.ended]
    if not held:
        raise SetpointError("No suite in this workspace is finished or locked.", "There is nothing to retire.")
    try:
        return resolve_suite(name, held)
    except SetpointError as error:
        raise SetpointError(f"No one finished or locked suite is called {name[:120]!r}.", error.advice) from error


def retire(site: Site, suite: str) -> RetiredView:
    """In every checkout, since the next job would bring it back from another."""
    with site.journal.writing():
        for workspace in checkouts_of(site.workspace):
            lock = locks.by_suite(site.journal, workspace).get(suite)
            if lock and (lock.done or workspace == site.workspace):
                locks.remove(site.journal, workspace, suite)
                setpoints.end_suite(site.journal, workspace, suite)
                notes.remove_patches_for(site.journal, workspace, suite)
    others = locks.live(site.journal, site.workspace)
    return RetiredView(suite, [lock.suite for lock in others if f"{suite}/{FILE_NAME}" in lock.files])
