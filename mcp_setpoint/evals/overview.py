"""The code loop as the owner sees it: across workspaces, and across runs."""

from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.evals.results import latest_run
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.journal.runs import Column
from mcp_setpoint.rules.evals import history
from mcp_setpoint.rules.evals.history import PastRun
from mcp_setpoint.rules.evals.suite import natural, shortest_names
from mcp_setpoint.site import Site
from mcp_setpoint.text import as_named


class Row(NamedTuple):
    path: str
    name: str
    verdicts: list[str | None]
    flaky: bool
    regressed: bool  # it has passed, and has failed ever since an edit


class Grid(NamedTuple):
    columns: list[Column]  # oldest first
    rows: list[Row]  # the troubled first
    has_older: bool


def workspaces_with_runs(home: Home) -> list[Path]:
    with Journal(home) as journal:
        return runs.workspaces(journal)


def known_workspace(home: Home, workspace: Path) -> Path:
    """A request can pick among the journal's workspaces, and name no other folder."""
    with Journal(home) as journal:
        known = {*runs.workspaces(journal), *locks.workspaces(journal)}
    for meant in (workspace, Path(as_named(str(workspace)))):
        if meant in known:
            return meant
    raise unknown("workspace", str(workspace), map(str, known))


def workspace_of_run(home: Home, number: int) -> Path:
    with Journal(home) as journal:
        workspace = runs.workspace_of(journal, number) if number < 2**62 else None
    if workspace is None:
        raise SetpointError("There is no such run.", "Old runs are pruned; the grid has the rest.")
    return workspace


def grid(site: Site, before: int | None, size: int) -> Grid:
    latest_run(site)  # which notices a run that has lost its worker
    found = runs.columns(site.journal, site.workspace, before, size + 1)
    columns = list(reversed(found[:size]))
    past_runs = [_as_past_run(column) for column in columns]
    flaky = {flake.path for flake in history.flakes(past_runs)}
    paths = {path for column in columns for path in column.verdicts}
    ranked = []
    for path, name in shortest_names(sorted(paths)).items():
        outcomes = [run.passed[path] for run in past_runs if path in run.passed]
        failing = bool(outcomes) and not outcomes[-1]
        regressed = failing and any(outcomes) and path not in flaky
        verdicts = [column.verdicts.get(path) for column in columns]
        row = Row(path, name, verdicts, path in flaky, regressed)
        rank = (not regressed, not row.flaky, not failing, natural(path))
        ranked.append((rank, row))
    rows = [row for _, row in sorted(ranked)]
    return Grid(columns, rows, has_older=len(found) > size)


def _as_past_run(column: Column) -> PastRun:
    passed = {path: verdict == "PASS" for path, verdict in column.verdicts.items() if verdict not in ("SKIP", "XFAIL")}
    return PastRun(column.code, passed)
