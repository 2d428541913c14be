"""A bounded window on a log."""

from dataclasses import dataclass

from mcp_setpoint.evals.logs import Excerpt, Log
from mcp_setpoint.text import count
from mcp_setpoint.view import fit


@dataclass(frozen=True)
class LogLine:
    line: int
    text: str


@dataclass(frozen=True)
class LogView:
    eval: str
    run_id: str
    total_lines: int
    matches: int | None
    lines: list[LogLine]

    def text(self) -> str:
        found = "" if self.matches is None else f", {self.matches} matching"
        more = " Give `line` to see others." if len(self.lines) < (self.matches or self.total_lines) else ""
        heading = f"{self.eval} in run {self.run_id}: {count(self.total_lines, 'line')}{found}.{more}"
        return "\n".join([heading, *(f"{line.line:>5}  {line.text}" for line in self.lines)])


def log_view(log: Log, excerpt: Excerpt) -> LogView:
    lines = [LogLine(number, text if len(text) <= 400 else text[:399] + "…") for number, text in excerpt.lines]

    def around_focus(size: int) -> LogView:
        start = max(0, min(excerpt.focus - size // 4, len(lines) - size))
        return LogView(log.name, log.run.id, excerpt.total, excerpt.matches, lines[start : start + size])

    return fit(around_focus, len(lines))
