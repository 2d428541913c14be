"""The user accepts changed evals. The agent has no way to this but through the user."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from mcp_setpoint.evals import locking
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import locks, setpoints
from mcp_setpoint.rules.evals.lock import Change, Lock
from mcp_setpoint.site import Site


class Amendment(NamedTuple):
    """Made before the user is asked, so that nothing changed afterwards is accepted unseen."""

    changes: list[Change]
    lock: Lock


def amendments(site: Site, suite: str | None = None) -> list[Amendment]:
    survey = Survey(site)
    named = survey.suite(suite) if suite else None
    held = [lock for lock in locks.live(site.journal, site.workspace) if named in (None, lock.suite)]
    changed = [(lock, locking.named_changes(survey, lock)) for lock in held if locking.counts(survey, lock)]
    return [Amendment(changes, _renewed(survey, lock)) for lock, changes in changed if changes]


def _renewed(survey: Survey, old: Lock) -> Lock:
    """New evals are not among the changes that the user is shown, so they stay the agent's work."""
    new = locking.lock_here(survey, old.suite)
    return new._replace(authored=[path for path in new.locked if path not in old.users_evals])


def digest(proposed: Iterable[Amendment]) -> str:
    """Ties the user's answer to the content that they were asked about."""
    return hashlib.sha256(repr([sorted(each.lock.files.items()) for each in proposed]).encode()).hexdigest()


def accept(site: Site, accepted: Iterable[Amendment]) -> None:
    """A suite that is still someone's setpoint is locked again as it now is."""
    with site.journal.writing():
        adopted = {each.name for each in setpoints.in_force(site.journal, site.workspace, site.now()).values()}
        for _, lock in accepted:
            if lock.suite in adopted:
                locks.save(site.journal, site.workspace, lock)
            else:
                locks.remove(site.journal, site.workspace, lock.suite)
