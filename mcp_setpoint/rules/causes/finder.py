"""Why a log failed, in at most three lines, from one pass over it in bounded memory.

The weightiest evidence near where the work stopped is chosen, and shown with its message and the values behind it.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile

from mcp_setpoint.rules.causes import kinds
from mcp_setpoint.rules.causes.evidence import Dossier, Evidence, Line, Scene, weigh
from mcp_setpoint.rules.causes.kinds import Role
from mcp_setpoint.rules.causes.pages import Page, pages, suspects

MAX_WIDTH = 240
_READ_IN_FULL = 8  # pages; later ones are skimmed, except the last
_LOOK_BACK = 100  # lines of a page searched for one with meaning
MAX_LINES = 3
_NEAR = 40  # lines within which two findings are likely to be about one failure
_CONVINCING = 50  # a lighter finding may be no more telling than the log's last line
_RIVAL = 14  # a finding within this of the best score is shown too,
_NEIGHBOUR = 25  # or within this, if it is near or convincing
_MOST_FADING = 18  # a test that fails early in a long suite still beats the closing remarks
_AFTERMATH = 8  # taken off for each announcement of clean-up above a finding, up to two
_SILENT = re.compile(
    r"setpoint: \S.*?:\d+: `(?:! )?(?:\(\(|(?:test|\[\[?|false|let)[ `]"
    r"|(?:.*\| *)?(?:[ef]?grep|rg)(?: [^|]*)? (?:-[a-zA-Z]*q|--quiet|--silent)"
    r"|(?:.*\| *)?(?:cmp(?: [^|]*)? (?:-s|--silent|--quiet)|jq(?: [^|]*)? (?:-[a-zA-Z]*e|--exit-status))"
    r"|curl(?![^|]* (?:-[a-zA-Z]*S|--show-error))(?: [^|]*)? (?:-[a-zA-Z]*s|--silent))"
)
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


@dataclass(frozen=True)
class Cause:
    lines: tuple[str, ...]  # clean text, most telling first
    line: int | None  # where the first is in the log, counted from 1


def find_cause(chunks: Iterable[bytes]) -> Cause:
    """The cause of a log given in slices of any size. With no evidence, its last meaningful lines."""
    dossier = Dossier()
    ending: list[Line] = []
    for count, page in enumerate(pages(chunks)):
        skim = count >= _READ_IN_FULL and not page.is_last
        for offset, cues in suspects(page.lines[page.start : page.stop], skim=skim):
            if evidence := weigh(page, page.start + offset, cues):
                dossier.add(evidence)
        ending = [*_ending(page), *ending][:MAX_LINES]
    lines = choose(dossier, ending)
    return Cause(tuple(map(_fitted, lines)), lines[0].number if lines else None)


def _ending(page: Page) -> list[Line]:
    """The page's last meaningful lines, latest first."""
    indexes = filter(page.lines.__getitem__, reversed(range(page.start, page.stop)))
    lines = (Line.read(page.number + index, page.lines[index]) for index in islice(indexes, _LOOK_BACK))
    return list(islice((line for line in lines if not kinds.is_filler(line.message)), MAX_LINES))


def _fitted(line: Line) -> str:
    """A long line keeps both ends: one says what it is about, the other often what went wrong."""
    text = line.text.strip()
    if len(text) > MAX_WIDTH:
        text = " ".join(text.split())
    if len(text) <= MAX_WIDTH:
        return text
    head = MAX_WIDTH * 2 // 3
    return f"{text[:head]}…{text[head + 1 - MAX_WIDTH :]}"


def choose(dossier: Dossier, ending: list[Line]) -> list[Line]:
    """At most three lines, most telling first. `ending` is the last meaningful lines, latest first."""
    evidence = dossier.evidence()
    if dossier.death:
        return _explain_death(dossier.death, evidence)
    if not evidence or not ending:
        return ending
    if evidence[-1].kind.role is Role.STEP_FAILED:
        return _distinct([*_explain(evidence, evidence[-1].number, []), evidence[-1].scene.line])
    return _explain(evidence, ending[0].number, ending[:1]) or ending


