"""The process that owns a run. It holds the workspace's file lock, writes the journal, and ends with its starter."""

import gc
import os
import queue
import select
import shutil
import signal
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from mcp_setpoint.evals import locking
from mcp_setpoint.evals.handover import Order, receive_order
from mcp_setpoint.evals.results import Assessment, facts_for, stale_files
from mcp_setpoint.evals.runner.preparation import (
    confined_bench,
    granted_paths,
    limits_for,
    scratch_folder,
    unconfined_bench,
)
from mcp_setpoint.evals.runner.protection import Breach, Watch, find_guarded
from mcp_setpoint.evals.runner.schedule import Event, run_all
from mcp_setpoint.evals.runner.supervisors import Bench
from mcp_setpoint.evals.sensor import settle_watches
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.crashes import keep_traceback
from mcp_setpoint.journal import locks, runs, setpoints, watches
from mcp_setpoint.rules.evals.done import obstacles
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.evals.run import Result, Run, State, Verdict
from mcp_setpoint.sandbox.descendants import end_descendants
from mcp_setpoint.sandbox.kernel import adopt_orphans
from mcp_setpoint.sandbox.mechanism import OFF
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.manifest import write_marks
from mcp_setpoint.workspace.protection import protected_paths

RUNS_WITH_LOGS = 20
RUNS_REMEMBERED = 1000


def main() -> None:
    adopt_orphans()
    gc.set_threshold(50_000)
    if (order := receive_order()) is None:
        return
    with Site(order.home, order.workspace, store=order.store) as site:
        try:
            _carry_out(site, order)
        except Exception as error:
            keep_traceback(site.store, "the worker of a run", error)
            runs.end(site.journal, order.run.number, State.INTERRUPTED, site.now(), fault=f"The run broke off: {error}")
        finally:
            end_descendants()
    os._exit(0)


def _carry_out(site: Site, order: Order) -> None:
    run = order.run
    before = write_marks(site.workspace, order.watched)
    with scratch_folder() as scratch:
        if run.sandbox == OFF:
            bench = unconfined_bench(site.workspace, site.store.run_folder(run.number), scratch)
            state, breach = _run_and_record(site, order, bench, lambda: False), None
        else:
            state, breach = _run_confined(site, order, scratch)
    after = write_marks(site.workspace, order.watched)
    touched = sorted({*(path for path, _ in before.items() ^ after.items()), *(breach.put_back if breach else ())})
    if state is State.FINISHED and not breach:
        _settle(site, run._replace(state=state, touched=touched))
    runs.end(site.journal, run.number, state, site.now(), touched, breach.text() if breach else None)


def _run_confined(site: Site, order: Order, scratch: Path) -> tuple[State, Breach | None]:
    def protected() -> list[Path]:
        is_shut_off = not site.recorded and not os.access(site.home.root, os.R_OK)
        return [] if is_shut_off else protected_paths(site.home, site.workspace)

    run, policy, tree = order.run, order.policy, Tree(site.workspace, site.home.root)
    guarded = find_guarded(tree, order.watched, granted_paths(site.workspace, policy.writable), protected)
    limits = limits_for(site.workspace, tuple({site.home.root, site.store.root}), scratch, policy, guarded)
    bench = confined_bench(tree, site.store.run_folder(run.number), run.sandbox, limits, policy)
    watch = Watch(guarded, tree, limits, bench.jail, site.store.set_aside / f"{run.id}-{run.started_at:.0f}")
    try:
        state = _run_and_record(site, order, bench, watch.has_planted)
    finally:
        end_descendants()  # what an eval orphaned by killing its supervisor
        breach = watch.finish()
    return state, breach


def _run_and_record(site: Site, order: Order, bench: Bench, must_stop: Callable[[], bool]) -> State:
    recorder, cancelled = _Recorder(site, order.run.number), False
    signal.signal(signal.SIGTERM, lambda *_: bench.stop.pull())
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(run_all, order.evals, bench, order.jobs, recorder.events.put)
        try:
            _prune(site, pool)
            while not wait([running], timeout=0.15).done:
                recorder.write()
                cancelled = runs.cancel_asked(site.journal, order.run.number)
                starter_is_gone = bool(select.select([sys.stdin], [], [], 0)[0])
                if cancelled or starter_is_gone or must_stop():
                    bench.stop.pull()
        finally:
            bench.stop.pull()
    recorder.write()
    running.result()
    if cancelled:
        return State.CANCELLED
    return State.FINISHED if recorder.ended == len(order.evals) else State.INTERRUPTED


class _Recorder:
    """Writes a run's events to the journal, in batches."""

    def __init__(self, site: Site, number: int) -> None:
        self._journal, self._number = site.journal, number
        self._in_flight: dict[str, str] = {}
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.ended = 0

    def write(self) -> None:
        if not (batch := [self.events.get() for _ in range(self.events.qsize())]):
            return
        results = [event for event in batch if isinstance(event, Result)]
        self._in_flight |= {event.path: event.name for event in batch}
        for result in results:
            self._in_flight.pop(result.path)
        self.ended += len(results)
        with self._journal.writing():
            runs.record(self._journal, self._number, results, self._in_flight.values())


def _settle(site: Site, run: Run) -> None:
    held = locks.by_suite(site.journal, site.workspace)
    if held or watches.unmet(site.journal, site.workspace, run.started_at):
        survey, results = Survey(site), runs.results(site.journal, run.number)
        assessment = Assessment(
            results, changes=locking.all_changes(survey, run.terms.evals), stale=stale_files(survey, run)
        )
        if not run.terms.unconfined_by:
            settle_watches(survey, run, results, assessment.stale)
        _settle_locks(survey, run, assessment, held.values())


def _settle_locks(survey: Survey, run: Run, assessment: Assessment, held: Iterable[Lock]) -> None:
    """The agent's evals join a lock on their first pass, and a lock ends when its suite is done."""
    site, results = survey.site, assessment.results
    passed = {result.path for result in results if result.verdict is Verdict.PASS}
    for lock in held:
        has_run = any(path.startswith(lock.suite + "/") for path in run.terms.evals)
        if not has_run or not locking.counts(survey, lock, run.terms.evals):
            continue
        joined = lock if lock.ended else locking.with_first_passes(survey, lock, passed)
        done = not run.terms.against and not obstacles(facts_for(survey, run, assessment, joined))
        with site.journal.writing():
            if locks.by_suite(site.journal, site.workspace).get(lock.suite) == lock:  # else accepted meanwhile
                locks.save(site.journal, site.workspace, joined._replace(ended=lock.ended or done))
                setpoints.mark_done(site.journal, site.workspace, lock.suite, done)


def _prune(site: Site, pool: ThreadPoolExecutor) -> None:
    """While the evals run, so that nobody waits for it."""
    numbers = runs.numbers(site.journal, site.workspace)
    for number in numbers[RUNS_WITH_LOGS:]:
        pool.submit(shutil.rmtree, site.store.run_folder(number), ignore_errors=True)
    if forgotten := numbers[RUNS_REMEMBERED:]:
        runs.forget(site.journal, site.workspace, forgotten[0])
