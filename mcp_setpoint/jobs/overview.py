"""Jobs as the owner sees them: those of every workspace, and all that is known of one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.evidence import Criterion
from mcp_setpoint.evals.results import latest_run
from mcp_setpoint.gate.jobs import as_it_stands
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.run_lock import workspace_key
from mcp_setpoint.jobs.summary import Summary, evidence_of, summary_of
from mcp_setpoint.journal import jobs, runs
from mcp_setpoint.journal.jobs import JobRun
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.run import State
from mcp_setpoint.rules.jobs.job import Job, Outcome
from mcp_setpoint.rules.jobs.starts import Start
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.files import exists


class Listed(NamedTuple):
    job: Job
    last_run_at: float | None


class Listing(NamedTuple):
    """Newest first."""

    running: list[Listed]
    ended: list[Listed]
    has_older: bool


class Detail(NamedTuple):
    job: Job
    summary: Summary
    criteria: Sequence[Criterion]  # the summary's, with the paths of hidden evals
    workspace_id: str
    is_settled: bool  # its evidence was kept at its end. Otherwise the summary is of the workspace as it is now
    has_workspace: bool
    runs: list[JobRun]  # oldest first
    starts: list[Start]  # likewise
    open_start: int | None  # one with no recorded end: it is under way, or `work` was killed in it
    run_under_way: int | None
    kept_runs: set[int]  # those of its workspace that are not pruned
    proof_run: int | None  # on which its criteria rest
    has_logs: bool  # of that run


def list_jobs(home: Home, before: int | None, size: int) -> Listing:
    """The jobs that are running come on the first page."""
    with Journal(home) as journal:
        looked_at = [] if before else [as_it_stands(journal, job) for job in reversed(jobs.running(journal))]
        running = [job for job in looked_at if job.outcome is Outcome.RUNNING]
        just_ended = [job for job in looked_at if job.outcome is not Outcome.RUNNING]  # perhaps not recorded as such
        by_number = {job.number: job for job in (*just_ended, *jobs.ended_before(journal, before, size + 1))}
        ended = [by_number[number] for number in sorted(by_number, reverse=True)]

        def listed(some: list[Job]) -> list[Listed]:
            return [Listed(job, jobs.last_run_at(journal, job.number)) for job in some]

        return Listing(listed(running), listed(ended[:size]), has_older=len(ended) > size)


def job_detail(home: Home, id: str) -> Detail:
    job = _find(home, id)
    with Site(home, Path(job.workspace)) as site:
        evidence = evidence_of(site, job)
        summary = summary_of(site, job, evidence)
        starts = [Start(*each) for each in jobs.starts(site.journal, job.number)]
        last_recorded = starts[-1].number if starts else 0
        proof_run = int(summary.run_id.removeprefix("r")) if summary.run_id else None
        return Detail(
            job=job,
            summary=summary,
            criteria=evidence.criteria,
            workspace_id=workspace_key(site.workspace),
            is_settled=jobs.evidence(site.journal, job.number) is not None,
            has_workspace=exists(site.workspace),
            runs=jobs.runs(site.journal, job.number),
            starts=starts,
            open_start=job.rounds if job.rounds > last_recorded else None,
            run_under_way=_run_under_way(site, job),
            kept_runs=set(runs.numbers(site.journal, site.workspace)),
            proof_run=proof_run,
            has_logs=proof_run is not None and home.run_folder(proof_run).is_dir(),
        )


def _find(home: Home, id: str) -> Job:
    named = re.fullmatch(r"j?([0-9]{1,15})", id.lower())
    with Journal(home) as journal:
        if job := named and jobs.find(journal, int(named[1])):
            return as_it_stands(journal, job)
    remedy = f"A repository keeps its last {jobs.MOST_KEPT} jobs, and the list of jobs has them all."
    raise SetpointError(f"There is no job {id[:40]!r}.", remedy)


def _run_under_way(site: Site, job: Job) -> int | None:
    run = latest_run(site) if job.outcome is Outcome.RUNNING else None
    return run.number if run and run.state is State.RUNNING else None
