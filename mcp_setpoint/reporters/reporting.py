"""Results for each test, from a command line that is left as it is.

`attach` gives the environment under which each runner reports into the run's folder, whatever wrapper starts it.
`read_results` reads those reports afterwards. Nothing here starts a process.
"""

from collections.abc import Collection, Iterable

from mcp_setpoint.reporters import bun, events, go, injecting, javascript, junit, python, untrusted
from mcp_setpoint.reporters.findings import Findings
from mcp_setpoint.reporters.run import Reporting
from mcp_setpoint.rules.verify.results import Results

__all__ = ["Reporting", "attach", "count_so_far", "plant", "read_results"]


def attach(reporting: Reporting, env: dict[str, str]) -> dict[str, str]:
    """The variables to add or replace. When measuring, a runner that reaches its end exits with 0, whatever failed."""
    injecting.write_settings(reporting)
    (reporting.folder / events.FOLDER).mkdir(exist_ok=True)
    attached = dict(env)
    for runner in (python, javascript, bun, go):
        runner.attach(reporting, attached)
    return {name: value for name, value in attached.items() if env.get(name) != value}


def plant(reporting: Reporting, test_files: Iterable[str]) -> None:
    """Add the test that must fail. This writes into the root, which must be a copy."""
    if reporting.planted:
        files = sorted(test_files)
        javascript.plant(reporting, files, reporting.planted)
        go.plant(reporting, files, reporting.planted)


def read_results(reporting: Reporting, files: Collection[str], command: str, started: float) -> Results:
    findings = Findings(reporting, files)
    if any(untrusted.has_too_many_reports(reporting.folder / name) for name in (events.FOLDER, "bun", "go")):
        findings.cut_short(f"The command started test runners more than {untrusted.MOST_FILES:,} times.")
    events.read(findings)
    bun.read(findings)
    go.read(findings)
    if findings.runners:
        junit.read_below(findings, python.FALLBACK)
    else:
        junit.read_left_behind(findings, command, started)
    return findings.results()


def count_so_far(reporting: Reporting) -> int:
    """How many tests have ended, under the runners that tell as they go."""
    return events.count_ended(reporting) + go.count_ended(reporting)
