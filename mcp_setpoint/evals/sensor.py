"""The built-in sensor `evals`: whether a whole suite, as it was at some moment, has run green since."""

import secrets
from collections.abc import Collection
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases, locking
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.run_lock import run_lock_is_free
from mcp_setpoint.journal import watches
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.run import Result, Run, is_green, tally
from mcp_setpoint.site import Site

_KEPT_SECONDS = 400 * 24 * 3600


def watch_suite(home: Home, workspace: Path, name: str) -> str:
    """Returns the watch's id, which the ledger keeps: no transaction spans the two stores."""
    with Site(home, workspace) as site:
        survey = Survey(site)
        id = secrets.token_hex(8)
        lock = locking.fresh_lock(survey, survey.suite(name), free_stubs=False)
        if not lock.locked:
            raise SetpointError(f"The suite {lock.suite} has no evals, so it can grade nothing.", "Name another.")
        watches.forget(site.journal, site.now() - _KEPT_SECONDS)
        watches.add(site.journal, id, workspace, bases.with_base(survey, lock), site.now())
        return id


def settle_watches(survey: Survey, run: Run, results: list[Result], stale: Collection[str]) -> None:
    """For a run that has just finished. `stale` is what changed since it started."""
    site = survey.site
    for id, lock in watches.unmet(site.journal, site.workspace, run.started_at).items():
        evals = set(lock.locked)
        own = [result for result in results if result.path in evals]
        green = is_green(tally(own, len(evals)))
        if not green or not lock.files.keys().isdisjoint(stale) or locking.changes_to(survey, lock):
            continue
        if not any(result.tests for result in own) or bases.tests_are_as_they_were(survey, lock):
            watches.meet(site.journal, id, run.id, run.started_at)


def green_run(home: Home, watch: str | None, due: float) -> str | None:
    """The first such run, if it started before `due`."""
    with Journal(home) as journal:
        found = watches.find(journal, watch)
        if found is None:
            raise SetpointError("This home's journal has no record of the suite at filing.", "The owner can void it.")
        going = watches.may_yet_be_met(journal, watch, due) and not run_lock_is_free(home, Path(found.workspace))
        found = watches.find(journal, watch) or found  # a run may have ended since the first look
    if found.run is None and going:
        raise SetpointError("A run that started in time is still going.", "It is read again shortly.")
    return found.run if found.run_started_at and found.run_started_at <= due else None