def _explain_death(death: Evidence, evidence: list[Evidence]) -> list[Line]:
    line = death.scene.line
    earlier = [found for found in evidence if found.number < line.number]
    if _SILENT.match(line.message):
        just_before = [found for found in earlier if line.number - found.number <= MAX_LINES]
        return _distinct([line, *_explain(just_before, line.number, [])])
    said = last_words(death.scene)
    since = said[-1].number if said else line.number - 1
    telling = [found for found in earlier if found.weight >= _CONVINCING or found.number >= since]
    return [*(_explain(telling, line.number, said[:1]) or said)[: MAX_LINES - 1], line]


def _explain(evidence: list[Evidence], end: int, last_said: list[Line]) -> list[Line]:
    ranked = _ranked(evidence, end)
    for top, best in ranked:
        lead = _lead(best, evidence)
        if lines := passage(lead):
            if top < _CONVINCING:
                remarks = list(filter(is_remark, last_said))
                lines = [*remarks, *lines] if lead.survived else [lines[0], *remarks, *lines]
            support = _support(lead, top, ranked)
            return _distinct(chain(lines, _failed_test(lead, evidence), support, whereabouts(lead.scene)))
    return []


def _ranked(evidence: list[Evidence], end: int) -> list[tuple[float, Evidence]]:
    """The longer the work went on after a line, the less likely it is that the line stopped it."""
    scored = []
    clean_ups = 0
    for found in evidence:
        fading = 4 * math.log2(1 + abs(end - found.number) / _NEAR)
        if found.kind.role in (Role.TEST, Role.LISTED):
            fading = min(fading, _MOST_FADING)
        scored.append((found.weight - fading - _AFTERMATH * min(clean_ups, 2), found))
        clean_ups += found.kind.role is Role.CLEAN_UP
    return sorted(scored, key=lambda pair: (pair[1].kind.role is Role.CHECK, pair[0]), reverse=True)


def _lead(best: Evidence, evidence: list[Evidence]) -> Evidence:
    """Later errors often follow from the first of their run, and a reason tells more than a test's name."""
    if best.kind.role in (Role.CHECK, Role.LISTED, Role.TEST, Role.DIFF, Role.POINTER):
        for found in reversed(evidence):
            if (found.kind, found.weight) == (best.kind, best.weight) and _precedes(found, best):
                best = found
    if best.kind.role is Role.TEST:
        reasons = (found for found in evidence if found.kind.role is not Role.TEST and _precedes(best, found, 8))
        return next((found for found in reasons if found.weight >= _CONVINCING), best)
    return best


def _failed_test(lead: Evidence, evidence: list[Evidence]) -> list[Line]:
    """The name of the test that the message is about."""
    tests = [found.scene.line for found in evidence if found.kind.role is Role.TEST and _precedes(found, lead)]
    return tests[-1:]


def _support(lead: Evidence, top: float, ranked: list[tuple[float, Evidence]]) -> Iterator[Line]:
    for score, found in ranked:
        is_near = abs(found.number - lead.number) <= _NEAR
        margin = _NEIGHBOUR if is_near or found.weight >= _CONVINCING else _RIVAL
        if top - score <= margin and not found.survived:
            yield from passage(found)[:1]


def _precedes(first: Evidence, second: Evidence, within: int = _NEAR) -> bool:
    return 0 < second.number - first.number <= within


def _distinct(lines: Iterable[Line]) -> list[Line]:
    kept: list[Line] = []
    for line in lines:
        if not any(line.message in other.message for other in kept):
            kept.append(line)
        if len(kept) == MAX_LINES:
            break
    return kept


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
    return not (kinds.is_harmless(line.message) or kinds.level(line.text))


def _is_fresh_start(line: Line) -> bool:
    return kinds.is_good_news(line.message) or line.message.startswith(("$ ", "##[group]"))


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
        return not (_is_fresh_start(line) or kinds.level(line.text))

    return list(takewhile(goes_on, islice(scene.after(), _REACH)))


def _changes(lines: Iterable[Line]) -> list[Line]:
    """The first line taken out and the first put in."""
    firsts: dict[str, Line] = {}
    for line in lines:
        if sign := _CHANGE.match(line.message):
            firsts.setdefault(sign[0][-1], line)
    return list(firsts.values())


def _meaningful(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if not kinds.is_filler(line.message))
