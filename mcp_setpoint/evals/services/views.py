"""A run's services in its report: each death and each error once, with where to read more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from mcp_setpoint.rules.evals.run import Stage
from mcp_setpoint.rules.evals.service_notes import ServiceNote
from mcp_setpoint.runner.log_files import SERVICES
from mcp_setpoint.text import one_line, some_of
from mcp_setpoint.wording import Reader, Wording, worded


@dataclass(frozen=True)
class ServiceView:
    name: str
    kind: Literal["died", "error"]
    told: str
    exit_status: int | None
    signal: str | None
    cause: list[str]
    evals: list[str]  # that ran at the time; for an error, those of them that failed
    evals_total: int
    also_passing: bool  # the error also came while an eval that passed ran
    log: str  # the name under which to ask for it
    line: int | None
    read: str

    def lines(self) -> list[str]:
        return [f"{self.told} {self.read}", *(f"    {line}" for line in self.cause)]


def service_view(note: ServiceNote, names: Mapping[str, str], reader: Reader, most_evals: int | None) -> ServiceView:
    evals = [name for path, name in names.items() if path in note.evals]
    log = f"{Stage.HIDDEN if note.stage is Stage.HIDDEN else SERVICES}/{note.name}"
    return ServiceView(
        name=note.name,
        kind="died" if note.died else "error",
        told=_told(note, evals),
        exit_status=note.status if note.status is not None and note.status >= 0 else None,
        signal=note.signal,
        cause=list(note.cause),
        evals=evals if most_evals is None else [one_line(name, 120) for name in evals[:most_evals]],
        evals_total=len(evals),
        also_passing=note.also_passing,
        log=log,
        line=note.line,
        read=worded(_how_to_read(note, log), reader),
    )


def service_lines(views: Sequence[ServiceView], omitted: int, room: int) -> list[str]:
    lines: list[str] = []
    shown = 0
    for view in views:
        if len(lines) + len(view.lines()) >= room:
            break
        lines += view.lines()
        shown += 1
    if unshown := len(views) - shown + omitted:
        lines.append(f"… and {unshown} more about services. `mcp-setpoint report --json` has them all.")
    return lines


def _told(note: ServiceNote, evals: list[str]) -> str:
    when = f" while {some_of(evals, most=3)} ran" if evals else ""
    if note.stage is Stage.HIDDEN:
        return f"Service {note.name} died while the hidden evals ran."
    if note.died:
        return f"Service {note.name} died{when}: it {note.ending}."
    doubt = " Evals that passed were running too." if note.also_passing else ""
    return f"Service {note.name} logged an error{when}.{doubt}"


def _how_to_read(note: ServiceNote, log: str) -> Wording:
    if note.stage is Stage.HIDDEN:
        return Wording(agent="Only the user can read that log.", person=f"See `mcp-setpoint log {log}`.")
    argument = f", line={note.line}" if note.line else ""
    option = f" --line {note.line}" if note.line else ""
    return Wording(agent=f'See read_log("{log}"{argument}).', person=f"See `mcp-setpoint log {log}{option}`.")
