"""Finding a run, following it, and cancelling it, from any process."""

import re
import time
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.run_lock import run_lock_is_free
from mcp_setpoint.journal import runs
from mcp_setpoint.rules.evals.run import Result
from mcp_setpoint.rules.evals.run_part import Run, State
from mcp_setpoint.site import Site


class Progress(NamedTuple):
    ended: bool
    results: list[Result]  # since the caller last looked
    in_flight: list[str]


def latest_run(site: Site) -> Run | None:
    numbers = runs.numbers(site.journal, site.workspace)
    return _current(site, numbers[0]) if numbers else None


def find_run(site: Site, run_id: str | None = None) -> Run:
    numbers = runs.numbers(site.journal, site.workspace)
    if not numbers:
        raise SetpointError("No evals have been run in this workspace.", "Start with run_evals, or `mcp-setpoint run`.")
    if not run_id or run_id == "latest":
        return _current(site, numbers[0])
    named = re.fullmatch(r"r?([0-9]{1,15})", run_id.strip().lower())
    if not named or int(named[1]) not in numbers:
        recent = ", ".join(f"r{number}" for number in numbers[:5])
        raise SetpointError(f"This workspace has no run {run_id[:40]!r}.", f"The latest are {recent}.")
    return _current(site, int(named[1]))


def _current(site: Site, number: int) -> Run:
    _pulse(site, number)
    return runs.recent(site.journal, site.workspace, upto=number)[0]


def _pulse(site: Site, number: int) -> tuple[State, list[str]]:
    """A run that is running, with its file lock free, has lost its worker."""
    if runs.pulse(site.journal, number)[0] is State.RUNNING and run_lock_is_free(site.store, site.workspace):
        runs.end(site.journal, number, State.INTERRUPTED, site.now())
    return runs.pulse(site.journal, number)


def progress(site: Site, run: Run, seen: int) -> Progress:
    state, in_flight = _pulse(site, run.number)
    return Progress(state is not State.RUNNING, runs.results(site.journal, run.number, seen), in_flight)


def wait_for_end(site: Site, run: Run, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and runs.pulse(site.journal, run.number)[0] is State.RUNNING:
        time.sleep(0.02)


def cancel(site: Site, run_id: str | None) -> Run:
    """Ask the worker to stop. The run has ended once `progress` says so."""
    run = find_run(site, run_id)
    runs.ask_cancel(site.journal, run.number)
    return run
