"""Making the runs that will be needed next on a spare processor, while the first is still going.

Two runs of one suite must not meet at a port or a database. So the second sandbox has loopback closed, and if its runs
try to use it they are thrown away, to be made in their turn.
"""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

from mcp_setpoint.rules.verify.change import Change, Mixture
from mcp_setpoint.rules.verify.results import Outcome, Results, Selection
from mcp_setpoint.verify.measuring import NeedsLoopbackError, Sandbox, StoppedError

_FOR_WANT_OF_TIME = r"(?i)time[d ]*out|deadline|too slow"  # the second sandbox gives way to the first
_MOST_FILES = 10_000  # with more, making a second copy takes longer than most runs


class Wanted(NamedTuple):
    stage: str
    mixture: Mixture
    only: Selection | None = None
    repeats: str | None = None  # a stage. This run is needed only if a test fails in that one

    def covers(self, other: "Wanted") -> bool:
        """A run of whole files will do for some of their tests."""
        if (self.stage, self.mixture) != (other.stage, other.mixture):
            return False
        if self.only and other.only and other.only.families:
            return set(other.only.files) <= set(self.only.files)
        return self.only == other.only


@dataclass
class _Planned:
    wanted: Wanted
    future: Future[Results | None]
    made_first: Results | None = None  # in the first sandbox, while it had nothing else to do


class Ahead:
    def __init__(self, first: Sandbox, change: Change) -> None:
        self._first, self._change = first, change
        self._stack = contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1)
        self._second: Sandbox | None = None
        self._planning: Future[None] | None = None
        self._planned: list[_Planned] = []
        self._with_failures: set[str] = set()  # stages
        self._given_up = threading.Event()
        self._progress = ("", 0)

    def plan(self, foretell: Callable[[], Iterable[Wanted]]) -> None:
        """That too is done aside, so that the first run starts at once."""

        def submit_all() -> None:
            self._planned = [_Planned(each, self._thread.submit(self._make_second, each)) for each in foretell()]

        is_worth_a_copy = len(self._change.new.marks) <= _MOST_FILES and (os.cpu_count() or 1) > 1
        if is_worth_a_copy and self._first.can_be_kept_apart:
            self._planning = self._thread.submit(submit_all)

    def take(self, wanted: Wanted) -> Results | None:
        """None if the caller is to make this run: it was not planned, has not begun, or could not be made aside."""
        if self._planning is None or wanted.stage not in self._stages_once_planned():
            return None
        planned = next(each for each in self._planned if each.wanted.stage == wanted.stage)
        self._planned.remove(planned)
        if planned.future.cancel() or not planned.wanted.covers(wanted):
            return planned.made_first if planned.wanted.covers(wanted) else None
        while not wait([planned.future], timeout=0.02).done:
            self._first.watch(*self._progress)
            self._make_one_first()
        return planned.future.result()

    def _stages_once_planned(self) -> list[str]:
        assert self._planning
        self._planning.result()
        return [each.wanted.stage for each in self._planned]

    def _make_one_first(self) -> None:
        for each in self._planned:
            if each.made_first is None and self._is_needed(each.wanted) and each.future.cancel():
                each.made_first = self._make(self._first, each.wanted)
                return

    def _make_second(self, wanted: Wanted) -> Results | None:
        if self._given_up.is_set() or not self._is_needed(wanted):
            return None
        self._second = self._second or Sandbox(self._first.shared, self._watch, self._stack, apart=True)
        try:
            results = self._make(self._second, wanted)
        except NeedsLoopbackError:
            self._given_up.set()
            return None
        causes = [line for case in results.cases.values() if case.outcome.is_red for line in case.cause]
        return None if re.search(_FOR_WANT_OF_TIME, "\n".join(causes)) else results

    def _make(self, sandbox: Sandbox, wanted: Wanted) -> Results:
        results = sandbox.run(wanted.stage, wanted.mixture, self._change, wanted.only)
        if results.counts[Outcome.FAILED]:
            self._with_failures.add(wanted.stage)
        return results

    def _is_needed(self, wanted: Wanted) -> bool:
        return wanted.repeats is None or wanted.repeats in self._with_failures

    def _watch(self, stage: str, ended: int) -> None:
        if self._given_up.is_set():
            raise StoppedError
        self._progress = (stage, ended)

    def close(self) -> None:
        self._given_up.set()
        self._thread.shutdown(cancel_futures=True)
        self._stack.close()
