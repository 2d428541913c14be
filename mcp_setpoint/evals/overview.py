"""The code loop as the owner sees it: across workspaces, and across runs."""

from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.evals import locking
from mcp_setpoint.evals.results import latest_run
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.journal.runs import Column
from mcp_setpoint.rules.evals import history
from mcp_setpoint.rules.evals.history import PastRun
from mcp_setpoint.rules.evals.lock import Change
from mcp_setpoint.rules.evals.suite import natural, shortest_names
from mcp_setpoint.site import Site


class ChangedEvals(NamedTuple):
    workspace: Path
    changes: list[Change]
    digest: str
    fault: str | None = None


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
    if workspace not in known:
        raise unknown("workspace", str(workspace), map(str, known))
    return workspace


def workspace_of_run(home: Home, number: int) -> Path:
    with Journal(home) as journal:
        if number < 2**62 and (workspace := runs.workspace_of(journal, number)):
            return workspace
    raise SetpointError("There is no such run.", "Old runs are pruned; the grid has the rest.")


def changed_evals(home: Home) -> list[ChangedEvals]:
    with Journal(home) as journal:
        locked = [workspace for workspace in locks.workspaces(journal) if workspace.is_dir()]
    return [found for workspace in locked if (found := _changed_in(home, workspace)).changes or found.fault]


def _changed_in(home: Home, workspace: Path) -> ChangedEvals:
    try:
        with Site(home, workspace) as site:
            amendments = locking.amendments(site)
    except SetpointError as error:
        return ChangedEvals(workspace, [], "", str(error))
    return ChangedEvals(
        workspace, [change for each in amendments for change in each.changes], locking.digest(amendments)
    )


def grid(site: Site, before: int | None, size: int) -> Grid:
    latest_run(site)  # which notices a run that has lost its worker
    found = runs.columns(site.journal, site.workspace, before, size + 1)
    columns = found[:size][::-1]
    said = [{path: v == "PASS" for path, v in each.verdicts.items() if v not in ("SKIP", "XFAIL")} for each in columns]
    flaky = {
        flake.path
        for flake in history.flakes([PastRun(c.code, passed) for c, passed in zip(columns, said, strict=True)])
    }
    names = shortest_names(sorted({path for column in columns for path in column.verdicts}))
    ranked = []
    for path, name in names.items():
        outcomes = [passed[path] for passed in said if path in passed]
        failing = bool(outcomes) and not outcomes[-1]
        regressed = failing and any(outcomes) and path not in flaky
        row = Row(path, name, [column.verdicts.get(path) for column in columns], path in flaky, regressed)
        ranked.append(((not regressed, not row.flaky, not failing, natural(path)), row))
    return Grid(columns, [row for _, row in sorted(ranked)], len(found) > size)
