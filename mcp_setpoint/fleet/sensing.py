"""Reading a fleet's sources. Whatever is missing, broken or stale is a fault, and never a quiet fleet."""

from datetime import datetime
from itertools import chain
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.fleet.sources import read_source
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import runs
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.fleet.fleet import Fleet, Item
from mcp_setpoint.rules.fleet.frame import Fault
from mcp_setpoint.rules.fleet.observation import Observation, observe
from mcp_setpoint.rules.fleet.records import read_convergence, read_items
from mcp_setpoint.site import Site


def sense_activity(fleet: Fleet, reported: list[Item], at: datetime) -> Observation | Fault:
    """One faulty source spoils the frame: the others alone would look like a lull, in other channels."""
    found = [reported]
    for source in fleet.sources:
        try:
            found.append(read_items(source, read_source(Path(source.file), at, fleet.stale_after)))
        except SetpointError as error:
            return Fault(f"{source.file}: {error}")
    return observe(fleet, chain.from_iterable(found), at)


def sense_convergence(fleet: Fleet, home: Home, at: datetime) -> float | Fault | None:
    if (goal := fleet.convergence) is None:
        return None
    try:
        if goal.file:
            return read_convergence(goal, read_source(Path(goal.file), at, fleet.stale_after))
        with Site(home, Path(goal.workspace or "").resolve()) as site:
            return _passing_share(site, goal.suite or "", (at - fleet.stale_after).timestamp())
    except SetpointError as error:
        return Fault(f"{goal.file or goal.workspace}: {error}")


def _passing_share(site: Site, name: str, since: float) -> float:
    survey = Survey(site)
    evals = {each.path for each in in_suite(survey.evals, survey.suite(name))}
    recent = runs.recent(site.journal, site.workspace, limit=50)
    if not any(run.started_at >= since and evals & run.terms.evals.keys() for run in recent):
        raise SetpointError(f"The suite {name} has not run within `stale_after`.", "Run it.")
    last = runs.last_outcomes(site.journal, site.workspace)
    return sum(last.get(path, False) for path in evals) / len(evals)
