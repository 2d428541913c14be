"""A fleet's own files: its sources and its hotlist. Agents can write them, and what lies beside them.

A source that is missing, broken or stale is a fault, and never a quiet fleet.
"""

import json
import os
import stat
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import runs
from mcp_setpoint.rules.durations import spell_duration
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.fleet.fleet import Fleet, Item
from mcp_setpoint.rules.fleet.frame import Fault, Frame, Observation, observe
from mcp_setpoint.rules.fleet.hotlist import is_hotlist, with_nudges
from mcp_setpoint.rules.fleet.records import parse, read_convergence, read_items
from mcp_setpoint.site import Site

MAX_BYTES = 256_000_000


def sense_activity(fleet: Fleet, reported: list[Item], at: datetime) -> Observation | Fault:
    """One faulty source spoils the frame: the others alone would look like a lull, in other channels."""
    found = [reported]
    for source in fleet.sources:
        try:
            text = read_source(Path(source.file), at, fleet.stale_after)
            found.append(read_items(source, text))
        except SetpointError as error:
            return Fault(f"{source.file}: {error}")
    return observe(fleet, chain.from_iterable(found), at)


def sense_convergence(fleet: Fleet, home: Home, at: datetime) -> float | Fault | None:
    goal = fleet.convergence
    if goal is None:
        return None
    try:
        if goal.file:
            return read_convergence(goal, read_source(Path(goal.file), at, fleet.stale_after))
        with Site(home, Path(goal.workspace or "").resolve()) as site:
            return _passing_share(site, goal.suite or "", (at - fleet.stale_after).timestamp())
    except SetpointError as error:
        return Fault(f"{goal.file or goal.workspace}: {error}")


def write_hotlist(path: Path, frame: Frame, now: datetime) -> None:
    if path.is_symlink():  # it could lead to any file that the server can read or write
        raise SetpointError("It is a symbolic link.", "Name the file itself in fleet.toml.")
    text = _text_if_present(path)
    hotlist = {"_meta": {}, "targets": [], "history": []} if text is None else parse(text)
    if not is_hotlist(hotlist):
        raise SetpointError("It is not an object with the lists `targets` and `history`.", "Mend it, or move it aside.")
    steered = with_nudges(hotlist, frame, now)
    if steered == hotlist and text is not None:
        return
    content = (json.dumps(steered, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
    if _text_if_present(path) != text:
        raise SetpointError("Someone is changing it just now.", "The next step tries again.")
    try:
        replace_file(path, content, mode=0o644)
    except OSError as error:
        raise SetpointError(f"It cannot be written: {error.strerror}.", "Check its folder's permissions.") from error


def read_source(path: Path, at: datetime, stale_after: timedelta) -> str:
    text, status = _read(path)
    if at.timestamp() - status.st_mtime > stale_after.total_seconds():
        problem = f"It is stale: nothing has written it for over {spell_duration(stale_after)}."
        raise SetpointError(problem, "Check what writes it, or raise `stale_after` in fleet.toml.")
    return text


def _passing_share(site: Site, name: str, since: float) -> float:
    survey = Survey(site)
    evals = {each.path for each in in_suite(survey.evals, survey.suite(name))}
    recent = runs.recent(site.journal, site.workspace, limit=50)
    if not any(run.started_at >= since and evals & run.terms.evals.keys() for run in recent):
        raise SetpointError(f"The suite {name} has not run within `stale_after`.", "Run it.")
    last = runs.last_outcomes(site.journal, site.workspace)
    return sum(last.get(path, False) for path in evals) / len(evals)


def _read(path: Path) -> tuple[str, os.stat_result]:
    try:
        with open(path, "rb", opener=_open_without_blocking) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
                raise SetpointError(
                    f"It is not a plain file of up to {MAX_BYTES // 10**6} MB.", "Rotate or replace it."
                )
            return file.read().decode("utf-8-sig"), status
    except OSError as error:
        raise SetpointError(f"It cannot be read: {error.strerror}.", "Check its path in fleet.toml.") from error
    except UnicodeDecodeError:
        raise SetpointError("It is not UTF-8 text.", "Save it as UTF-8.") from None


def _text_if_present(path: Path) -> str | None:
    if not path.exists():
        return None
    text, _ = _read(path)
    return text


def _open_without_blocking(name: str, flags: int) -> int:
    """A named pipe would otherwise wait for a writer."""
    return os.open(name, flags | os.O_NONBLOCK)
