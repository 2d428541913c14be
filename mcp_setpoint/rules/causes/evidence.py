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
from mcp_setpoint.rules.causes.text import OUR_OWN, clean, without_label

# A service logs errors and lives on, so its records weigh by their level, whatever they say.
_LEVEL_WEIGHTS = {"error": 44, "severe": 44, "critical": 70, "fatal": 70, "panic": 70}
_HUNK = re.compile(r"[\d,]+[acd][\d,]+$")
_NEVER_HARMLESS = {
    Role.CHECK,
    Role.WARNING,
    Role.PLAIN_DIFF,
    Role.TRACEBACK,
    Role.DIFF,
    Role.SCRIPT_EXIT,
    Role.STEP_STARTED,
    Role.STEP_PASSED,
    Role.STEP_FAILED,
}
_BEYOND_DOUBT = 80  # the weight of crashes and failed checks, which no talk of retrying excuses
_CHAIN_BONUS = 6
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_KEPT = 12  # of each kind


@dataclass(frozen=True)
class ParsedLine:
    number: int
    text: str  # clean, with its prefix and indentation
    message: str  # with neither

    @classmethod
    def read(cls, number: int, raw: bytes) -> "ParsedLine":
        text = without_label(clean(raw.decode(errors="replace")))
        return cls(number, text, kinds.unprefixed(text).lstrip())

    @property
    def indent(self) -> int:
        return len(kinds.unprefixed(self.text)) - len(self.message)


@dataclass(frozen=True)
class Surroundings:
    """A line and its neighbours, which are decoded only if someone looks."""

    line: ParsedLine
    above: list[bytes]
    below: list[bytes]

    def before(self) -> Iterator[ParsedLine]:
        """Nearest first."""
        return (ParsedLine.read(self.line.number - gap, raw) for gap, raw in enumerate(reversed(self.above), 1))

    def after(self) -> Iterator[ParsedLine]:
        return (ParsedLine.read(self.line.number + gap, raw) for gap, raw in enumerate(self.below, 1))


@dataclass(frozen=True)
class Evidence:
    kind: Kind
    weight: int
    around: Surroundings
    survived: bool = False

    @property
    def number(self) -> int:
        return self.around.line.number


class EvidenceSample:
    """A few of each kind. The middle ones are dropped, so that a flood hides neither its start nor its end."""

    def __init__(self) -> None:
        self._by_kind: defaultdict[tuple[str, bool], list[Evidence]] = defaultdict(list)

    def add(self, evidence: Evidence) -> None:
        kept = self._by_kind[evidence.kind.name, evidence.weight < evidence.kind.weight]
        kept.append(evidence)
        if len(kept) > _KEPT:
            del kept[_KEPT // 3]

    def in_order(self) -> list[Evidence]:
        found = (evidence for kept in self._by_kind.values() for evidence in kept)
        return sorted(found, key=lambda evidence: evidence.number)


class LogEvidence:
    """The evidence in a whole log. In a CI log, only what the failed steps printed counts."""

    def __init__(self) -> None:
        self.script_exit: Evidence | None = None
        self._open = EvidenceSample()
        self._failed = EvidenceSample()
        self._commands: deque[ParsedLine] = deque(maxlen=_KEPT)

    def add(self, evidence: Evidence) -> None:
        match evidence.kind.role:
            case Role.STEP_STARTED:
                self._commands.append(evidence.around.line)
            case Role.STEP_PASSED:
                self._open = EvidenceSample()
            case Role.STEP_FAILED:
                self._close_failed_step(evidence)
            case Role.SCRIPT_EXIT:
                self.script_exit = evidence
            case _:
                self._open.add(evidence)

    def evidence(self) -> list[Evidence]:
        """In the order of the log."""
        return self._failed.in_order() or self._open.in_order()

    def _close_failed_step(self, verdict: Evidence) -> None:
        starts = [command.number for command in self._commands if _opened(command, verdict.around.line)]
        for evidence in [*self._open.in_order(), verdict]:
            if evidence.number > max(starts, default=0):
                self._failed.add(evidence)
        self._open = EvidenceSample()


def weigh(page: Page, index: int, cues: set[str]) -> Evidence | None:
    """What the line at `index` is evidence of, if anything."""
    line = ParsedLine.read(page.number + index, page.lines[index])
    level = None if line.message.startswith(OUR_OWN) else kinds.level(line.text)
    if level and level not in _LEVEL_WEIGHTS:
        return None
    kind = _kind(line, cues)
    if kind is None:
        return None
    around = Surroundings(line, page.lines[max(0, index - MARGIN) : index], page.lines[index + 1 : index + MARGIN])
    if kind.role is Role.PLAIN_DIFF and not _HUNK.match(next(around.before(), line).message):
        return None
    weight = _LEVEL_WEIGHTS[level] if level else kind.weight
    if _was_survived(kind, around):
        return Evidence(kind, weight // 2, around, survived=True)
    if _led_to_another(kind, around):
        weight += _CHAIN_BONUS
    return Evidence(kind, weight, around)


def _kind(line: ParsedLine, cues: set[str]) -> Kind | None:
    message = kinds.without_false_alarms(line.message) if cues & {"error", "fail"} else line.message
    for kind in KINDS:
        if not cues.isdisjoint(kind.cues) and kind.pattern.search(message):
            return kind if kind.role in _NEVER_HARMLESS or not kinds.is_harmless(line.message) else None
    return None


def _led_to_another(kind: Kind, around: Surroundings) -> bool:
    """Python prints a chain of exceptions from its root."""
    if kind.role is not Role.THROWN:
        return False
    return any(line.message.startswith(_CHAINED) for line in islice(around.after(), 1, 2))


def _was_survived(kind: Kind, around: Surroundings) -> bool:
    match kind.role:
        case Role.POINTER:
            return kinds.is_aside(next(around.before(), around.line).message)
        case Role.THROWN | Role.TRACEBACK:
            return kinds.is_tolerated(around.line.message) or _was_only_logged(around)
        case Role.PASSING:
            following = islice(around.after(), 3)
            return kinds.is_tolerated(around.line.message) or any(kinds.is_recovery(x.message) for x in following)
        case Role.MESSAGE if kind.weight < _BEYOND_DOUBT:
            return kinds.is_tolerated(around.line.message)
        case _:
            return False


def _was_only_logged(around: Surroundings) -> bool:
    """The line that introduces this exception, above any frames, says that the program carries on."""
    indent = around.line.indent
    for line in around.before():
        if line.indent <= indent and not line.message.startswith("Traceback"):
            return kinds.is_tolerated(line.message)
    return False


def _opened(command: ParsedLine, verdict: ParsedLine) -> bool:
    """Tools echo `$ command` too, so a prompt opens a step only if the verdict quotes it."""
    return not command.message.startswith("$ ") or f'"{command.message[2:40]}' in verdict.message
