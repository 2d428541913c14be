"""One service of the system under test: starting it, stopping it, and noticing that it has died."""

import contextlib
import shutil
import signal
import time
from pathlib import Path

from mcp_setpoint.evals.services import addresses
from mcp_setpoint.evals.services.output import ServiceOutput
from mcp_setpoint.rules.evals.service_notes import Death
from mcp_setpoint.rules.evals.settings import Service
from mcp_setpoint.runner import log_files
from mcp_setpoint.runner.bounded_log import Masks
from mcp_setpoint.runner.environment import expand
from mcp_setpoint.runner.supervisors import Job, JobExit, RunContext, StopPipe, SupervisorPool, run_one
from mcp_setpoint.sandbox.hints import Need

_FOR_EVER = 1e9
_TIME_TO_FAIL = 2.0  # seconds from its start for which a service with no `ready` is watched
_TIME_TO_CLOSE = 3.0  # seconds for which what a `stop` command has stopped may still answer


class ServiceError(Exception):
    def __init__(self, problem: str, log: Path, hint: str | None = None, cause: tuple[str, ...] = ()) -> None:
        super().__init__(problem)
        self.log, self.hint, self.cause = log, hint, cause


class _Processes:
    """Those of one start, under a supervisor of their own."""

    def __init__(self, service: Service, context: RunContext, output: ServiceOutput) -> None:
        self._stop = StopPipe()  # on a cancel too, the evals end first and the `stop` command still runs
        with contextlib.ExitStack() as stack:
            stack.callback(self._stop.close)
            own = context._replace(stop=self._stop, tap=stack.enter_context(output.tap()))
            self._pool = stack.enter_context(SupervisorPool(own))
            # Python would hold back what it prints to a pipe, until long after the eval that caused it.
            unbuffered = {"PYTHONUNBUFFERED": context.env.get("PYTHONUNBUFFERED", "1")}
            self._pool.begin([_job(service, service.command, _FOR_EVER)._replace(env=unbuffered, linger=True)])
            self._stack = stack.pop_all()
        self.have_started = False
        self.exit: JobExit | None = None

    def poll(self) -> JobExit | None:
        """Once there is an exit, none of them is left, and all their output has been read."""
        if self.exit is None:
            for _, job_exit in self._pool.updates_so_far():
                self.have_started = True
                self.exit = job_exit
            if self.exit:
                self._stop.set()  # for the supervisor that has replaced one that was killed
                self._stack.close()
        return self.exit

    def end(self, *, kill: bool) -> None:
        if self.exit:
            return
        self._stop.set(signal.SIGKILL if kill else None)
        with self._stack:
            exits = [job_exit for _, job_exit in self._pool.updates() if job_exit]
        self.exit = exits[0] if exits else JobExit(stopped=True)


