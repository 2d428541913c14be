"""A supervisor process. It runs one job at a time and leaves nothing of it behind.

It reads its settings from standard input, takes jobs from its pool's queue, and prints a line of JSON as each starts
and ends. Under bubblewrap it is process 1 of the sandbox, so one sandbox serves many evals. It knows nothing of
verdicts, and imports little: a run starts several.
"""

import json
import os
import select
import signal
import sys
import time
from typing import Any

from mcp_setpoint.runner.bounded_log import REFUSALS, BoundedLog, Masks, open_log
from mcp_setpoint.runner.tap import write_tap
from mcp_setpoint.sandbox import kernel
from mcp_setpoint.sandbox.descendants import descendants, group_lives, signal_all
from mcp_setpoint.sandbox.spawning import ConfinedThread, spawn

_MOST_REFUSALS = 20  # for one job
GRACE = 3.0  # between TERM and KILL, for EXIT traps
SETTLE = 0.1  # for the likes of `> >(tee log)` to finish before they count as leaked
QUICK_EXIT = 0.02


class Child:
    """A command and all that it starts. It has ended when it exits, whoever still holds its output open."""

    def __init__(self, pid: int, output: int, log: BoundedLog, child_ended: int) -> None:
        self.pid = pid
        self.output = output
        self.log = log
        self.child_ended = child_ended  # a pipe that each SIGCHLD writes to
        self.status: int | None = None
        self.last_status = 0  # of the last process to end, which may be a daemon that the command left
        self.sources = [output, child_ended]

    def any_left(self) -> bool:
        """Collect the processes that have ended, and note the command's own status if it is among them."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                self.last_status = os.waitstatus_to_exitcode(status)
                if pid == self.pid:
                    self.status = self.last_status
        except ChildProcessError:
            return sys.platform != "linux" and group_lives(self.pid)

    def wait_for_event(self, deadline: float, stop: int | None = None) -> bool:
        """Wait for one event and log any output. False once the deadline has passed or a stop has come."""
        left = deadline - time.monotonic()
        sources = [*self.sources, stop] if stop else self.sources
        timeout = min(max(left, 0), 0.25)
        ready, _, _ = select.select(sources, [], [], timeout)
        if self.output in ready:
            if data := os.read(self.output, 1 << 16):
                self.log.write(data)
            else:
                self.sources.remove(self.output)
        if self.child_ended in ready:
            os.read(self.child_ended, 1 << 12)
            self.any_left()
        return left > 0 and stop not in ready

    def wait_for_quick_exit(self) -> None:
        """A quick command ends before its output needs reading. Waking for each line would cost more than it does."""
        if select.select([self.child_ended], [], [], QUICK_EXIT)[0]:
            os.read(self.child_ended, 1 << 12)
            self.any_left()

    def runs_on_after(self, seconds: float) -> bool:
        """Whether anything is still running after so long."""
        deadline = time.monotonic() + seconds
        while self.any_left():
            if not self.wait_for_event(deadline):
                return True
        return False

    def lives_on(self) -> bool:
        """Whether it has exited 0 and left something running. Without /proc, only its open output may show that."""
        return self.status == 0 and (self.any_left() or self.output in self.sources)

    def end_all(self, first: signal.Signals) -> None:
        signal_all(first, self.pid)
        seconds = GRACE
        for _ in range(100):  # what forks while it is being killed takes several rounds
            if not self.runs_on_after(seconds):
                return
            signal_all(signal.SIGKILL, self.pid)
            seconds = 0.05

    def drain(self) -> None:
        os.set_blocking(self.output, False)
        try:
            for _ in range(64):  # where a survivor cannot be found, it might print for ever
                data = os.read(self.output, 1 << 16)
                if not data:
                    break
                self.log.write(data)
        except BlockingIOError:
            pass
        os.close(self.output)


class Supervisor:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.env = {os.fsencode(name): os.fsencode(value) for name, value in settings["env"].items()}
        self.queue = settings["queue"]
        self.width = settings["width"]  # of each job's record in the queue
        self.logs = settings["logs"]
        self.stop = settings["stop"]
        self.masks = Masks(settings["secrets"])
        self.turns = settings["turns"]
        self.tap = settings["tap"]
        for descriptor in filter(None, (self.queue, self.logs, self.stop, self.turns, self.tap, settings["ruleset"])):
            os.set_inheritable(descriptor, False)
        self.nothing = os.open(os.devnull, os.O_RDONLY)
        self.log = ""
        self.refused: set[str] = set()
        self.thread = ConfinedThread(
            settings["ruleset"], settings["sockets"], settings["capabilities"], self.note_refusal
        )
        self.child_ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def note_refusal(self, destination: str) -> None:
        if destination not in self.refused and len(self.refused) < _MOST_REFUSALS:
            self.refused.add(destination)
            with open(open_log(REFUSALS, self.logs), "a") as file:
                file.write(json.dumps([self.log, destination]) + "\n")

    def open_current_log(self) -> int:
        return self.thread.outside(lambda: open_log(self.log, self.logs))

    def work(self) -> None:
        last_exit = ""  # printed with the next job's start, to save a write
        while self.may_go_on():
            record = os.read(self.queue, self.width)
            if not record:
                break
            index, argv, env, log, timeout, linger = json.loads(record.decode())
            os.write(1, f"{last_exit}[{index},null]\n".encode())
            job_exit = self.run(argv, env, log, timeout, linger)
            last_exit = f"[{index},{json.dumps(job_exit)}]\n"
            if self.turns:
                os.write(1, last_exit.encode())
                last_exit = ""
        os.write(1, last_exit.encode())

    def may_go_on(self) -> bool:
        """In a paced pool, this waits for the worker's word."""
        if not self.turns:
            return not select.select([self.stop], [], [], 0)[0]
        ready, _, _ = select.select([self.stop, self.turns], [], [])
        return self.stop not in ready and bool(os.read(self.turns, 1))

    def first_signal(self) -> signal.Signals:
        """A stop may name the signal with which to end the job."""
        named = select.select([self.stop], [], [], 0)[0] and os.read(self.stop, 1)
        return signal.Signals(named[0]) if named else signal.SIGTERM

    def run(self, argv: list[str], env: dict[str, str], log: str, timeout: float, linger: bool) -> dict[str, object]:
        """With `linger`, a command that exits 0 keeps its children until the stop, as a daemon's starter needs."""
        self.log = log
        self.refused = set()
        record = BoundedLog(self.open_current_log, self.masks, self.tap and (lambda data: write_tap(self.tap, data)))
        started = time.monotonic()
        output, their_output = os.pipe()  # not the file: `echo >/dev/stderr` would truncate that
        try:
            whole_env = self.env | {name.encode(): os.fsencode(value) for name, value in env.items()}
            pid = spawn(argv, whole_env, self.nothing, their_output)
        except OSError as error:
            os.close(output)
            return {"fault": f"{argv[0]} could not be started: {error.strerror}."}
        finally:
            os.close(their_output)
        child = Child(pid, output, record, self.child_ended)
        child.wait_for_quick_exit()
        if child.status is None or linger:
            record.open()  # so that it can be followed
        while child.status is None or (linger and child.lives_on()):
            if not child.wait_for_event(started + timeout, self.stop):
                break
        seconds = time.monotonic() - started
        cut_short = child.status is None
        last_status = child.last_status
        leaked = 0
        if not cut_short and child.runs_on_after(SETTLE):
            leaked = max(len(descendants()), 1)
        if cut_short or leaked:
            child.end_all(self.first_signal())
        child.drain()
        return {
            "status": -signal.SIGKILL if child.status is None else child.status,
            "last_status": last_status,
            "began": started,
            "seconds": seconds,
            "timed_out": cut_short and seconds >= timeout,
            "stopped": cut_short and seconds < timeout,
            "leaked": leaked,
            "last_line": record.close(),
            "unwritten": record.unwritten.decode("latin-1"),
        }


def main() -> None:
    kernel.adopt_orphans()
    kernel.refuse_inspection()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 is deaf to its sandbox, but for signals that it handles
    if settings := sys.stdin.buffer.readline():
        supervisor = Supervisor(json.loads(settings))
        supervisor.thread.run(supervisor.work)
    os._exit(0)
