"""The report: one screen, whatever the size of the suite."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcp_setpoint.rules.evals.history import Trend
from mcp_setpoint.rules.evals.run import Verdict
from mcp_setpoint.rules.evals.run_part import State
from mcp_setpoint.text import count, one_line, some_of

SCREEN = 40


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
