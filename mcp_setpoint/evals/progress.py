"""How far a failed eval got: the checks that its trace shows it to have passed, and those that only its log shows."""

from collections.abc import Sequence

from mcp_setpoint.rules.evals.diffs import part_from_diffs
from mcp_setpoint.rules.evals.logged_checks import count_logged
from mcp_setpoint.rules.evals.partway import partway
from mcp_setpoint.rules.evals.run import Result, Started
from mcp_setpoint.runner import log_files


def with_checks(result: Result, script: str, started: Sequence[Started]) -> Result:
    """`started` is empty for an eval that was not traced."""
    passed = announced = 0
    if started:
        from mcp_setpoint.rules.evals.traced_checks import count_traced

        passed, announced = count_traced(script, started)
    if result.tests:  # they are what its log tells of
        return result._replace(checks=passed)
    lines = [line for _, line in log_files.numbered_lines(result.log)]
    beside_diffs, differing = part_from_diffs(lines)
    logged = count_logged(beside_diffs)
    only_logged = max(logged.marked - announced, 0)
    checks = max(passed + only_logged, logged.marked, logged.total)
    return result._replace(checks=checks, partway=partway(lines, differing, result.path, script))
