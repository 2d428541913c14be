"""Weighing one line: its kind, discounted by whatever around it suggests that it did no harm."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mcp_setpoint.rules.causes import noise
from mcp_setpoint.rules.causes.kinds import KINDS, Kind, Role
from mcp_setpoint.rules.causes.pages_part import MARGIN, Page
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


@dataclass(frozen=True)
class Line:
    number: int
    text: str  # clean, with its prefix and indentation
    message: str  # with neither

    @classmethod
    def read(cls, number: int, raw: bytes) -> "Line":
        text = clean(raw.decode(errors="replace"))
        return cls(number, text, noise.unprefixed(text).lstrip())

    @property
    def indent(self) -> int:
        return len(noise.unprefixed(self.text)) - len(self.message)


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
    level = None if line.message.startswith(_OUR_OWN) else noise.level(line.text)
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
    message = noise.without_false_alarms(line.message) if cues & {"error", "fail"} else line.message
    for kind in KINDS:
        if not cues.isdisjoint(kind.cues) and kind.pattern.search(message):
            return kind if kind.role in _SIGNPOSTS or not noise.is_harmless(line.message) else None
    return None


def _led_to_another(kind: Kind, scene: Scene) -> bool:
    """Python prints a chain of exceptions from its root."""
    following = islice(scene.after(), 1, 2) if kind.role is Role.THROWN else ()
    return any(line.message.startswith(_CHAINED) for line in following)


def _was_survived(kind: Kind, scene: Scene) -> bool:
    match kind.role:
        case Role.POINTER:
            return noise.is_aside(next(scene.before(), scene.line).message)
        case Role.THROWN | Role.TRACEBACK:
            return noise.is_tolerated(scene.line.message) or _was_only_logged(scene)
        case Role.PASSING:
            following = islice(scene.after(), 3)
            return noise.is_tolerated(scene.line.message) or any(noise.is_recovery(x.message) for x in following)
        case Role.MESSAGE if kind.weight < _BEYOND_DOUBT:
            return noise.is_tolerated(scene.line.message)
        case _:
            return False


def _was_only_logged(scene: Scene) -> bool:
    """The line that introduces this exception, above any frames, says that the program carries on."""
    outer = (line for line in scene.before() if line.indent <= scene.line.indent)
    above = next((line for line in outer if not line.message.startswith("Traceback")), None)
    return above is not None and noise.is_tolerated(above.message)
