"""Making the runs that will be needed next on a spare processor, while the first is still going.

Two runs of one suite must not meet at a port or a database. So these are made with loopback closed, and if they try to
use it they are thrown away, to be made in their turn.
"""

import contextlib
import os
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from mcp_setpoint.rules.verify.change import Change, Mixture
from mcp_setpoint.rules.verify.results import Outcome, Results, Selection
from mcp_setpoint.verify.measuring import NeedsLoopbackError, Sandbox, StoppedError

_FOR_WANT_OF_TIME = r"(?i)time[d ]*out|deadline|too slow"  # these runs give way to the first


class Wanted(NamedTuple):
    stage: str
    mixture: Mixture
    only: Selection | None = None

    def covers(self, other: "Wanted") -> bool:
        """A run of whole files will do for some of their tests."""
        if self.only and other.only and other.only.families:
            return (self.stage, self.mixture) == (other.stage, other.mixture) and set(other.only.files) <= set(
                self.only.files
            )
        return self == other


class Ahead:
    def __init__(self, first: Sandbox, change: Change) -> None:
        self._first, self._change = first, change
        self._stack = contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1)
        self._second: Sandbox | None = None
        self._planned: list[tuple[Wanted, Future[Results | None]]] = []
        self._made: list[tuple[Wanted, Results]] = []
        self._given_up = threading.Event()
        self._progress = ("", 0)

    def plan(self, wanted: Wanted, if_a_test_fails_in: Wanted | None = None) -> None:
        if self._first.can_be_kept_apart and (os.cpu_count() or 1) > 1:
            self._planned.append((wanted, self._thread.submit(self._make, wanted, if_a_test_fails_in)))

    def take(self, wanted: Wanted) -> Results | None:
        """None if the caller is to make this run: it was not planned, has not begun, or could not be made here."""
        future = next((future for planned, future in self._planned if planned.covers(wanted)), None)
        self._planned = [each for each in self._planned if each[1] is not future]
        if future is None or future.cancel():
            return None
        while not wait([future], timeout=0.1).done:
            self._first.watch(*self._progress)
        return future.result()

    def _make(self, wanted: Wanted, condition: Wanted | None) -> Results | None:
        if self._given_up.is_set() or (condition and not self._had_failures(condition)):
            return None
        self._second = self._second or Sandbox(self._first.shared, self._watch, self._stack, apart=True)
        try:
            results = self._second.run(wanted.stage, wanted.mixture, self._change, wanted.only)
        except NeedsLoopbackError:
            self._given_up.set()
            return None
        self._made.append((wanted, results))
        causes = [line for case in results.cases.values() if case.outcome.is_red for line in case.cause]
        return None if re.search(_FOR_WANT_OF_TIME, "\n".join(causes)) else results

    def _had_failures(self, wanted: Wanted) -> bool:
        return any(made == wanted and results.counts[Outcome.FAILED] for made, results in self._made)

    def _watch(self, stage: str, ended: int) -> None:
        if self._given_up.is_set():
            raise StoppedError
        self._progress = (stage, ended)

    def close(self) -> None:
        self._given_up.set()
        self._thread.shutdown(cancel_futures=True)
        self._stack.close()
