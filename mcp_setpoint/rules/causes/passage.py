"""From a piece of evidence to the lines that a reader needs: its message, then the values behind it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile

from mcp_setpoint.rules.causes import noise
from mcp_setpoint.rules.causes.evidence import Evidence, Line, Scene
from mcp_setpoint.rules.causes.kinds import Role

_REACH = 12  # lines within which a message's details come
_VALUE = re.compile(
    r"(?:(?:[E#]|\[(?i:error)\]) +)?"
    r"(?:(?i:expected|received|actual|got|want|left|right|but was|found|required|symbol|reason)"
    r"(?: \w+)? *:.*\w|assert |\S.{0,200} !==? \S|what\(\):|Which is:)"
)
_CHANGE = re.compile(r"(?:E +)?[-+](?![-+]{2}| *(?i:expected|received|actual)\b| +where )")
_PLACE = re.compile(r"--> \S+:\d|Error Trace:|#? *\(?(?:at|in test file) \S+ line \d")
_UNFINISHED = re.compile(
    r"(?::|: [|>]-?|Failure|(?<!Assertion)Error|Exception|: error|validation errors? for \S+|: \[\S*\])$"
)
_PREAMBLE = re.compile(r"^(?:Caused by|[Ee]rror):$|panicked at \S+:$")
_LIBRARY = re.compile(r"node_modules|node:|-packages|/lib/python|<frozen|<anonymous>\)|at (?:java|org\.junit|System)\.")
_ROW_AND_COLUMN = re.compile(r"\d+:\d+ ")
_BOOKKEEPING = re.compile(
    r"(?:duration_ms|type|location|failureType|code|name): |error: [|>]|[-+] (?i:actual|expected)\b"
)


def passage(evidence: Evidence) -> list[Line]:
    """The lines that belong to this evidence, most telling first."""
    scene = evidence.scene
    match evidence.kind.role:
        case Role.TRACEBACK:
            ends = (line for line in scene.after() if line.message and line.indent <= scene.line.indent)
            return list(islice(_meaningful(ends), 1))
        case Role.DIFF:
            hunk = (line for line in scene.after() if line.indent == scene.line.indent)
            return _changes(hunk) or [scene.line]
        case Role.PLAIN_DIFF:
            return [scene.line, *islice((line for line in _near(scene) if line.message.startswith("> ")), 1)]
        case Role.POINTER:
            return [*islice(_meaningful(scene.before()), 1), scene.line]
        case Role.AFTERWORD | Role.STEP_FAILED:
            return [*last_words(scene), scene.line]
        case Role.CLEAN_UP:
            return last_words(scene)
        case Role.HEADING:
            return _sequel(scene)
        case Role.TEST:
            return [scene.line, *(_details(scene) or _sequel(scene))]
        case _:
            return _message(scene)


def whereabouts(scene: Scene) -> Iterator[Line]:
    """A bare assertion's source, the nearest frame in the project's own code, or the file of a linter's list."""
    if scene.line.message == "AssertionError":
        yield from (line for line in islice(scene.before(), 2) if line.message.startswith("assert "))
    below = takewhile(lambda line: line.message.startswith("at "), scene.after())
    above = takewhile(lambda line: line.indent > scene.line.indent, scene.before())
    frames = chain(below, (line for line in above if line.message.startswith('File "')))
    yield from islice((line for line in frames if not _LIBRARY.search(line.message)), 1)
    if _ROW_AND_COLUMN.match(scene.line.message):
        yield from islice((line for line in scene.before() if line.message and not line.indent), 1)


def last_words(scene: Scene) -> list[Line]:
    """What was said between the last good news and this line, latest first."""
    said = takewhile(lambda line: not _is_fresh_start(line), islice(scene.before(), _REACH))
    return list(islice(filter(is_remark, said), 2))


def is_remark(line: Line) -> bool:
    """Whether the line could be a failure told in plain words."""
    return not (noise.is_harmless(line.message) or noise.level(line.text))


def _is_fresh_start(line: Line) -> bool:
    return noise.is_good_news(line.message) or line.message.startswith(("$ ", "##[group]"))


def _message(scene: Scene) -> list[Line]:
    details = _details(scene)
    sequel = _sequel(scene) if _UNFINISHED.search(scene.line.message) else []
    opening = [*sequel[:1], scene.line] if _PREAMBLE.search(scene.line.message) else [scene.line, *sequel[:1]]
    return [*opening, *(details or sequel[1:])]


def _details(scene: Scene) -> list[Line]:
    near = _near(scene)
    values = [line for line in near if _VALUE.match(line.message)]
    changes = _changes(near)
    if len(changes) < 2:  # one sign alone is a list's bullet or a shell's trace
        changes = []
    return values[:2] or changes or [line for line in near[:3] if _PLACE.match(line.message)][:1]


def _sequel(scene: Scene) -> list[Line]:
    return [line for line in _meaningful(_near(scene)) if not _BOOKKEEPING.match(line.message)][:2]


def _near(scene: Scene) -> list[Line]:
    def goes_on(line: Line) -> bool:
        return not (_is_fresh_start(line) or noise.level(line.text))

    return list(takewhile(goes_on, islice(scene.after(), _REACH)))


def _changes(lines: Iterable[Line]) -> list[Line]:
    """The first line taken out and the first put in."""
    firsts: dict[str, Line] = {}
    for line in lines:
        if sign := _CHANGE.match(line.message):
            firsts.setdefault(sign[0][-1], line)
    return list(firsts.values())


def _meaningful(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if not noise.is_filler(line.message))
