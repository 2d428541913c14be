"""Reading logs: a bounded window on one eval's, or a report from a folder of anyone's."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.results import Assessment, find_run
from mcp_setpoint.home.hidden import HiddenStore
from mcp_setpoint.journal import runs
from mcp_setpoint.rules.evals.run import Run, Stage
from mcp_setpoint.rules.evals.suite import natural, resolve_eval
from mcp_setpoint.rules.secrets import names_a_secret
from mcp_setpoint.runner import log_files
from mcp_setpoint.runner.bounded_log import Masks
from mcp_setpoint.runner.environment import secrets_to_mask
from mcp_setpoint.site import Site
from mcp_setpoint.text import count
from mcp_setpoint.view import fit
from mcp_setpoint.wording import Wording
from mcp_setpoint.workspace.root import inside

WINDOW = 60
_FOR_THE_USER = Wording(
    agent="Make the code right in general, or ask the user what it found.",
    person="Run `mcp-setpoint log` in your own terminal, or give it --passphrase-stdin.",
)


class Log(NamedTuple):
    run: Run
    name: str
    file: Path
    cause_line: int | None


class HiddenLogError(SetpointError):
    """The log is the user's alone."""


class Excerpt(NamedTuple):
    lines: list[tuple[int, str]]
    focus: int  # the index of the line to keep if the others must go
    total: int
    matches: int | None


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
        more = " Give a line number to see others." if len(self.lines) < (self.matches or self.total_lines) else ""
        heading = f"{self.eval} in run {self.run_id}: {count(self.total_lines, 'line')}{found}.{more}"
        return "\n".join([heading, *(f"{line.line:>5}  {line.text}" for line in self.lines)])


def find_log(site: Site, name: str, run_id: str | None, *, may_be_hidden: bool = False) -> Log:
    """The name only picks among the run's own evals and services. It never becomes part of a path."""
    run = find_run(site, run_id)
    folder = site.store.run_folder(run.number)
    if not folder.is_dir():
        raise SetpointError(f"The logs of run {run.id} have been pruned.", "Run the eval again.")
    of_services = {f"{log_files.SERVICES}/{log.stem}": log for log in (folder / log_files.SERVICES).glob("*.log")}
    hidden_logs = HiddenStore(site.store, site.repository).logs(run.number)
    of_services |= {f"{Stage.HIDDEN}/{log.stem}": log for log in (hidden_logs / log_files.SERVICES).glob("*.log")}
    names = run.terms.names | {path: path for path in of_services}
    path = _resolve(name, names, run)
    ended = {result.path: result for result in runs.results(site.journal, run.number)}
    result = ended.get(path)
    is_hidden = path.startswith(f"{Stage.HIDDEN}/") if path in of_services else path in run.terms.hidden
    if is_hidden and not may_be_hidden:
        raise HiddenLogError(f"{names[path]} is hidden, and only the user can read its log.", _FOR_THE_USER)
    if path in of_services:
        file = of_services[path]
    elif result and is_hidden:
        file = hidden_logs / Path(result.log).relative_to(folder)
    elif result:
        file = Path(result.log)
    else:
        file = folder / log_files.log_name(names[path])
    if not file.is_file():
        raise SetpointError(
            f"{names[path]} has not started in run {run.id}.",
            Wording(
                agent="get_report shows how the run stands.",
                person="`mcp-setpoint report` shows how the run stands.",
            ),
        )
    return Log(run, names[path], file, result.line if result else None)


def _resolve(name: str, names: dict[str, str], run: Run) -> str:
    """A hidden eval also goes by its title. A service's plain name is for its log of the visible evals."""
    by_title = [path for path, title in run.terms.hidden.items() if title == name]
    if by_title:
        return by_title[0]
    if name in names and name.startswith(f"{log_files.SERVICES}/"):
        return name
    if f"{log_files.SERVICES}/{name}" in names:
        names = {path: each for path, each in names.items() if path != f"{Stage.HIDDEN}/{name}"}
    return resolve_eval(name, names)


def excerpt(log: Log, line: int | None, search: str | None) -> Excerpt:
    """The lines that hold `search`, from `line` on; else those around `line`, or the cause, or the end."""
    if search:
        return _search(log.file, search.casefold(), line or 1)
    centre = line or log.cause_line
    total = 0
    window: deque[tuple[int, str]] = deque(maxlen=WINDOW)
    for total, text in log_files.numbered_lines(log.file):
        if centre is None or total <= max(centre + WINDOW * 3 // 4, WINDOW):
            window.append((total, text))
    numbers = [number for number, _ in window]
    focus = numbers.index(centre) if centre in numbers else len(window) - 1
    return Excerpt(list(window), focus, total, None)


def log_view(log: Log, excerpt: Excerpt) -> LogView:
    lines = [LogLine(number, text if len(text) <= 400 else text[:399] + "…") for number, text in excerpt.lines]

    def around_focus(size: int) -> LogView:
        start = max(0, min(excerpt.focus - size // 4, len(lines) - size))
        return LogView(log.name, log.run.id, excerpt.total, excerpt.matches, lines[start : start + size])

    return fit(around_focus, len(lines))


def compact(paths: Sequence[Path], workspace: Path) -> Assessment:
    return _assess_logs((log for path in paths for log in _logs_at(path)), workspace)


def compact_in_workspace(workspace: Path, path: str) -> Assessment:
    """For an agent, whose client may forbid it to read the very file that it names."""
    files = [inside(workspace, str(log)) for log in _logs_at(inside(workspace, path))]
    for file in files:
        if not _is_named_as_log(file.name) or ".git" in file.relative_to(workspace).parts:
            raise SetpointError(
                f"{file.relative_to(workspace)} is not a log, and may hold secrets.",
                "Name a file that ends in .log, .out or .txt, or save the output as one.",
            )
    return _assess_logs(files, workspace)


def _search(file: Path, wanted: str, start: int) -> Excerpt:
    found: list[tuple[int, str]] = []
    total = matches = 0
    for total, text in log_files.numbered_lines(file):
        if total < start:
            continue
        at = text.casefold().find(wanted)
        if at < 0:
            continue
        matches += 1
        if len(found) < WINDOW:
            shown = text if at < 200 else "…" + text[at - 80 :]
            found.append((total, shown))
    return Excerpt(found, 0, total, matches)


def _logs_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise SetpointError(f"{path} is not a log file or a folder.", "Check the path; save piped output to a file.")
    found = [log for log in path.glob("*.log") if log.is_file()]
    if not found:
        found = [log for log in path.rglob("*.log") if log.is_file()]
    if not found:
        raise SetpointError(f"{path} holds no .log files.", "Name the log files themselves.")
    return sorted(found, key=lambda log: natural(str(log)))


def _is_named_as_log(name: str) -> bool:
    if re.search(r"(?i)\.(?:log|out|err|tap)(?:\.[\d-]+)?$", name):
        return True
    is_plain_text = re.fullmatch(r"(?i)[^.].*\.txt|(?:[^.]*[_-])?(?:log|out|output|stdout|stderr)", name)
    return bool(is_plain_text) and not names_a_secret(name)


def _assess_logs(files: Iterable[Path], workspace: Path) -> Assessment:
    masks = Masks(list(secrets_to_mask(workspace)))
    results = []
    for file in dict.fromkeys(files):
        result = log_files.read_finished_log(file)
        cause = tuple(masks.in_text(line) for line in result.cause)
        results.append(result._replace(cause=cause))
    return Assessment(results)
