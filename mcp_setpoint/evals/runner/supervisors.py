"""A crew of supervisors that works through a list of jobs.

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

from mcp_setpoint.evals.runner.bounded_log import append_to_log
from mcp_setpoint.package import own_python
from mcp_setpoint.sandbox.hints import Hints
from mcp_setpoint.sandbox.limits import Jail
from mcp_setpoint.sandbox.sockets import SocketRules

_BATCH_SECONDS = 0.1  # hearing of jobs in batches costs a fraction of hearing of each
_QUICKEST_JOB = 0.0005


class Job(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    log: str
    timeout: float
    linger: bool = False


class Ending(NamedTuple):
    status: int = 1
    seconds: float = 0.0
    timed_out: bool = False
    stopped: bool = False
    leaked: int = 0
    last_line: str = ""
    unwritten: str = ""  # a quick job's short log, in Latin-1. The crew writes it before it passes this on
    fault: str | None = None  # it could not start, or its supervisor died


# A job by its index: as it starts, and then with its ending.
News = tuple[int, Ending | None]


class Stop:
    """A pipe whose closing stops every supervisor that listens. The kernel closes it if the worker is killed."""

    def __init__(self) -> None:
        self.listen, write = os.pipe()
        self._write = os.fdopen(write, "wb")

    def pull(self) -> None:
        self._write.close()

    @property
    def pulled(self) -> bool:
        return self._write.closed


class Bench(NamedTuple):
    """What the crews of one suite share."""

    workspace: Path
    logs: Path
    jail: Jail
    env: dict[str, str]
    stop: Stop
    secrets: frozenset[str]  # to mask
    sockets: SocketRules | None = None
    hints: Hints | None = None


def _own_variables() -> dict[str, str]:
    """What a supervisor's Python needs, to start and to spell paths as we do."""
    needed = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    return {name: os.environ[name] for name in needed if name in os.environ}


class _Hand:
    """One supervisor, and the job that it is on."""

    def __init__(self, bench: Bench, queue: int) -> None:
        logs = os.open(bench.logs, os.O_RDONLY)
        descriptors = {"queue": queue, "logs": logs, "stop": bench.stop.listen, "ruleset": bench.jail.ruleset}
        self.process = subprocess.Popen(
            [*bench.jail.around_supervisor, *own_python("mcp_setpoint.evals.runner.supervisor", "-S")],
            bufsize=0,
            env=_own_variables(),
            cwd=bench.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[descriptor for descriptor in descriptors.values() if descriptor],
            start_new_session=True,
        )
        os.close(logs)
        self.job: int | None = None
        self._settings = {"env": bench.env, "sockets": bench.sockets, "secrets": list(bench.secrets), **descriptors}
        self._unread = b""

    def begin(self, width: int) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # it failed to start, and its last words say why
            self.process.stdin.write(json.dumps(self._settings | {"width": width}).encode() + b"\n")

    def fileno(self) -> int:
        assert self.process.stdout
        return self.process.stdout.fileno()

    def hear(self) -> list[News] | None:
        """None once it has exited."""
        if not (data := os.read(self.fileno(), 1 << 20)):
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        news = [(job, ending and Ending(**ending)) for job, ending in json.loads(b"[%b]" % b",".join(lines))]
        if news:
            self.job = None if news[-1][1] else news[-1][0]
        return news

    def last_words(self) -> Ending:
        said = self.process.communicate()[1].decode(errors="replace").splitlines() or ["it was killed"]
        return Ending(fault=f"The supervisor ended unexpectedly: {said[-1]}"[:240])


class Crew:
    """It starts at once, so that the supervisors load while the jobs are made ready."""

    def __init__(self, bench: Bench, size: int = 1) -> None:
        self._bench, self._width = bench, 0
        self._queue = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self._hands = [_Hand(bench, self._queue.fileno()) for _ in range(size)]
        self._open: dict[int, str] = {}  # the jobs that have not ended, and their logs

    def begin(self, jobs: Sequence[Job]) -> None:
        around = self._bench.jail.around_command
        records = [json.dumps([index, [*around, *job.argv], *job[1:]]) for index, job in enumerate(jobs)]
        self._width = max(map(len, records), default=1)
        self._open = {index: f"{self._bench.logs}/{job.log}" for index, job in enumerate(jobs)}
        self._queue.write("".join(record.ljust(self._width) for record in records).encode())
        self._queue.seek(0)
        for hand in self._hands:
            hand.begin(self._width)

    def news(self) -> Iterator[News]:
        """Until every job has ended, or the stop has been pulled."""
        while self._hands:
            yield from self.news_so_far(patience=None)
            time.sleep(min(_BATCH_SECONDS, len(self._open) * _QUICKEST_JOB))  # so as not to sleep past the end

    def news_so_far(self, patience: float | None = 0) -> Iterator[News]:
        for hand in select.select(self._hands, [], [], patience)[0]:
            heard = hand.hear()
            for job, ending in self._lose(hand) if heard is None else heard:
                if ending:
                    append_to_log(self._open.pop(job), ending.unwritten.encode("latin-1"))
                yield job, ending

    def _lose(self, hand: _Hand) -> list[News]:
        """One that died on a job is replaced. If the last cannot even start, no job can."""
        self._hands.remove(hand)
        fault = hand.last_words()
        if hand.job is None:
            return [] if self._hands or self._bench.stop.pulled else [(job, fault) for job in sorted(self._open)]
        self._hands.append(relief := _Hand(self._bench, self._queue.fileno()))
        relief.begin(self._width)
        return [(hand.job, fault)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.truncate(0)  # whatever cut this short, no further job begins
        for hand in self._hands:
            hand.process.communicate()
        self._queue.close()


def run_one(bench: Bench, job: Job) -> Ending:
    with Crew(bench) as crew:
        crew.begin([job])
        return next((ending for _, ending in crew.news() if ending), Ending(stopped=True))
