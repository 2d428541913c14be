"""A suite's services while its evals run: up before the first, at the call of one that runs alone, and down after."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from mcp_setpoint.evals.services import requests
from mcp_setpoint.evals.services.requests import Request, Requests
from mcp_setpoint.evals.services.service import RunningService, ServiceError
from mcp_setpoint.evals.services.watch import Watch
from mcp_setpoint.rules.evals.service_notes import SuiteNotes
from mcp_setpoint.rules.evals.settings import SuiteConfig
from mcp_setpoint.rules.evals.suite import Eval
from mcp_setpoint.runner.supervisors import JobUpdate, RunContext, SupervisorPool
from mcp_setpoint.text import one_line, some_of


class SuiteServices:
    """Entering it starts them, and leaving it stops them. `emit` is called whenever there is more to tell of them."""

    def __init__(
        self, config: SuiteConfig, context: RunContext, scratch: Path, tmp: str, emit: Callable[[SuiteNotes], None]
    ) -> None:
        """`tmp` is `scratch` as the evals see it."""
        self._context, self._scratch, self._tmp = context, scratch, tmp
        self._services = {service.name: RunningService(service, context) for service in config.services}
        self._requests: Requests | None = None
        self._first_request_at: float | None = None  # of the eval that runs, or has just run
        self.watch = Watch(self._services, lambda notes: emit(SuiteNotes(config.folder, notes)))

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(self.watch.tell)
            if self._services:
                with contextlib.suppress(OSError):  # an earlier eval has spoilt the tmp, and few evals need this
                    self._requests = stack.enter_context(contextlib.closing(Requests(self._scratch, self._tmp)))
            for service in self._services.values():
                stack.callback(service.stop)
                service.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for service in self._services.values():
                service.allow_to_fail()
            for service in self._services.values():
                service.expect_end()  # stopping one may bring down another

    def take_requests_from(self, each: Eval) -> bool:
        return self._requests is not None and not each.parallel

    def variables(self, each: Eval) -> dict[str, str]:
        if not self._services:
            return {}
        if each.parallel:
            return {requests.VARIABLE: requests.IN_PARALLEL}
        return {requests.VARIABLE: self._requests.folder_as_seen if self._requests else requests.OUT_OF_REACH}

    def attend(self, pool: SupervisorPool, jobs: int) -> Iterator[JobUpdate]:
        """The updates of a paced pool. Each eval finds running what the one before it stopped."""
        for _ in range(jobs):
            self.restore()
            pool.allow_next()
            yield from self._attend_one(pool)

    def restore(self) -> None:
        """Start what the last eval stopped, and what died of that."""
        if self._requests:
            self._requests.take()  # whoever asked is gone
        since, self._first_request_at = self._first_request_at, None
        if since is None:
            return
        for service in self._services.values():
            if service.has_gone_down(since) and not self._context.stop.is_set:
                service.start()

    def _attend_one(self, pool: SupervisorPool) -> Iterator[JobUpdate]:
        assert self._requests
        while pool.is_working:
            pool.wait(self._requests.fileno())
            updates = list(pool.updates_so_far())
            yield from updates
            if any(job_exit for _, job_exit in updates):
                return
            for request in self._requests.take():
                if not self._context.stop.is_set:
                    self._requests.answer(request, self._carry_out(request))

    def _carry_out(self, request: Request) -> str | None:
        """Why it was not done, if it was not."""
        service = self._services.get(request.service)
        if service is None:
            return f"its suite has no such service. Name one of: {some_of(list(self._services), most=10)}."
        self._first_request_at = self._first_request_at or time.monotonic()
        try:
            if request.action == "start":
                service.start_if_down()
            else:
                service.stop_on_request(kill=request.kill)
            if request.action == "restart":
                service.start()
        except ServiceError as error:
            return one_line(" ".join([str(error), *error.cause[:1]]), 400)
        return None
