"""Asking for a verification, from any process: start it, join the one that is doing the same, or wait in line."""

import contextlib
import pickle
import time
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.run_lock import lock_is_free, take_lock
from mcp_setpoint.rules.durations import parse_duration
from mcp_setpoint.runner.worker_process import WorkerProcess, next_worker
from mcp_setpoint.sandbox.mechanism import OFF, mechanism_for
from mcp_setpoint.site import Site
from mcp_setpoint.verify import turns
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.verify.report import Report, running_report, unknown_report
from mcp_setpoint.verify.states import base_at, look
from mcp_setpoint.verify.terms import PROGRESS, Terms
from mcp_setpoint.workspace.git import Tree

_UNREAD_SECONDS = 3600.0  # for how long an answer waits for the caller who gave up on it


class Request(NamedTuple):
    against: str | None = None
    of_turn: bool = False  # against the conversation's base, where hooks have kept one
    commands: tuple[str, ...] = ()
    timeout: float | None = None
    unconfined: bool = False


class Verification:
    """Call `report` until its state is no longer running."""

    def __init__(self, site: Site, request: Request) -> None:
        self._memory = Memory(site.store, site.workspace)
        self._conversation = site.conversation if request.of_turn else None
        self._asked_at = time.time()
        self._worker: WorkerProcess | None = None
        self._terms: Terms | Report
        try:
            self._terms = _terms(site, self._memory, request)
        except SetpointError as error:
            self._terms = unknown_report(error.problem, error.remedy)

    def report(self) -> Report:
        terms = self._terms
        if isinstance(terms, Report):
            return terms
        worker_has_ended = self._worker is not None and self._worker.has_ended
        if answer := self._answer(terms):
            return answer
        if worker_has_ended:
            self._clear_up(terms)
            return unknown_report("The process that ran the tests was stopped or killed.", "Verify again.")
        if self._worker is None:
            self._start_if_free(terms)
        stage, ended = self._memory.load(PROGRESS) or ("starting", 0)
        return running_report(terms.base.name, stage, ended)

    def stop(self) -> None:
        """Only a verification that this one started. It has cleared up by the time that this returns."""
        if self._worker:
            self._worker.stop()

    def _answer(self, terms: Terms) -> Report | None:
        """One that came after the question, or that nobody has been given yet."""
        file = self._memory.folder / "outcomes" / terms.key
        unread = file.with_suffix(".unread")
        with contextlib.suppress(FileNotFoundError):
            is_waiting = unread.exists() and file.stat().st_mtime > self._asked_at - _UNREAD_SECONDS
            if is_waiting or file.stat().st_mtime >= self._asked_at:
                report: Report = pickle.loads(file.read_bytes())
                unread.unlink(missing_ok=True)
                if self._conversation:
                    turns.note_verdict(self._memory, self._conversation, passed=report.passed)
                return report
        return None

    def _start_if_free(self, terms: Terms) -> None:
        file_lock = take_lock(self._memory.lock)
        if file_lock is None:
            return
        with file_lock, next_worker("verify") as worker:
            self._memory.forget(f"outcomes/{terms.key}")
            worker.send(terms, file_lock)
        self._worker = worker

    def _clear_up(self, terms: Terms) -> None:
        from mcp_setpoint.verify.copies import folder_for_copies, remove  # the worker's, and slow to import

        if lock_is_free(self._memory.lock):
            with contextlib.suppress(OSError):  # the next verification tries again
                remove(folder_for_copies(self._memory, terms.purpose))


def _terms(site: Site, memory: Memory, request: Request) -> Terms:
    policy = site.policy
    tree = Tree(site.workspace, site.home.root)
    base = turns.base_of(memory, site.conversation) if request.of_turn else None
    base = base or base_at(tree, request.against)
    return Terms(
        home=site.home,
        store=site.store,
        workspace=site.workspace,
        base=base,
        now=look(tree, memory, base.state.commit),
        commands=request.commands or policy.tests.command,
        sandbox=OFF if request.unconfined else mechanism_for(policy.evals),
        policy=policy.evals,
        timeout=request.timeout or _seconds(policy.tests.timeout),
    )


def _seconds(duration: str | None) -> float | None:
    parsed = parse_duration(duration) if duration else None
    return parsed.total_seconds() if parsed else None
