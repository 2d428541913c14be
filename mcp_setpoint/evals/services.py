"""The system under test: started before a suite's evals, and stopped after them."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from mcp_setpoint.rules.evals.settings import Service
from mcp_setpoint.rules.secrets import is_this_machine
from mcp_setpoint.runner import log_files
from mcp_setpoint.runner.environment import expand
from mcp_setpoint.runner.supervisors import Job, RunContext, StopPipe, SupervisorPool, run_one
from mcp_setpoint.sandbox.hints import Need
from mcp_setpoint.sandbox.limits import Limits

_FOR_EVER = 1e9


class ServiceError(Exception):
    def __init__(self, problem: str, log: Path, hint: str | None = None) -> None:
        super().__init__(problem)
        self.log, self.hint = log, hint


@contextlib.contextmanager
def running(service: Service, context: RunContext) -> Iterator[None]:
    (context.logs / log_files.SERVICES).mkdir(mode=0o700, exist_ok=True)
    own = context._replace(stop=StopPipe())  # on a cancel too, the evals end first and the `stop` command still runs
    log = context.logs / _job(service, "").log
    log.touch(0o600)
    url = _ready_url(service, context)
    if url and context.hints and not _is_within_reach(url, context.hints.limits):
        hint = f"If the service runs elsewhere, {context.hints.grant([Need('the network', 'network', True)])}"
        raise ServiceError(f"The `ready` address of {service.name} is not on this machine's loopback.", log, hint)
    if url and _answers(url):
        raise ServiceError(f"Something already answers at {service.ready}. Stop it: evals would test that.", log)
    with SupervisorPool(own) as pool:
        pool.begin([_job(service, service.command, _FOR_EVER, linger=True)])
        try:
            if problem := _await_ready(service, context, pool):
                raise ServiceError(f"The service {service.name} {problem}", log)
            yield
        finally:
            if service.stop:
                run_one(own, _job(service, service.stop))
            own.stop.set()


def _job(service: Service, command: str, timeout: float = 60, *, linger: bool = False, log: str = "") -> Job:
    bash = shutil.which("bash") or "/bin/bash"
    return Job([bash, "-c", command], {}, log_files.service_log(service.name + log), timeout, linger)


def _await_ready(service: Service, context: RunContext, pool: SupervisorPool) -> str | None:
    """Why the service did not become ready, if it did not."""
    deadline = time.monotonic() + service.ready_timeout
    pause = 0.02
    started = False
    while not context.stop.is_set:
        pause = min(pause * 1.3, 0.5)
        time.sleep(pause)
        for _, job_exit in pool.updates_so_far():
            started = True
            if job_exit and job_exit.fault:
                return f"could not start. {job_exit.fault}"
            if job_exit:
                return f"exited with status {job_exit.status}."
        if started and _is_ready(service, context):
            return None
        if time.monotonic() > deadline:
            return f"was not ready in {service.ready_timeout:g}s. Check its `ready`, or raise its `ready_timeout`."
    return None


def _ready_url(service: Service, context: RunContext) -> str | None:
    ready = expand(service.ready or "", context.env)
    return ready if ready.lower().startswith(("http://", "https://")) else None


def _is_ready(service: Service, context: RunContext) -> bool:
    if not service.ready:
        return True
    if url := _ready_url(service, context):
        return _answers(url)
    check = _job(service, service.ready, timeout=min(service.ready_timeout, 10), log=".ready")
    return run_one(context, check).status == 0


def _is_within_reach(url: str, limits: Limits) -> bool:
    """The worker asks it, unconfined, so it must be an address that the evals could ask themselves."""
    try:
        parts = urlsplit(url)
        if limits.network:
            return True
        is_literal = not (parts.hostname or "").endswith(".localhost")  # such a name may go to a name server
        return is_this_machine(parts.netloc) and is_literal and parts.port not in limits.closed_ports
    except ValueError:
        return False


def _answers(url: str) -> bool:
    """One plain request: no proxy and no redirect, since the worker is not confined and the URL is the agent's."""
    import http.client

    try:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(parts.netloc, timeout=2)) as connection:
            connection.request("GET", f"{parts.path or '/'}?{parts.query}".rstrip("?"))
            return connection.getresponse().status < 404  # a refusal to a stranger still shows that it is up
    except (OSError, ValueError, http.client.HTTPException):
        return False
