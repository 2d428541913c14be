"""The report of a run: whole for `--json`, or cut to one screen whatever the size of the suite."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mcp_setpoint.evals.advice import next_step, why_not_done
from mcp_setpoint.evals.results import Assessment
from mcp_setpoint.rules.evals.history import Trend
from mcp_setpoint.rules.evals.run import Result, State, Verdict
from mcp_setpoint.text import count, one_line, some_of
from mcp_setpoint.view import fit

SCREEN = 40
_NAMES_LISTED = 10
_MOST_LISTED = 60
_IN_TOTALS = tuple(map(Verdict, ("PASS", "FAIL", "TIMEOUT", "SKIP", "ERROR", "XFAIL", "UPASS", "UNKNOWN")))
T = TypeVar("T")
_INCIDENTAL = re.compile(r"\d+:\d\d:[\d.]+|\b[0-9a-f-]{8,}\b|(?<=\.sh):\d+|(?<=line )\d+|\d+(?:\.\d+)? ?m?s\b")


@dataclass(frozen=True)
class Totals:
    total: int
    passed: int
    failed: int
    timed_out: int
    skipped: int
    errors: int
    expected_failures: int
    unexpected_passes: int
    unknown: int


@dataclass(frozen=True)
class EvalView:
    name: str
    verdict: Verdict
    seconds: float | None
    cause: list[str]
    log: str
    line: int | None
    group: int | None  # evals with one cause share a number
    group_size: int


@dataclass(frozen=True)
class FlakeView:
    name: str
    passed: int
    runs: int


@dataclass(frozen=True)
class Report:
    run_id: str | None
    suite: str | None
    state: State
    green: bool
    done: bool | None
    not_done_because: list[str]
    stale: bool
    stale_files: list[str]
    changed_evals: list[str]
    agent_written: list[str]
    totals: Totals
    vector: list[int]
    fixed: list[str]
    regressed: list[str]
    flaky: list[FlakeView]
    leaked: list[str]
    trend: Trend | None
    running: list[str]
    sandbox: str | None
    seconds: float | None
    notes: list[str]
    next: str
    evals: list[EvalView]
    omitted: dict[str, int]  # for each list that was shortened, by how much

    def text(self) -> str:
        return "\n".join(_screen(self))


def _screen(report: Report) -> list[str]:
    above, below = [_headline(report), *_summary(report)], [*report.notes, f"Next: {report.next}"]
    return [*above, *_failures(report, SCREEN - len(above) - len(below)), *below]


def _headline(report: Report) -> str:
    totals = report.totals
    word = "DONE" if report.done else "GREEN" if report.green else "RED"
    others = {
        "failed": totals.failed,
        "timed out": totals.timed_out,
        "could not start": totals.errors,
        "skipped": totals.skipped,
        "failed as expected": totals.expected_failures,
        "passed unexpectedly": totals.unexpected_passes,
        "to go" if report.state is State.RUNNING else "unknown": totals.unknown,
    }
    counts = [f"{totals.passed}/{totals.total} passed", *(f"{n} {what}" for what, n in others.items() if n)]
    sandbox = "UNCONFINED" if report.sandbox == "off" else report.sandbox
    about = f" (run {report.run_id}, {report.seconds:.1f}s, {sandbox})" if report.run_id else ""
    subject = f" {one_line(report.suite, 100)}" if report.suite else ""
    return f"{word if report.state is State.FINISHED else report.state.upper()}{subject}: {', '.join(counts)}{about}"


def _summary(report: Report) -> Iterator[str]:
    if vector := "".join(map(str, report.vector[:100])):
        yield f"Vector: {vector}{'…' if report.totals.total > len(vector) else ''}"
    yield from (f"Not done: {why}" for why in report.not_done_because)
    flaky = [f"{flake.name} (passed in {flake.passed}/{flake.runs} recent runs)" for flake in report.flaky]
    said = report.done is not None  # then the reasons above have named these
    listings = [
        ("Running", "running", report.running),
        ("Changed evals", "changed_evals", None if said else report.changed_evals),
        ("Stale, changed since the run started", "stale_files", None if said else report.stale_files),
        ("Written by the agent", "agent_written", report.agent_written),
        ("Fixed", "fixed", report.fixed),
        ("Regressed", "regressed", report.regressed),
        ("Flaky", "flaky", flaky),
        ("Left processes behind, now stopped", "leaked", report.leaked),
    ]
    for label, field, names in listings:
        if names is not None and (total := len(names) + report.omitted.get(field, 0)):
            yield f"{label}: {some_of(names, total)}"
    if report.trend:
        yield f"Trend: {report.trend}"


def _failures(report: Report, room: int) -> list[str]:
    groups: dict[int, list[EvalView]] = {}
    for view in report.evals:
        if view.group is not None:
            groups.setdefault(view.group, []).append(view)
    lines: list[str] = []
    unshown = sum(map(len, groups.values())) + report.omitted.get("evals", 0)
    for first, *alike in groups.values():
        names = some_of([view.name for view in (first, *alike)], first.group_size, most=3)
        where = f", log line {first.line}" if first.line and first.group_size == 1 else ""
        took = f" ({first.seconds:.1f}s{where})" if first.seconds is not None and first.group_size == 1 else where
        block = [f"{first.verdict} {names}{took}", *(f"    {line}" for line in first.cause)]
        if len(lines) + len(block) >= room:
            break
        lines += block
        unshown -= first.group_size
    return [*lines, f"… and {count(unshown, 'more eval')} with other causes."] if unshown else lines


def full_report(assessment: Assessment) -> Report:
    return _build(assessment, _eval_views(assessment.results), None)


def short_report(assessment: Assessment) -> Report:
    """Only the evals that need attention, one of each cause first, and as many of them as fit."""
    seen: Counter[int | None] = Counter()

    def urgency(view: EvalView) -> tuple[bool, bool, int]:
        seen[view.group] += 1
        return seen[view.group] > 1, not view.verdict.is_red, -view.group_size

    wanting = sorted(
        (view for view in _eval_views(assessment.results) if view.verdict is not Verdict.PASS), key=urgency
    )
    return fit(lambda most: _build(assessment, wanting, most), _MOST_LISTED)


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


def _likeness(result: Result) -> str:
    """A cause without what differs by accident: the eval's own name, times, ids and line numbers."""
    words = re.split(r"([\s/:'\"`]+)", _INCIDENTAL.sub("", "\n".join(result.cause)))
    return "".join([result.verdict, *(word for word in words if word != result.name)])


