"""What a report says of a suite's services: those that died, and the errors that they logged while evals failed."""

import bisect
import re
import signal
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from mcp_setpoint.rules.evals.run import Result, Stage, Verdict

_MOST_ERRORS = 20  # for one service
_TIME_TO_DIE = 1.0  # seconds from a fatal error to the exit
_BLAMES_A_SERVICE = re.compile(
    r'(?i)(?<![\w.:])5[0-2]\d\b(?![.:])|server error|"errors?"|connection (?:refused|reset)|closed connection|\bcurl\b'
    r"|timed out|time limit|\(after \d+ s\)"
)
_WAS_REFUSED = re.compile(r"\bgot HTTP 4\d\d\b")  # the service meant that, and its answer says why


class Window(NamedTuple):
    """When an eval ran. All times here are on the machine's monotonic clock."""

    result: Result
    began: float
    ended: float


class Logged(NamedTuple):
    at: float
    cause: tuple[str, ...]
    key: str  # the same each time that this error comes
    line: int | None  # None beyond the head of a log, where lines are left out


class Death(NamedTuple):
    at: float
    status: int | None  # negative for a signal. None if all that is known is that it is gone
    last: Logged | None
    foreseen: bool = False  # an eval called start_service, and so knew


class ServiceNote(NamedTuple):
    name: str
    died: bool
    status: int | None = None
    cause: tuple[str, ...] = ()
    key: str = ""
    line: int | None = None
    evals: tuple[str, ...] = ()  # the paths of those that ran at the time; for an error, only those that failed
    also_passing: bool = False  # it was logged while an eval that passed ran, too
    stage: Stage = Stage.OWN

    @property
    def signal(self) -> str | None:
        """A shell reports its command's death by a signal as 128 plus the number."""
        if self.status is None or 0 <= self.status <= 128:
            return None
        number = -self.status if self.status < 0 else self.status - 128
        return next((each.name for each in signal.Signals if each == number), None)

    @property
    def ending(self) -> str:
        if self.status is None:
            return "ended while the hidden evals ran" if self.stage is Stage.HIDDEN else "stopped answering"
        if self.status < 0:
            return f"was killed by {self.signal or f'signal {-self.status}'}"
        return f"exited with status {self.status}" + (f" ({self.signal})" if self.signal else "")


class SuiteNotes(NamedTuple):
    """All that is known so far of one suite's services. It takes the place of what was known before."""

    folder: str
    notes: list[ServiceNote]
    stage: Stage = Stage.OWN


def notes_on(
    name: str, deaths: Sequence[Death], errors: Iterable[Sequence[Logged]], windows: Sequence[Window]
) -> list[ServiceNote]:
    """`errors` has, for each error, the times that it was logged, in order."""
    of_deaths = [note for death in deaths if (note := _about_death(name, death, windows))]
    fatal = {note.key for note in of_deaths}
    of_errors = [note for logged in errors if (note := _about_error(name, logged, windows)) and note.key not in fatal]
    return [*of_deaths, *sorted(of_errors, key=_urgency)[:_MOST_ERRORS]]


def _about_death(name: str, death: Death, windows: Sequence[Window]) -> ServiceNote | None:
    running = [window for window in windows if window.began <= death.at <= window.ended]
    if death.foreseen and any(window.result.verdict is Verdict.PASS for window in running):
        return None
    note = ServiceNote(name, True, death.status, evals=tuple(window.result.path for window in running))
    if death.last and not _has_outlived(death.last, death, windows):
        return note._replace(cause=death.last.cause, key=death.last.key, line=death.last.line)
    return note


def _has_outlived(last: Logged, death: Death, windows: Sequence[Window]) -> bool:
    """The service lived on into another eval, for longer than it takes to exit."""
    return death.at - last.at > _TIME_TO_DIE and any(last.at < window.began <= death.at for window in windows)


def _about_error(name: str, logged: Sequence[Logged], windows: Sequence[Window]) -> ServiceNote | None:
    """An error that also came under an eval that did not fail is told only where a failure points to a service."""
    times = [each.at for each in logged]
    met: list[tuple[Result, Logged]] = []
    for window in windows:
        index = bisect.bisect_left(times, window.began)
        if index < len(times) and times[index] <= window.ended:
            met.append((window.result, logged[index]))
    failed = [(result, each) for result, each in met if result.verdict.is_red]
    also_passing = len(failed) < len(met)
    if also_passing:
        failed = [(result, each) for result, each in failed if _blames_a_service(result)]
    if not failed:
        return None
    first = min((each for _, each in failed), key=lambda each: each.at)
    evals = tuple(result.path for result, _ in failed)
    return ServiceNote(name, False, None, first.cause, first.key, first.line, evals, also_passing)


def _blames_a_service(result: Result) -> bool:
    cause = " ".join(result.cause)
    return bool(_BLAMES_A_SERVICE.search(cause)) and not _WAS_REFUSED.search(cause)


def worth_telling(notes: Iterable[ServiceNote], failed: Collection[str]) -> list[ServiceNote]:
    """Of a whole run: each thing once, and the most telling first. A later stage may have excused a failure."""
    merged: dict[tuple[object, ...], ServiceNote] = {}
    for note in notes:
        evals = tuple(path for path in note.evals if note.died or path in failed)
        if not note.died and not evals:
            continue
        same = (note.name, note.died, note.status, note.key, note.stage is Stage.HIDDEN)
        first = merged.get(same, note._replace(evals=()))
        together = tuple(dict.fromkeys((*first.evals, *evals)))
        merged[same] = first._replace(evals=together, also_passing=first.also_passing or note.also_passing)
    return sorted(merged.values(), key=_urgency)


def _urgency(note: ServiceNote) -> tuple[int, ...]:
    """Deaths, in their order. Then errors that only failures met, that failed most evals, and that have a stack."""
    return () if note.died else (note.also_passing, -len(note.evals), -len(note.cause))
