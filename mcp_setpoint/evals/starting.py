"""Starting a run, joining the one that is already doing the same, or repeating one to bring out flaky evals."""

import json
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import locking
from mcp_setpoint.evals.handover import WorkerInput, WorkerProcess, next_worker
from mcp_setpoint.evals.results import Assessment, assess_run, latest_run
from mcp_setpoint.evals.survey import Survey, manifest_file
from mcp_setpoint.home.run_lock import take_run_lock
from mcp_setpoint.journal import locks, runs, setpoints
from mcp_setpoint.rules.evals.run import Run, State, Terms
from mcp_setpoint.rules.evals.suite import Eval, in_suite, resolve_eval
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.sandbox.mechanism import OFF, mechanism_for
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.lock_scope import outputs_of


class RunRequest(NamedTuple):
    suite: str | None = None
    only: Sequence[str] = ()
    failed_only: bool = False
    jobs: int | None = None
    strict: bool = False
    against: str | None = None
    unconfined: bool = False


def start_run(site: Site, request: RunRequest) -> Run:
    with next_worker() as worker:
        return _start(Survey(site), request, worker)


def _who_lifts_confinement(site: Site, request: RunRequest) -> Literal["user", "agent"] | None:
    if not request.unconfined or site.policy.evals.sandbox == OFF:
        return None
    return "user" if site.conversation == WORKSPACE else "agent"


def _start(survey: Survey, request: RunRequest, worker: WorkerProcess) -> Run:
    site = survey.site
    sandbox = OFF if request.unconfined else mechanism_for(site.policy.evals)
    survey.ask_git()
    suite = chosen_suite(survey, request.suite)
    evals = _select(survey, suite, request)
    against = locking.changes_since(survey, suite, request.against) if request.against else []
    terms = Terms({e.path: e.name for e in evals}, outputs_of(evals), request.strict, [list(c) for c in against])
    terms = terms._replace(unconfined_by=_who_lifts_confinement(site, request))
    locked = (path for lock in locks.live(site.journal, site.workspace) for path in lock.files)
    manifest = survey.manifest({*survey.watched(terms.outputs), *locked, *(each.script for each in evals)})
    with site.journal.writing():  # racing starters queue here, so that the second sees the run of the first
        setpoints.mark_used(site.journal, site.workspace, site.conversation, site.now())
        if (active := latest_run(site)) and active.state is State.RUNNING:
            return _join(active, terms, manifest.code, sandbox)
        if (file_lock := take_run_lock(site.store, site.workspace)) is None:
            raise SetpointError("The last run's worker has not exited yet.", "Try again in a moment.")
        run = runs.begin(site.journal, site.workspace, suite, manifest.code, sandbox, terms, site.now())
    with file_lock:
        if (folder := site.store.run_folder(run.number)).exists():  # a new journal counts from 1 again
            folder.rename(f"{folder}.before-{run.started_at:.0f}")
        folder.mkdir(mode=0o700)
        manifest_file(site, run.number).touch(0o600)
        manifest_file(site, run.number).write_text(json.dumps(manifest))
        watched = list(manifest.digests)
        work = WorkerInput(site.home, site.store, site.workspace, run, evals, watched, request.jobs, site.policy.evals)
        worker.send(work, file_lock)
    return run


def chosen_suite(survey: Survey, name: str | None) -> str | None:
    """The suite named, else the adopted one, else None for all evals."""
    if name:
        return survey.suite(name)
    adopted = survey.site.adopted_suites()
    if len(adopted) > 1:
        raise SetpointError("Several suites are adopted in this workspace.", f"Name one: {', '.join(adopted)}.")
    return adopted[0] if adopted else None


def _select(survey: Survey, suite: str | None, request: RunRequest) -> list[Eval]:
    evals = in_suite(survey.evals, suite)
    if request.only:
        names = {each.path: each.name for each in evals}
        wanted = {resolve_eval(name, names) for name in request.only}
        evals = [each for each in evals if each.path in wanted]
    if request.failed_only:
        last = runs.last_outcomes(survey.site.journal, survey.site.workspace)
        evals = [each for each in evals if not last.get(each.path, True)]
        if not evals:
            raise SetpointError("None of these evals failed when it last ran.", "Run the whole suite instead.")
    return evals


def _join(active: Run, terms: Terms, code: str, sandbox: str) -> Run:
    if (active.terms, active.code, active.sandbox) == (terms, code, sandbox):
        return active
    difference = "the code as it was before your changes" if active.terms == terms else "another selection"
    raise SetpointError(
        f"Run {active.id} is still going in this workspace, on {difference}.",
        "Wait for it with get_report, or stop it with cancel_run (`report --wait` and `cancel` in a shell).",
    )


def worst_of(site: Site, request: RunRequest, times: int, follow_to_end: Callable[[Run, int], Run]) -> Assessment:
    """The last run that was not green, or else the last, with the flakiness of them all."""
    red = None
    for number in range(1, times + 1):
        run = follow_to_end(start_run(site, request), number)
        last = assess_run(site, run, window=number)
        red = red if last.green else last
        if run.state is not State.FINISHED:
            break
        if request.failed_only:  # keep to the first selection, which may have passed by now
            request = request._replace(only=list(run.terms.evals), failed_only=False)
    return red._replace(flakes=last.flakes) if red else last
