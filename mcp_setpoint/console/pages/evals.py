"""A workspace's runs as a grid, one run as it goes, and a log opened at its cause."""

from functools import partial
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.evals import logs, overview
from mcp_setpoint.evals.report import Report, full_report
from mcp_setpoint.evals.results import assess_run, find_run
from mcp_setpoint.journal.runs import Column
from mcp_setpoint.rules.evals.run import Verdict
from mcp_setpoint.site import Site, at_site
from mcp_setpoint.text import as_unicode
from mcp_setpoint.wording import Reader

RUNS, ROWS = 20, 40
_SIGNS = {"PASS": "✓", "FAIL": "✕", "TIMEOUT": "T", "ERROR": "E", "SKIP": "–", "XFAIL": "x", "UPASS": "U"}


async def grid(visit: Visit) -> Page:
    workspaces = overview.workspaces_with_runs(visit.home)
    if not workspaces:
        return {"workspaces": []}
    workspace = overview.known_workspace(visit.home, Path(visit.text("workspace") or workspaces[0]))
    before = visit.number("before")
    skip = visit.number("skip") or 0
    table = await at_site(visit.home, workspace, lambda site: overview.grid(site, before, RUNS))
    return {
        "workspaces": workspaces,
        "workspace": workspace,
        "grid": table,
        "cells": partial(_cells, visit.session.base, table.columns),
        "before": before,
        "skip": skip,
        "size": ROWS,
    }


def _cells(base: str, columns: list[Column], row: overview.Row) -> Markup:
    """Newest first. A template would take five times as long. All here is ours but the path, which is quoted."""
    log = f"log?eval={quote(as_unicode(row.path))}#cause"
    cells = (
        f'<td><a class="{verdict}" href="{base}/evals/r{run.number}/{log}" title="{verdict}">{_SIGNS[verdict]}</a></td>'
        if verdict in _SIGNS
        else "<td></td>"
        for run, verdict in zip(columns[::-1], row.verdicts[::-1], strict=True)
    )
    return Markup("".join(cells))


async def run(visit: Visit, number: int) -> Page:
    def read(site: Site) -> Report:
        found = find_run(site, str(number))
        return full_report(assess_run(site, found), Reader.PERSON)

    workspace = overview.workspace_of_run(visit.home, number)
    skip = visit.number("skip") or 0
    report = await at_site(visit.home, workspace, read)
    evals = sorted(report.evals, key=lambda each: (not each.verdict.is_red, each.verdict is Verdict.PASS))
    return {"workspace": workspace, "report": report, "evals": evals, "skip": skip, "size": ROWS}


async def log(visit: Visit, number: int) -> Page:
    def read(site: Site) -> Page:
        found = logs.find_log(site, visit.text("eval"), str(number), may_be_hidden=True)
        return {"log": found, "excerpt": logs.excerpt(found, visit.number("line"), visit.text("search") or None)}

    page = await at_site(visit.home, overview.workspace_of_run(visit.home, number), read)
    return page | {"eval": visit.text("eval"), "search": visit.text("search"), "window": logs.WINDOW}
