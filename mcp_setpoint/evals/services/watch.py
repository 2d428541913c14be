"""Noting when each eval ran, so that a service's death or error can be set beside it."""

import time
from collections.abc import Callable, Mapping

from mcp_setpoint.evals.services.service import RunningService
from mcp_setpoint.rules.evals.run import Result
from mcp_setpoint.rules.evals.service_notes import ServiceNote, Window, notes_on
from mcp_setpoint.runner.supervisors import JobExit

_LATE = 0.1  # seconds by which a service's account of an error may follow its answer
_MOST_PAUSES = 20  # a long red run has shown its errors by then
_BETWEEN_NOTES = 1.0  # seconds


class Watch:
    def __init__(self, services: Mapping[str, RunningService], emit: Callable[[list[ServiceNote]], None]) -> None:
        self._services, self._emit = services, emit
        self._windows: list[Window] = []
        self._open_until = 0.0
        self._failures = 0
        self._told: list[ServiceNote] = []
        self._told_at = 0.0

    def ended(self, result: Result, job_exit: JobExit, *, was_alone: bool) -> None:
        """The window of an eval that failed lasts a little longer than the eval, unless the next must begin."""
        if not self._services:
            return
        has_failed = result.verdict.is_red and not job_exit.fault
        self._failures += has_failed
        lingers = has_failed and not (was_alone and self._failures > _MOST_PAUSES)
        ended = job_exit.began + job_exit.seconds + (_LATE if lingers else 0)
        self._windows.append(Window(result, job_exit.began, ended))
        self._open_until = max(self._open_until, ended)
        is_time_to_tell = has_failed and time.monotonic() > self._told_at + _BETWEEN_NOTES
        if was_alone or is_time_to_tell:
            self.await_windows()
        if is_time_to_tell:
            self.tell()  # for whoever asks how a long run stands

    def await_windows(self) -> None:
        time.sleep(max(self._open_until - time.monotonic(), 0))

    def tell(self) -> None:
        notes = []
        for name, service in self._services.items():
            service.check()
            errors = service.output.errors() if self._failures else []
            notes += notes_on(name, service.deaths, errors, self._windows)
        self._told_at = time.monotonic()
        if notes != self._told:
            self._told = notes
            self._emit(notes)
