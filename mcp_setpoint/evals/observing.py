"""Getting results for each test from an eval that wraps a test command, while it runs as any other does."""

import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

from mcp_setpoint.reporters.python import shim_starters
from mcp_setpoint.reporters.reporting import Reporting, attach, read_results
from mcp_setpoint.rules.evals import per_test
from mcp_setpoint.rules.evals.run import Result
from mcp_setpoint.rules.evals.wrapping import allows_failure
from mcp_setpoint.rules.verify.results import Outcome, Results
from mcp_setpoint.runner.bounded_log import Masks
from mcp_setpoint.runner.preparation import scratch_folder
from mcp_setpoint.runner.supervisors import RunContext

_READ_WITHIN = 2.0  # seconds of an eval's end. An older JUnit report is another eval's


class Observer:
    """For one run of one eval, which is to be given `env`."""

    def __init__(self, script: str, context: RunContext, scratch: Path, files: Collection[str]) -> None:
        self._script, self._files = script, files
        self._mask = Masks(list(context.secrets)).in_text
        name = f".tests-{os.urandom(6).hex()}"
        self._reporting = Reporting(
            folder=scratch / name,
            folder_as_seen=f"{context.env['TMPDIR']}/{name}",
            root=context.workspace,
            root_as_seen=str(context.root_as_seen),
        )
        self.env = self._attach(context.env)
        self._made_at = time.time()

    def _attach(self, env: dict[str, str]) -> dict[str, str]:
        """The folder is filled elsewhere, since a service could put links in the way of what is written to its tmp."""
        with scratch_folder() as aside:
            reporting = self._reporting._replace(folder=aside / "report")
            reporting.folder.mkdir()
            attached = env | attach(reporting, env)
            if "PYTHONPATH=" in self._script:
                shim_starters(reporting, attached)
            reporting.folder.rename(self._reporting.folder)
        return {name: value for name, value in attached.items() if env.get(name) != value}

    def judged(self, result: Result) -> Result | None:
        """None if the script meant its runner to fail. Its exit status is then all that counts."""
        started = max(self._made_at, time.time() - (result.seconds or 0) - _READ_WITHIN)
        results = per_test.of_the_workspace(read_results(self._reporting, self._files, self._script, started))
        if per_test.runner_failed(results) and allows_failure(self._script):
            return None
        return per_test.with_results(result, masked(results, self._mask))


def masked(results: Results, mask: Callable[[str], str]) -> Results:
    """A reporter passes on a test's name and its message as they are."""
    cases = dict(results.cases)
    for id, case in results.cases.items():
        if case.outcome is not Outcome.PASSED:  # those that passed are only counted
            cases[id] = case._replace(id=mask(case.id), cause=tuple(map(mask, case.cause)))
    return results._replace(cases=cases, cut_short=results.cut_short and mask(results.cut_short))
