"""A pool of supervisor processes that works through a list of jobs.

The jobs are records of one width in a file whose offset the supervisors share. Each takes the next with a single read,
so none waits for the worker between jobs, and a slow job holds up no other.
"""

import contextlib
import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from mcp_setpoint.package import own_python
from mcp_setpoint.runner.bounded_log import append_to_log
from mcp_setpoint.sandbox.hints import Hints
from mcp_setpoint.sandbox.limits import Confinement
from mcp_setpoint.sandbox.sockets import SocketRules

_BATCH_SECONDS = 0.1  # reading updates in batches costs a fraction of reading each
_QUICKEST_JOB = 0.0005


class Job(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    log: str
    timeout: float
    linger: bool = False


class JobExit(NamedTuple):
    status: int = 1
    seconds: float = 0.0
    timed_out: bool = False
    stopped: bool = False
    leaked: int = 0
    last_line: str = ""
    unwritten: str = ""  # a quick job's short log, in Latin-1. The pool writes it before it passes this on
    fault: str | None = None  # it could not start, or its supervisor died
    began: float = 0.0  # on the monotonic clock
    last_status: int = 0  # of the last of its processes to end by itself


# A job by its index: as it starts, and then with its exit.
JobUpdate = tuple[int, JobExit | None]


class StopPipe:
    """A pipe whose closing stops every supervisor that listens. The kernel closes it if the worker is killed."""

    def __init__(self) -> None:
        self.listen, write = os.pipe()
        self._write = os.fdopen(write, "wb")

    def set(self, signal: int | None = None) -> None:
        """A signal takes the place of TERM, for a pipe that has one listener."""
        if signal:
            self._write.write(bytes([signal]))
        self._write.close()

    def close(self) -> None:
        self.set()
        os.close(self.listen)

    @property
    def is_set(self) -> bool:
        return self._write.closed


class RunContext(NamedTuple):
    """Where and how the jobs of a run are started. Each suite has a copy with its own variables."""

    workspace: Path
    logs: Path
    confinement: Confinement
    env: dict[str, str]
    stop: StopPipe
    secrets: frozenset[str]  # to mask
    sockets: SocketRules | None = None
    hints: Hints | None = None
    mounted_at: Path | None = None  # where jobs see `workspace`, if that is a copy in the real one's place
    tap: int | None = None  # a pipe that also gets the jobs' output

    @property
    def root_as_seen(self) -> Path:
        return self.mounted_at or self.workspace


class SupervisorPool:
    """It starts at once, so that the supervisors load while the jobs are made ready.

    In a `paced` pool each job waits for `allow_next`, so that the worker can act between them.
    """

    def __init__(self, context: RunContext, size: int = 1, *, paced: bool = False) -> None:
        self._context = context
        self._turns = os.pipe() if paced else None
        self._width = 0
        self._queue = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self._supervisors = [self._new_supervisor() for _ in range(size)]
        self._unended: dict[int, str] = {}  # the jobs that have not ended, and their logs

    def _new_supervisor(self) -> "_SupervisorProcess":
        return _SupervisorProcess(self._context, self._queue.fileno(), self._turns[0] if self._turns else None)

    def begin(self, jobs: Sequence[Job]) -> None:
        records = []
        for index, job in enumerate(jobs):
            argv = [*self._context.confinement.around_command, *job.argv]
            records.append(json.dumps([index, argv, job.env, job.log, job.timeout, job.linger]))
            self._unended[index] = f"{self._context.logs}/{job.log}"
        self._width = max(map(len, records), default=1)
        self._queue.write("".join(record.ljust(self._width) for record in records).encode())
        self._queue.seek(0)
        for supervisor in self._supervisors:
            supervisor.begin(self._width)

    @property
    def is_working(self) -> bool:
        return bool(self._supervisors)

    def allow_next(self) -> None:
        assert self._turns
        os.write(self._turns[1], b".")

    def wait(self, other: int) -> None:
        """Until there is an update, or something to read from that descriptor."""
        select.select([other, *(supervisor.fileno() for supervisor in self._supervisors)], [], [])

    def updates(self) -> Iterator[JobUpdate]:
        """Until every job has ended, or the stop is set."""
        while self._supervisors:
            yield from self.updates_so_far(timeout=None)
            time.sleep(min(_BATCH_SECONDS, len(self._unended) * _QUICKEST_JOB))  # so as not to sleep past the end

    def updates_so_far(self, timeout: float | None = 0) -> Iterator[JobUpdate]:
        readable, _, _ = select.select(self._supervisors, [], [], timeout)
        for supervisor in readable:
            updates = supervisor.read_updates()
            if updates is None:
                updates = self._after_exit_of(supervisor)
            for index, job_exit in updates:
                if job_exit:
                    append_to_log(self._unended.pop(index), job_exit.unwritten.encode("latin-1"))
                yield index, job_exit

    def _after_exit_of(self, supervisor: "_SupervisorProcess") -> list[JobUpdate]:
        """One that died on a job is replaced. If the last cannot even start, no job can."""
        self._supervisors.remove(supervisor)
        job_exit = supervisor.unexpected_exit()
        if supervisor.job is not None:
            replacement = self._new_supervisor()
            self._supervisors.append(replacement)
            replacement.begin(self._width)
            return [(supervisor.job, job_exit)]
        if self._supervisors or self._context.stop.is_set:
            return []
        return [(index, job_exit) for index in sorted(self._unended)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.truncate(0)  # whatever cut this short, no further job begins
        for descriptor in self._turns or ():
            os.close(descriptor)
        for supervisor in self._supervisors:
            supervisor.process.communicate()
        self._queue.close()


def run_one(context: RunContext, job: Job) -> JobExit:
    with SupervisorPool(context) as pool:
        pool.begin([job])
        for _, job_exit in pool.updates():
            if job_exit:
                return job_exit
    return JobExit(stopped=True)


class _SupervisorProcess:
    """One supervisor, and the job that it is on."""

    def __init__(self, context: RunContext, queue: int, turns: int | None) -> None:
        logs = os.open(context.logs, os.O_RDONLY)
        descriptors = {
            "queue": queue,
            "logs": logs,
            "stop": context.stop.listen,
            "turns": turns,
            "tap": context.tap,
            "ruleset": context.confinement.ruleset,
        }
        self.process = subprocess.Popen(
            [*context.confinement.around_supervisor, *own_python("mcp_setpoint.runner.supervisor", "-S")],
            bufsize=0,
            env=_own_variables(),
            cwd=context.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[descriptor for descriptor in descriptors.values() if descriptor],
            start_new_session=True,
        )
        os.close(logs)
        self.job: int | None = None
        self._settings = {
            "env": context.env,
            "sockets": context.sockets,
            "capabilities": context.confinement.capabilities,
            "secrets": list(context.secrets),
            **descriptors,
        }
        self._unread = b""

    def begin(self, width: int) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # it failed to start, and its standard error says why
            self.process.stdin.write(json.dumps(self._settings | {"width": width}).encode() + b"\n")

    def fileno(self) -> int:
        assert self.process.stdout
        return self.process.stdout.fileno()

    def read_updates(self) -> list[JobUpdate] | None:
        """None once it has exited."""
        data = os.read(self.fileno(), 1 << 20)
        if not data:
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        batch = json.loads(b"[%b]" % b",".join(lines))  # one parse for all the lines
        updates: list[JobUpdate] = []
        for index, fields in batch:
            if fields:
                updates.append((index, JobExit(**fields)))
                self.job = None
            else:
                updates.append((index, None))
                self.job = index
        return updates

    def unexpected_exit(self) -> JobExit:
        _, stderr = self.process.communicate()
        lines = stderr.decode(errors="replace").splitlines()
        reason = lines[-1] if lines else "it was killed"
        return JobExit(fault=f"The supervisor ended unexpectedly: {reason}"[:240])


def _own_variables() -> dict[str, str]:
    """What a supervisor's Python needs, to start and to spell paths as we do."""
    needed = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    return {name: os.environ[name] for name in needed if name in os.environ}