def _build(assessment: Assessment, evals: list[EvalView], most: int | None) -> Report:
    run, omitted = assessment.run, {}
    names = run.terms.evals if run else {result.path: result.name for result in assessment.results}
    counts = assessment.counts
    passed = {result.path for result in assessment.results if result.verdict is Verdict.PASS}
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
        green=assessment.green,
        done=not assessment.obstacles if assessment.adopted else None,
        not_done_because=[
            one_line(why, 300 if most is None else 60 + 24 * (few or 0)) for why in why_not_done(assessment)
        ],
        stale=bool(assessment.stale),
        stale_files=shorten("stale_files", assessment.stale),
        changed_evals=shorten("changed_evals", [change.path for change in assessment.changes]),
        agent_written=named("agent_written", assessment.agents_evals),
        totals=Totals(len(names), *(counts[verdict] for verdict in _IN_TOTALS)),
        vector=shorten("vector", [int(path in passed) for path in names], None if most is None else 500),
        fixed=named("fixed", assessment.fixed),
        regressed=named("regressed", assessment.regressed),
        flaky=shorten("flaky", [FlakeView(names[path], *record) for path, *record in assessment.flakes]),
        leaked=named("leaked", [result.path for result in assessment.results if result.leaked]),
        trend=assessment.trend,
        running=shorten("running", run.in_flight if run else []),
        sandbox=run.sandbox if run else None,
        seconds=None if assessment.seconds is None else round(assessment.seconds, 2),
        notes=_notes(assessment),
        next=next_step(assessment),
        evals=shorten("evals", evals, most),
        omitted=omitted,
    )


def _notes(assessment: Assessment) -> list[str]:
    notes = [one_line(hint, 700) for hint in dict.fromkeys(result.hint for result in assessment.results) if hint][:3]
    if assessment.misnamed:
        notes.append(
            one_line(f"Not run, since an eval's script is named test.sh: {some_of(assessment.misnamed, most=3)}.")
        )
    if not assessment.recorded:
        notes.append("The home is missing or cannot be written, so this run is unrecorded and says nothing about done.")
    if assessment.run and assessment.run.fault:
        notes.append(one_line(assessment.run.fault, 1200))
    return notes
