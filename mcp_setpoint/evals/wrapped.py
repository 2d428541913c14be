"""The evals of one run that wrap a test command. A run that has none imports nothing for their sake."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.evals import locking
from mcp_setpoint.evals.starting import WorkerInput
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.rules.evals.script import wraps_tests
from mcp_setpoint.rules.evals.suite import Eval
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.runner.supervisors import RunContext
from mcp_setpoint.site import Site

if TYPE_CHECKING:
    from mcp_setpoint.evals.observing import Observer


class WrappedTests:
    def __init__(self, work: WorkerInput, scratch: Path, *, compares: bool = True) -> None:
        self._work, self.scratch, self._compares = work, scratch, compares
        self._observers: dict[str, Observer] = {}  # by eval

    def observe(self, each: Eval, script: str, context: RunContext) -> dict[str, str]:
        """The variables under which its runners report, if it wraps any."""
        if not wraps_tests(script, each.metadata):
            return {}
        from mcp_setpoint.evals.observing import Observer

        self._observers[each.path] = Observer(script, context, self.scratch, self._work.watched)
        return self._observers[each.path].env

    def judged(self, result: Result) -> Result:
        """By what its tests did in this run."""
        if result.path not in self._observers:
            return result
        judged = self._observers[result.path].judged(result)
        if judged is None:
            del self._observers[result.path]
        return judged or result

    def awaits_comparison(self, result: Result) -> bool:
        has_passed = result.path in self._observers and result.verdict is Verdict.PASS
        return self._compares and has_passed and bool(self._bases_of(result.path))

    def compared(self, result: Result, each: Eval, context: RunContext) -> Result | None:
        """None if the run is stopped first."""
        from mcp_setpoint.evals.comparing import compared

        if context.stop.is_set:
            return None
        return compared(result, each, self._bases_of(each.path), context, self._work)

    def _bases_of(self, path: str) -> list[str | None]:
        """Of every lock that holds the eval: adopting its suite's parent hides nothing. A lock may have none."""
        bases = [lock.base_of(path) for lock in self._locks if is_under(path, lock.suite)]
        if commit := self._work.run.terms.against_commit:
            bases.append(commit)
        return list(dict.fromkeys(bases))

    @functools.cached_property
    def _locks(self) -> list[Lock]:
        work = self._work
        with Site(work.home, work.workspace, store=work.store) as site:  # the worker's own is another thread's
            return locking.judging_tests(Survey(site), work.run.terms)
