"""The code loop as the owner sees it: across workspaces, and across runs."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.evals.results import latest_run
from mcp_setpoint.home.hidden import HiddenStore
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals import history
from mcp_setpoint.rules.evals.history import PastRun
from mcp_setpoint.rules.evals.lock import changed_evals
from mcp_setpoint.rules.evals.run import Run, State, Verdict, is_green
from mcp_setpoint.rules.evals.suite import SCRIPT, natural, shortest_names
from mcp_setpoint.site import Site
from mcp_setpoint.text import as_named

_SAYS_NOTHING = (Verdict.SKIP, Verdict.XFAIL)


class Column:
    """A run as it went, whatever has become of the files since."""

    def __init__(self, run: Run, verdicts: Mapping[str, Verdict]) -> None:
        self.run = run
        self.verdicts = verdicts  # of every stage

    @cached_property
    def counts(self) -> Counter[Verdict]:
        """Of all the evals that were asked for. One without a result is unknown."""
        return Counter([self.verdicts.get(path, Verdict.UNKNOWN) for path in self.run.terms.evals])

    @cached_property
    def later(self) -> Counter[Verdict]:
        """Of those of finished suites, and the hidden ones."""
        terms = self.run.terms
        return Counter([self.verdicts.get(path, Verdict.UNKNOWN) for path in (*terms.finished, *terms.hidden)])

    @property
    def is_green(self) -> bool:
        is_sound = self.run.state is State.FINISHED and not self.run.fault
        return is_sound and not failures_in(self.later) and is_green(self.counts, strict=self.run.terms.strict)

    @property
    def left_out(self) -> int:
        return self.run.provenance.left_out if self.run.provenance else 0

    @cached_property
    def required_skips(self) -> int:
        """A run that did not record which evals were optional has none."""
        if not self.run.provenance or not self.counts[Verdict.SKIP]:
            return 0
        required = self.run.terms.evals.keys() - self.run.provenance.optional
        return sum(self.verdicts.get(path) is Verdict.SKIP for path in required)

    @property
    def is_whole(self) -> bool:
        """It took in all of its suite, no required eval skipped, and every later stage had its turn."""
        return not (self.left_out or self.required_skips or self.later[Verdict.UNKNOWN])

    @cached_property
    def swayed(self) -> set[str]:
        """The evals that were not as they had been locked, or were written to while it ran."""
        names = self.run.terms.names
        written = names.keys() & changed_evals(self.run.touched, names)
        return written.union(self.run.provenance.swayed if self.run.provenance else ())

    @cached_property
    def agents_evals(self) -> set[str]:
        return set(self.run.provenance.agents_evals if self.run.provenance else ())

    @property
    def has_changed_evals(self) -> bool:
        return bool(self.swayed or (self.run.provenance and self.run.provenance.changed_files))


class Row(NamedTuple):
    path: str
    name: str
    is_failing: bool
    is_flaky: bool
    regressed_at: str | None  # it had passed, and has failed ever since the edit before this run
    is_gone: bool  # renamed, deleted, or on another branch
    is_hidden: bool
    is_changed: bool  # when it last ran
    is_agents: bool


class Grid(NamedTuple):
    columns: list[Column]  # newest first
    rows: list[Row]  # the troubled first, and those that are gone last
    has_older: bool


def failures_in(counts: Counter[Verdict]) -> int:
    return sum(number for verdict, number in counts.items() if verdict.is_red and verdict is not Verdict.UNKNOWN)


def workspaces_with_runs(home: Home) -> list[Path]:
    """The one with the latest run first."""
    with Journal(home) as journal:
        return runs.workspaces(journal)


def workspace_names(workspaces: Collection[Path]) -> dict[Path, str]:
    """Each with as much of its path as tells it from the others, in an order that no run changes."""
    names = shortest_names([str(each) for each in workspaces])
    ordered = sorted(workspaces, key=lambda each: (natural(each.name), str(each)))
    return {each: names[str(each)] for each in ordered}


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
        workspace = runs.workspace_of(journal, number)
    if workspace is None:
        raise SetpointError("There is no such run.", "Old runs are pruned; the grid has the rest.")
    return workspace


def grid(site: Site, before: int | None, size: int) -> Grid:
    latest = latest_run(site)  # which notices a run that has lost its worker
    if latest is None:
        return Grid([], [], has_older=False)
    found = runs.recent(site.journal, site.workspace, size + 1, upto=before - 1 if before else latest.number)
    columns = [Column(run, runs.verdicts(site.journal, run.number)) for run in found[:size]]
    return Grid(columns, sorted(_rows(site, columns[::-1]), key=_rank), has_older=len(found) > size)


def _rows(site: Site, columns: list[Column]) -> list[Row]:
    """`columns` is oldest first."""
    past_runs = [_as_past_run(column) for column in columns]
    flaky = {flake.path for flake in history.flakes(past_runs)}
    last_with: dict[str, Column] = {}
    outcomes: dict[str, bool] = {}
    for column, past in zip(columns, past_runs, strict=True):
        last_with |= dict.fromkeys([*column.run.terms.evals, *column.verdicts], column)
        outcomes.update(past.passed)
    hidden = {each.path for each in HiddenStore(site.store, site.repository).evals()}
    rows = []
    for path, name in shortest_names(sorted(last_with)).items():
        is_failing = not outcomes.get(path, True)
        broke = history.broken_since(path, past_runs) if is_failing else None
        row = Row(
            path=path,
            name=name,
            is_failing=is_failing,
            is_flaky=path in flaky,
            regressed_at=None if broke is None else columns[broke].run.id,
            is_gone=path not in hidden and not os.path.exists(f"{site.workspace}/{path}/{SCRIPT}"),
            is_hidden=path in hidden,
            is_changed=path in last_with[path].swayed,
            is_agents=path in last_with[path].agents_evals,
        )
        rows.append(row)
    return rows


def _rank(row: Row) -> tuple[object, ...]:
    if row.is_gone:
        return True, natural(row.path)
    return False, not row.regressed_at, not row.is_changed, not row.is_flaky, not row.is_failing, natural(row.path)


def _as_past_run(column: Column) -> PastRun:
    """An eval that was changed may pass for that reason, so its pass is no part of its history."""
    run = column.run
    passed = {
        path: verdict is Verdict.PASS for path, verdict in column.verdicts.items() if verdict not in _SAYS_NOTHING
    }
    for path in column.swayed:
        if passed.get(path):
            del passed[path]
    return PastRun(run.id if run.touched else run.code, passed)  # code that changed in mid-run is like no other
