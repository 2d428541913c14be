"""Locks among the checkouts of one repository. They go along with a conversation, and also stay where they were."""

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases, locking
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import jobs, locks, setpoints
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.gate.setpoint import Kind
from mcp_setpoint.rules.jobs.job import Outcome
from mcp_setpoint.site import Site
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.workspace import checkout
from mcp_setpoint.workspace.worktrees import checkouts_of


def locks_to_carry(left: Site, survey: Survey) -> list[Lock]:
    """As they are to be in the surveyed checkout, whose memory is given their bases.

    The setpoint's holds there, whatever the evals are like. So does one that the agent may have walked away from, if
    its evals are the same there. If they are not, it is as on another branch: it only keeps them from being adopted.
    """
    arrived, adopted = survey.site, left.adopted_suites()
    others = _setpoint_suites(left)
    resident = {lock.suite for lock in locks.live(arrived.journal, arrived.workspace)}
    carried = []
    for lock in locks.by_suite(left.journal, left.workspace).values():
        if lock.suite in adopted:
            if not lock.done or _is_intact(survey, lock):
                carried.append(_held_in(arrived, lock))
            elif lock.suite not in resident:
                carried.append(lock._replace(origin=checkout.left(lock.origin)))
        elif not lock.ended and lock.suite not in others | resident:
            holds = checkout.belongs_here(lock.origin, left.workspace, left.home.root) and _is_intact(survey, lock)
            carried.append(_held_in(arrived, lock) if holds else lock._replace(origin=checkout.left(lock.origin)))
    for lock in carried:
        bases.copy_states(lock.states, Memory(left.store, left.workspace), Memory(arrived.store, arrived.workspace))
    return carried


def hand_over(left: Site, arrived: Site, carried: list[Lock]) -> None:
    """Call it once the conversation has no setpoint in either. Another's lock that is in the way waits on the shelf."""
    journal = arrived.journal
    resident = locks.by_suite(journal, arrived.workspace)
    for lock in carried:
        displaced = resident.get(lock.suite)
        if displaced and not displaced.ended and lock.suite in _setpoint_suites(arrived):
            if displaced.files == lock.files:
                continue
            locks.shelve(journal, arrived.workspace, displaced)
        locks.save(journal, arrived.workspace, lock)
    for lock in carried:
        for waiting in locks.shelved(journal, left.workspace, lock.suite):
            if checkout.is_at(waiting.origin, left.workspace):
                locks.save(journal, left.workspace, waiting)
                locks.unshelve(journal, left.workspace, waiting)


def move_job(left: Site, arrived: Site, suite: str) -> None:
    """Call this within a transaction. One that `work` runs stays, since that judges its own checkout."""
    job = jobs.last_of(left.journal, left.workspace, suite)
    if job and job.outcome is not Outcome.DONE and not job.is_driven:
        bases.copy_states([job.base], Memory(left.store, left.workspace), Memory(arrived.store, arrived.workspace))
        jobs.save(left.journal, job._replace(workspace=str(arrived.workspace), last_run=None), left.now())


def finish_elsewhere(site: Site, done: Lock) -> None:
    """The suite is done. Where its lock was left, it now waits for the work to be merged and a job to begin there.

    That takes a lock which nobody works to or has changed. The main checkout gets one anyway: a worktree may not last.
    """
    waiting = done._replace(origin=checkout.left(done.origin))
    for workspace in checkouts_of(site.workspace)[1:]:
        there = site.at(workspace)
        lock = locks.by_suite(site.journal, workspace).get(done.suite)
        if lock is None or lock.ended:
            is_due = workspace == site.repository
        else:
            is_same = set(lock.locked) <= set(done.locked) and _is_intact(Survey(there), lock)
            is_due = is_same and not lock.done and lock.suite not in _setpoint_suites(there)
        if is_due:
            locks.save(site.journal, workspace, waiting)


def _held_in(site: Site, lock: Lock) -> Lock:
    """The work that met a suite may not have come along."""
    return lock._replace(origin=checkout.brought_to(lock.origin, site.workspace), brought=bool(lock.finished))


def _setpoint_suites(site: Site) -> set[str]:
    """Those of every conversation in the workspace."""
    in_force = setpoints.in_force(site.journal, site.workspace, site.now())
    return {each.name for each in in_force.values() if each.kind is Kind.SUITE}


def _is_intact(survey: Survey, lock: Lock) -> bool:
    try:
        return not locking.changes_to(survey, lock)
    except SetpointError:
        return False
