"""The jobs of every workspace, and one job: how it stands, what it has proven, and how it got there."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from anyio import to_thread

from mcp_setpoint.console.plots import Drawing, Plot
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.errors import unknown
from mcp_setpoint.evals.evidence import Criterion
from mcp_setpoint.jobs.overview import Detail, job_detail, list_jobs
from mcp_setpoint.journal.jobs import JobRun
from mcp_setpoint.rules.durations import spell_seconds
from mcp_setpoint.rules.evals.spec import CriterionState
from mcp_setpoint.rules.jobs.job import Outcome

JOBS_A_PAGE = 25
ROWS_A_PAGE = 100  # of one of a job's lists, shown by itself
_SHOWN = {"concerns": 20, "criteria": 40, "runs": 5, "starts": 10, "evals": 20, "files": 20}  # on the job's own page
_MOST_STARTS_MARKED = 30
_RUNNING_SECONDS, _ENDED_SECONDS = 3, 15  # between two looks at a job. One that has ended can be taken up again
_REST = 10  # times as long as a look took, so that watching a large workspace does not slow its agent


class Rows(NamedTuple):
    shown: Sequence[Any]
    total: int


async def listing(visit: Visit) -> Page:
    before = visit.number("before")
    found = await to_thread.run_sync(list_jobs, visit.home, before, JOBS_A_PAGE)
    return {"jobs": found, "before": before, "moment": _moment}


async def job(visit: Visit, id: str) -> Page:
    only, skip = visit.text("list"), visit.number("skip") or 0
    if only and only not in _SHOWN:
        raise unknown("list", only, _SHOWN)
    began = time.monotonic()
    detail = await to_thread.run_sync(job_detail, visit.home, id)
    least_pause = _RUNNING_SECONDS if detail.job.outcome is Outcome.RUNNING else _ENDED_SECONDS
    pause = max(least_pause, math.ceil(_REST * (time.monotonic() - began)))

    lists = _lists(detail)
    if only:
        rows = {only: Rows(lists[only][skip : skip + ROWS_A_PAGE], len(lists[only]))}
    else:
        rows = {name: Rows(_foremost(name, whole), len(whole)) for name, whole in lists.items()}
    return {
        "detail": detail,
        "job": detail.job,
        "summary": detail.summary,
        "rows": rows,
        "only": only,
        "skip": skip,
        "size": ROWS_A_PAGE,
        "drawing": _error_over_time(detail.runs) if detail.runs else None,
        "live": 1000 * pause,
        "moment": _moment,
        "spell_seconds": spell_seconds,
    }


def _lists(detail: Detail) -> dict[str, Sequence[Any]]:
    """Runs and starts are oldest first, so that a page of them stays the same while more are added."""
    return {
        "concerns": detail.summary.to_look_at,
        "criteria": list(enumerate(detail.criteria, 1)),
        "runs": detail.runs,
        "starts": detail.starts,
        "evals": detail.summary.changed_evals,
        "files": detail.summary.changed_files,
    }


def _foremost(name: str, whole: Sequence[Any]) -> Sequence[Any]:
    """The latest runs and starts. Criteria keep the plan's order if all fit, and else those that pass come last."""
    if name in ("runs", "starts"):
        whole = whole[::-1]
    elif name == "criteria" and len(whole) > _SHOWN[name]:
        whole = sorted(whole, key=_is_passing)
    return whole[: _SHOWN[name]]


def _is_passing(numbered: tuple[int, Criterion]) -> bool:
    return numbered[1].state == CriterionState.PASSING


def _error_over_time(runs: list[JobRun]) -> Drawing:
    """Runs are evenly spaced, since a job may rest for days between two."""
    points = [(index, run.error) for index, run in enumerate(runs)]
    plot = Plot(0, len(runs) - 1, [0, *(run.error for run in runs)], is_count=True)
    legend = {}
    steps = enumerate(pairwise(runs))
    new_starts = [index + 0.5 for index, (earlier, later) in steps if later.start > earlier.start]
    if 0 < len(new_starts) <= _MOST_STARTS_MARKED:
        plot.uprights("upright start", new_starts)
        legend["upright start"] = "A new start of the agent"
    plot.line("line info", points)
    plot.dots("info", points)
    first, last = (f"r{run.number} · {_moment(run.at):%d %b %H:%M} UTC" for run in (runs[0], runs[-1]))
    return Drawing(plot, first, last, legend)


def _moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
