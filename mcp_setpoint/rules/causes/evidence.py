"""Evidence: a line's kind, discounted by whatever around it suggests that it did no harm.

Only a bounded amount is kept, however long the log is.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mcp_setpoint.rules.causes import kinds
from mcp_setpoint.rules.causes.kinds import KINDS, Kind, Role
from mcp_setpoint.rules.causes.pages import MARGIN, Page
from mcp_setpoint.rules.causes.text import clean

# A service logs errors and lives on, so its records weigh by their level, whatever they say.
_LEVEL_WEIGHTS = {"error": 44, "severe": 44, "critical": 70, "fatal": 70, "panic": 70}
_OUR_OWN = ("setpoint: ", "✗ ")  # these may quote a service's record
_HUNK = re.compile(r"[\d,]+[acd][\d,]+$")
_SIGNPOSTS = {
    Role.CHECK,
    Role.WARNING,
    Role.PLAIN_DIFF,
    Role.TRACEBACK,
    Role.DIFF,
    Role.DEATH,
    Role.STEP_STARTED,
    Role.STEP_PASSED,
    Role.STEP_FAILED,
}
_BEYOND_DOUBT = 80  # the weight of crashes and failed checks, which no talk of retrying excuses
_CHAIN_BONUS = 6
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_KEPT = 12  # of each kind


@dataclass(frozen=True)
class Line:
    number: int
    text: str  # clean, with its prefix and indentation
    message: str  # with neither

    @classmethod
    def read(cls, number: int, raw: bytes) -> "Line":
        text = clean(raw.decode(errors="replace"))
        return cls(number, text, kinds.unprefixed(text).lstrip())

    @property
    def indent(self) -> int:
        return len(kinds.unprefixed(self.text)) - len(self.message)


@dataclass(frozen=True)
class Scene:
    """A line and its neighbours, which are decoded only if someone looks."""

    line: Line
    above: list[bytes]
    below: list[bytes]

    def before(self) -> Iterator[Line]:
        """Nearest first."""
        return (Line.read(self.line.number - gap, raw) for gap, raw in enumerate(reversed(self.above), 1))

    def after(self) -> Iterator[Line]:
        return (Line.read(self.line.number + gap, raw) for gap, raw in enumerate(self.below, 1))


@dataclass(frozen=True)
class Evidence:
    kind: Kind
    weight: int
    scene: Scene
    survived: bool = False

    @property
    def number(self) -> int:
        return self.scene.line.number


def weigh(page: Page, index: int, cues: set[str]) -> Evidence | None:
    """What the line at `index` is evidence of, if anything."""
    line = Line.read(page.number + index, page.lines[index])
    level = None if line.message.startswith(_OUR_OWN) else kinds.level(line.text)
    if level and level not in _LEVEL_WEIGHTS:
        return None
    kind = _kind(line, cues)
    if kind is None:
        return None
    scene = Scene(line, page.lines[max(0, index - MARGIN) : index], page.lines[index + 1 : index + MARGIN])
    if kind.role is Role.PLAIN_DIFF and not _HUNK.match(next(scene.before(), line).message):
        return None
    weight = _LEVEL_WEIGHTS[level] if level else kind.weight
    if _was_survived(kind, scene):
        return Evidence(kind, weight // 2, scene, survived=True)
    return Evidence(kind, weight + _CHAIN_BONUS * _led_to_another(kind, scene), scene)


def _kind(line: Line, cues: set[str]) -> Kind | None:
    message = kinds.without_false_alarms(line.message) if cues & {"error", "fail"} else line.message
    for kind in KINDS:
        if not cues.isdisjoint(kind.cues) and kind.pattern.search(message):
            return kind if kind.role in _SIGNPOSTS or not kinds.is_harmless(line.message) else None
    return None


def _led_to_another(kind: Kind, scene: Scene) -> bool:
    """Python prints a chain of exceptions from its root."""
    following = islice(scene.after(), 1, 2) if kind.role is Role.THROWN else ()
    return any(line.message.startswith(_CHAINED) for line in following)


def _was_survived(kind: Kind, scene: Scene) -> bool:
    match kind.role:
        case Role.POINTER:
            return kinds.is_aside(next(scene.before(), scene.line).message)
        case Role.THROWN | Role.TRACEBACK:
            return kinds.is_tolerated(scene.line.message) or _was_only_logged(scene)
        case Role.PASSING:
            following = islice(scene.after(), 3)
            return kinds.is_tolerated(scene.line.message) or any(kinds.is_recovery(x.message) for x in following)
        case Role.MESSAGE if kind.weight < _BEYOND_DOUBT:
            return kinds.is_tolerated(scene.line.message)
        case _:
            return False


def _was_only_logged(scene: Scene) -> bool:
    """The line that introduces this exception, above any frames, says that the program carries on."""
    outer = (line for line in scene.before() if line.indent <= scene.line.indent)
    above = next((line for line in outer if not line.message.startswith("Traceback")), None)
    return above is not None and kinds.is_tolerated(above.message)


class Shelves:
    """When a kind's shelf is full its middle goes, so that a flood hides neither its start nor its end."""

    def __init__(self) -> None:
        self._shelves: defaultdict[tuple[str, bool], list[Evidence]] = defaultdict(list)

    def add(self, evidence: Evidence) -> None:
        shelf = self._shelves[evidence.kind.name, evidence.weight < evidence.kind.weight]
        shelf.append(evidence)
        if len(shelf) > _KEPT:
            del shelf[_KEPT // 3]

    def in_order(self) -> list[Evidence]:
        found = (evidence for shelf in self._shelves.values() for evidence in shelf)
        return sorted(found, key=lambda evidence: evidence.number)


class Dossier:
    """In a CI log, only what the failed steps printed counts."""

    def __init__(self) -> None:
        self.death: Evidence | None = None
        self._open = Shelves()
        self._failed = Shelves()
        self._commands: deque[Line] = deque(maxlen=_KEPT)

    def add(self, evidence: Evidence) -> None:
        match evidence.kind.role:
            case Role.STEP_STARTED:
                self._commands.append(evidence.scene.line)
            case Role.STEP_PASSED:
                self._open = Shelves()
            case Role.STEP_FAILED:
                self._close_failed_step(evidence)
            case Role.DEATH:
                self.death = evidence
            case _:
                self._open.add(evidence)

    def evidence(self) -> list[Evidence]:
        """In the order of the log."""
        return self._failed.in_order() or self._open.in_order()

    def _close_failed_step(self, verdict: Evidence) -> None:
        starts = [command.number for command in self._commands if _opened(command, verdict.scene.line)]
        for evidence in [*self._open.in_order(), verdict]:
            if evidence.number > max(starts, default=0):
                self._failed.add(evidence)
        self._open = Shelves()


def _opened(command: Line, verdict: Line) -> bool:
    """Tools echo `$ command` too, so a prompt opens a step only if the verdict quotes it."""
    return not command.message.startswith("$ ") or f'"{command.message[2:40]}' in verdict.message