class RunningService:
    def __init__(self, service: Service, context: RunContext) -> None:
        self._service, self._context = service, context
        self._log = context.logs / log_files.service_log(service.name)
        self._url = _ready_url(service, context)
        self._processes: _Processes | None = None
        self._started_at = 0.0
        self._ready_at: float | None = None  # while it is meant to be up
        self._end_expected_at = float("inf")
        self._owes_stop_command = False
        self.output = ServiceOutput(self._log, Masks(list(context.secrets)))
        self.deaths: list[Death] = []
        self._is_dead = False
        self._is_stopped = False  # by an eval

    def start(self) -> None:
        """It returns once the service is ready, or the run is stopped."""
        name = self._service.name
        self._log.parent.mkdir(mode=0o700, exist_ok=True)
        self._log.touch(0o600)
        if self._processes is None:
            self._require_free_address()
        self._started_at = time.monotonic()
        self._end_expected_at = float("inf")
        self._owes_stop_command = True
        self._processes = _Processes(self._service, self._context, self.output)
        if problem := self._await_ready(self._processes):
            self.stop()
            last = self.output.last_cause(was_killed=False, has_died=False)
            raise ServiceError(f"The service {name} {problem}", self._log, cause=last.cause if last else ())
        self._ready_at = time.monotonic()
        self._is_dead = self._is_stopped = False

    def start_if_down(self) -> None:
        """An eval may have made the service crash, and then it may still be on its way down."""
        is_ailing = self._ready_at is not None and not _is_ready(self._service, self._context)
        if is_ailing:
            self._await_exit(time.monotonic() + _TIME_TO_CLOSE)
        self.check()
        if self._is_dead:
            self.deaths[-1] = self.deaths[-1]._replace(foreseen=True)
        if self._is_dead or self._is_stopped:
            self.start()
        elif is_ailing and not _is_ready(self._service, self._context):
            problem = f"The service {self._service.name} has not ended, but is not ready. Use restart_service."
            raise ServiceError(problem, self._log)

    def has_gone_down(self, since: float) -> bool:
        self.check()
        return self._is_stopped or (self._is_dead and self.deaths[-1].at >= since)

    def stop(self, *, kill: bool = False) -> None:
        """To kill it stands for a crash. The `stop` command then runs only if there is no process to kill."""
        if self._processes is None:
            return
        self.check()
        self.expect_end()
        runs_elsewhere = self._processes.poll() is not None and not self._is_dead
        try:
            if not kill or runs_elsewhere:
                self._run_stop_command()
        finally:
            self._processes.end(kill=kill)
        self.check()
        self._ready_at = None

    def stop_on_request(self, *, kill: bool) -> None:
        self.stop(kill=kill)
        self._is_stopped = True
        deadline = time.monotonic() + _TIME_TO_CLOSE
        while self._url and addresses.answers(self._url):
            if time.monotonic() > deadline:
                remedy = "Give it a `stop` command in suite.toml that ends it."
                raise ServiceError(f"The service {self._service.name} still answers. {remedy}", self._log)
            time.sleep(0.05)

    def expect_end(self) -> None:
        """Whatever becomes of it from now on is our doing."""
        self._end_expected_at = min(self._end_expected_at, time.monotonic())
        self.output.ignored_from = self._end_expected_at

    def allow_to_fail(self) -> None:
        """Without `ready`, nobody has waited for it, and quick evals may have ended before it got going."""
        if self._ready_at is not None and not self._service.ready:
            self._await_exit(self._started_at + _TIME_TO_FAIL)
        self.check()

    def check(self) -> None:
        """Note its death, if it is meant to be up."""
        job_exit = self._processes and self._processes.poll()
        if not job_exit or job_exit.stopped or self._ready_at is None:
            return
        at, status = _ending(job_exit, self._ready_at)
        if at >= self._end_expected_at or not self._has_died(job_exit, status):
            return
        chose_to_end = status is not None and 0 < status <= 128
        self.deaths.append(Death(at, status, self.output.last_cause(was_killed=not chose_to_end)))
        self._is_dead = True
        self._ready_at = None

    def _has_died(self, job_exit: JobExit, status: int | None) -> bool:
        """A command that exits 0 has done its work, unless its `ready` address is gone with it."""
        return bool(status or job_exit.fault or (self._url and addresses.is_closed(self._url)))

    def _run_stop_command(self) -> None:
        """Once for each start."""
        if self._service.stop and self._owes_stop_command:
            self._owes_stop_command = False
            with contextlib.closing(StopPipe()) as never:
                run_one(self._context._replace(stop=never), _job(self._service, self._service.stop))

    def _require_free_address(self) -> None:
        service, hints = self._service, self._context.hints
        if self._url and not addresses.is_well_formed(self._url):
            problem = f"The `ready` address of {service.name} needs a host, and a port from 1 to 65535: {service.ready}"
            raise ServiceError(problem, self._log)
        if self._url and hints and not addresses.is_within_reach(self._url, hints.limits):
            hint = f"If the service runs elsewhere, {hints.grant([Need('the network', 'network', True)])}"
            problem = f"The `ready` address of {service.name} is not on this machine's loopback."
            raise ServiceError(problem, self._log, hint)
        if self._url and addresses.answers(self._url):
            problem = f"Something already answers at {service.ready}. Stop it: evals would test that."
            raise ServiceError(problem, self._log)

    def _await_ready(self, processes: _Processes) -> str | None:
        """Why the service did not become ready, if it did not."""
        service = self._service
        deadline = time.monotonic() + service.ready_timeout
        pause = 0.02
        while not self._context.stop.is_set:
            pause = min(pause * 1.3, 0.5)
            time.sleep(pause)
            job_exit = processes.poll()
            if job_exit and job_exit.fault:
                return f"could not start. {job_exit.fault}"
            if job_exit and job_exit.status:
                return f"exited with status {job_exit.status}."
            if processes.have_started and _is_ready(service, self._context):
                return None
            if time.monotonic() > deadline:
                return f"was not ready in {service.ready_timeout:g}s. Check its `ready`, or raise its `ready_timeout`."
        return None

    def _await_exit(self, deadline: float) -> None:
        assert self._processes
        while not self._processes.poll() and time.monotonic() < deadline and not self._context.stop.is_set:
            time.sleep(0.02)


def _ending(job_exit: JobExit, ready_at: float) -> tuple[float, int | None]:
    """When it ended, and with what status. Of one that runs elsewhere, as in a container, neither is known."""
    at = job_exit.began + job_exit.seconds
    status = job_exit.status or job_exit.last_status
    if job_exit.fault or (status == 0 and at < ready_at):
        return time.monotonic(), None
    return at, status


def _job(service: Service, command: str, timeout: float = 60, *, log: str = "") -> Job:
    bash = shutil.which("bash") or "/bin/bash"
    return Job([bash, "-c", command], {}, log_files.service_log(service.name + log), timeout)


def _ready_url(service: Service, context: RunContext) -> str | None:
    ready = expand(service.ready or "", context.env)
    return ready if ready.lower().startswith(("http://", "https://")) else None


def _is_ready(service: Service, context: RunContext) -> bool:
    if not service.ready:
        return True
    if url := _ready_url(service, context):
        return addresses.answers(url)
    check = _job(service, service.ready, timeout=min(service.ready_timeout, 10), log=".ready")
    return run_one(context, check).status == 0
