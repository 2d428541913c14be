"""Making a report from the account of a run: whole for `--json`, or cut to fit a tool's reply."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from mcp_setpoint.evals.advice import next_step, why_not_done
from mcp_setpoint.evals.report import EvalView, FlakeView, Report, Totals
from mcp_setpoint.evals.results import Account
from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.rules.evals.run_part import State
from mcp_setpoint.text import one_line, some_of
from mcp_setpoint.view import fit

_NAMES_LISTED = 10
_MOST_LISTED = 60
_IN_TOTALS = tuple(map(Verdict, ("PASS", "FAIL", "TIMEOUT", "SKIP", "ERROR", "XFAIL", "UPASS", "UNKNOWN")))
T = TypeVar("T")


def full_report(account: Account) -> Report:
    return _build(account, _eval_views(account.results), None)


def short_report(account: Account) -> Report:
    """Only the evals that need attention, one of each cause first, and as many of them as fit."""
    seen: Counter[int | None] = Counter()

    def urgency(view: EvalView) -> tuple[bool, bool, int]:
        seen[view.group] += 1
        return seen[view.group] > 1, not view.verdict.is_red, -view.group_size

    wanting = sorted((view for view in _eval_views(account.results) if view.verdict is not Verdict.PASS), key=urgency)
    return fit(lambda most: _build(account, wanting, most), _MOST_LISTED)


def _eval_views(results: Sequence[Result]) -> list[EvalView]:
    keys = [None if result.verdict is Verdict.PASS else _likeness(result) for result in results]
    sizes = Counter(filter(None, keys))
    numbers = {key: number for number, key in enumerate(sizes, 1)}
    return [
        EvalView(
            r.name,
            r.verdict,
            r.seconds,
            list(r.cause),
            r.log,
            r.line,
            *((numbers[key], sizes[key]) if key else (None, 1)),
        )
        for r, key in zip(results, keys, strict=True)
    ]


_INCIDENTAL = re.compile(r"\d+:\d\d:[\d.]+|\b[0-9a-f-]{8,}\b|(?<=\.sh):\d+|(?<=line )\d+|\d+(?:\.\d+)? ?m?s\b")


def _likeness(result: Result) -> str:
    """A cause without what differs by accident: the eval's own name, times, ids and line numbers."""
    words = re.split(r"([\s/:'\"`]+)", _INCIDENTAL.sub("", "\n".join(result.cause)))
    return "".join([result.verdict, *(word for word in words if word != result.name)])


def _build(account: Account, evals: list[EvalView], most: int | None) -> Report:
    run, omitted = account.run, {}
    names = run.terms.evals if run else {result.path: result.name for result in account.results}
    counts = account.counts
    passed = {result.path for result in account.results if result.verdict is Verdict.PASS}
    few = None if most is None else min(most, _NAMES_LISTED)

    def shorten(field: str, items: Sequence[T], limit: int | None = few) -> list[T]:
        if limit is not None and len(items) > limit:
            omitted[field] = len(items) - limit
        return list(items[:limit])

    def named(field: str, paths: Sequence[str]) -> list[str]:
        return shorten(field, [names.get(path, path) for path in paths])

    return Report(
        run_id=run.id if run else None,
        suite=run.suite if run else None,
        state=run.state if run else State.FINISHED,
        green=account.green,
        done=not account.obstacles if account.adopted else None,
        not_done_because=[
            one_line(why, 300 if most is None else 60 + 24 * (few or 0)) for why in why_not_done(account)
        ],
        stale=bool(account.stale),
        stale_files=shorten("stale_files", account.stale),
        changed_evals=shorten("changed_evals", [change.path for change in account.changes]),
        agent_written=named("agent_written", account.agents_evals),
        totals=Totals(len(names), *(counts[verdict] for verdict in _IN_TOTALS)),
        vector=shorten("vector", [int(path in passed) for path in names], None if most is None else 500),
        fixed=named("fixed", account.fixed),
        regressed=named("regressed", account.regressed),
        flaky=shorten("flaky", [FlakeView(names[path], *record) for path, *record in account.flakes]),
        leaked=named("leaked", [result.path for result in account.results if result.leaked]),
        trend=account.trend,
        running=shorten("running", run.in_flight if run else []),
        sandbox=run.sandbox if run else None,
        seconds=None if account.seconds is None else round(account.seconds, 2),
        notes=_notes(account),
        next=next_step(account),
        evals=shorten("evals", evals, most),
        omitted=omitted,
    )


def _notes(account: Account) -> list[str]:
    notes = [one_line(hint, 700) for hint in dict.fromkeys(result.hint for result in account.results) if hint][:3]
    if account.misnamed:
        notes.append(
            one_line(f"Not run, since an eval's script is named test.sh: {some_of(account.misnamed, most=3)}.")
        )
    if not account.recorded:
        notes.append("The home is missing or cannot be written, so this run is unrecorded and says nothing about done.")
    if account.run and account.run.fault:
        notes.append(one_line(account.run.fault, 1200))
    return notes
