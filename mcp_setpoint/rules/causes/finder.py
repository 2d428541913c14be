"""Why a log failed, in at most three lines, from one pass over it in bounded memory.

The weightiest evidence near where the work stopped is chosen, and shown with its message and the values behind it.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile

from mcp_setpoint.rules.causes import kinds
from mcp_setpoint.rules.causes.evidence import Evidence, LogEvidence, ParsedLine, Surroundings, weigh
from mcp_setpoint.rules.causes.kinds import Role
from mcp_setpoint.rules.causes.pages import Page, lines_with_cues, pages

MAX_LINES = 3
MAX_WIDTH = 240
_READ_IN_FULL = 8  # pages; later ones are skimmed, except the last
_LOOK_BACK = 100  # lines of a page searched for one with meaning
_NEAR = 40  # lines within which two findings are likely to be about one failure
_CONVINCING = 50  # a lighter finding may be no more telling than the log's last line
_RIVAL = 14  # a finding within this of the best score is shown too,
_NEIGHBOUR = 25  # or within this, if it is near or convincing
_MOST_DISTANCE_PENALTY = 18  # a test that fails early in a long suite still beats the closing remarks
_AFTER_CLEAN_UP = 8  # taken off for each announcement of clean-up above a finding, up to two
# The command that ended the script is one that prints nothing as it fails: a test, `grep -q`, `cmp -s`, `curl -s`.
_SILENT = re.compile(
    r"setpoint: \S.*?:\d+: `(?:! )?(?:\(\(|(?:test|\[\[?|false|let)[ `]"
    r"|(?:.*\| *)?(?:[ef]?grep|rg)(?: [^|]*)? (?:-[a-zA-Z]*q|--quiet|--silent)"
    r"|(?:.*\| *)?(?:cmp(?: [^|]*)? (?:-s|--silent|--quiet)|jq(?: [^|]*)? (?:-[a-zA-Z]*e|--exit-status))"
    r"|curl(?![^|]* (?:-[a-zA-Z]*S|--show-error))(?: [^|]*)? (?:-[a-zA-Z]*s|--silent))"
)
_REACH = 12  # lines within which a message's details come
# `Expected: 3`, `left: 4` or `3 != 4`.
_VALUE = re.compile(
    r"(?:(?:[E#]|\[(?i:error)\]) +)?"
    r"(?:(?i:expected|received|actual|got|want|left|right|but was|found|required|symbol|reason)"
    r"(?: \w+)? *:.*\w|assert |\S.{0,200} !==? \S|what\(\):|Which is:)"
)
_CHANGE = re.compile(r"(?:E +)?[-+](?![-+]{2}| *(?i:expected|received|actual)\b| +where )")
_PLACE = re.compile(r"--> \S+:\d|Error Trace:|#? *\(?(?:at|in test file) \S+ line \d")
# A message that goes on in the next line.
_UNFINISHED = re.compile(
    r"(?::|: [|>]-?|Failure|(?<!Assertion)Error|Exception|: error|validation errors? for \S+|: \[\S*\]|DATA RACE)$"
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
    collected = LogEvidence()
    last_lines: list[ParsedLine] = []
    for count, page in enumerate(pages(chunks)):
        skim = count >= _READ_IN_FULL and not page.is_last
        for offset, cues in lines_with_cues(page.lines[page.start : page.stop], skim=skim):
            if evidence := weigh(page, page.start + offset, cues):
                collected.add(evidence)
        last_lines = [*_last_lines(page), *last_lines][:MAX_LINES]
    lines = _choose(collected, last_lines)
    return Cause(tuple(map(_fitted, lines)), lines[0].number if lines else None)


def _last_lines(page: Page) -> list[ParsedLine]:
    """The page's last meaningful lines, latest first."""
    indexes = filter(page.lines.__getitem__, reversed(range(page.start, page.stop)))
    lines = (ParsedLine.read(page.number + index, page.lines[index]) for index in islice(indexes, _LOOK_BACK))
    return list(islice((line for line in lines if not kinds.is_filler(line.message)), MAX_LINES))


def _fitted(line: ParsedLine) -> str:
    """A long line keeps both ends: one says what it is about, the other often what went wrong."""
    text = line.text.strip()
    if len(text) > MAX_WIDTH:
        text = " ".join(text.split())
    if len(text) <= MAX_WIDTH:
        return text
    head = MAX_WIDTH * 2 // 3
    return f"{text[:head]}…{text[head + 1 - MAX_WIDTH :]}"


def _choose(collected: LogEvidence, last_lines: list[ParsedLine]) -> list[ParsedLine]:
    """At most three lines, most telling first. `last_lines` is the last meaningful lines, latest first."""
    evidence = collected.evidence()
    if collected.script_exit:
        return _explain_script_exit(collected.script_exit, evidence)
    if not evidence or not last_lines:
        return last_lines
    if evidence[-1].kind.role is Role.STEP_FAILED:
        return _distinct([*_explain(evidence, evidence[-1].number, []), evidence[-1].around.line])
    return _explain(evidence, last_lines[0].number, last_lines[:1]) or last_lines


def _explain_script_exit(script_exit: Evidence, evidence: list[Evidence]) -> list[ParsedLine]:
    line = script_exit.around.line
    earlier = [found for found in evidence if found.number < line.number]
    if _SILENT.match(line.message):
        just_before = [found for found in earlier if line.number - found.number <= MAX_LINES]
        return _distinct([line, *_explain(just_before, line.number, [])])
    said = _last_remarks(script_exit.around)
    since = said[-1].number if said else line.number - 1
    telling = [found for found in earlier if found.weight >= _CONVINCING or found.number >= since]
    reasons = _explain(telling, line.number, said[:1]) or said
    return [*reasons[: MAX_LINES - 1], line]


def _explain(evidence: list[Evidence], end: int, last_said: list[ParsedLine]) -> list[ParsedLine]:
    ranked = _ranked(evidence, end)
    for top, best in ranked:
        lead = _lead(best, evidence)
        if lines := _lines_of(lead):
            if top < _CONVINCING:
                remarks = list(filter(_is_remark, last_said))
                lines = [*remarks, *lines] if lead.survived else [lines[0], *remarks, *lines]
            support = _support(lead, top, ranked)
            return _distinct(chain(lines, _failed_test(lead, evidence), support, _location(lead.around)))
    return []


def _ranked(evidence: list[Evidence], end: int) -> list[tuple[float, Evidence]]:
    """The longer the work went on after a line, the less likely it is that the line stopped it."""
    scored = []
    clean_ups = 0
    for found in evidence:
        distance_penalty = 4 * math.log2(1 + abs(end - found.number) / _NEAR)
        if found.kind.role in (Role.TEST, Role.LISTED):
            distance_penalty = min(distance_penalty, _MOST_DISTANCE_PENALTY)
        scored.append((found.weight - distance_penalty - _AFTER_CLEAN_UP * min(clean_ups, 2), found))
        if found.kind.role is Role.CLEAN_UP:
            clean_ups += 1
    return sorted(scored, key=_rank, reverse=True)


def _rank(scored: tuple[float, Evidence]) -> tuple[bool, float]:
    """The eval's own checks come first, whatever their scores."""
    score, found = scored
    return found.kind.role is Role.CHECK, score


def _lead(best: Evidence, evidence: list[Evidence]) -> Evidence:
    """Later errors often follow from the first of their run, and a reason tells more than a test's name."""
    if best.kind.role in (Role.CHECK, Role.LISTED, Role.TEST, Role.DIFF, Role.POINTER, Role.RECIPE):
        for found in reversed(evidence):
            if (found.kind, found.weight) == (best.kind, best.weight) and _precedes(found, best):
                best = found
    if best.kind.role is Role.TEST:
        for found in evidence:
            is_reason = found.kind.role is not Role.TEST and found.weight >= _CONVINCING
            if is_reason and _precedes(best, found, within=8):
                return found
    return best


def _failed_test(lead: Evidence, evidence: list[Evidence]) -> list[ParsedLine]:
    """The name of the test that the message is about."""
    tests = [found.around.line for found in evidence if found.kind.role is Role.TEST and _precedes(found, lead)]
    return tests[-1:]


def _support(lead: Evidence, top: float, ranked: list[tuple[float, Evidence]]) -> Iterator[ParsedLine]:
    for score, found in ranked:
        is_near = abs(found.number - lead.number) <= _NEAR
        margin = _NEIGHBOUR if is_near or found.weight >= _CONVINCING else _RIVAL
        if top - score <= margin and not found.survived:
            yield from _lines_of(found)[:1]


def _precedes(first: Evidence, second: Evidence, within: int = _NEAR) -> bool:
    return 0 < second.number - first.number <= within


def _distinct(lines: Iterable[ParsedLine]) -> list[ParsedLine]:
    kept: list[ParsedLine] = []
    for line in lines:
        if not any(line.message in other.message for other in kept):
            kept.append(line)
        if len(kept) == MAX_LINES:
            break
    return kept


def _lines_of(evidence: Evidence) -> list[ParsedLine]:
    """The lines that belong to this evidence, most telling first."""
    around = evidence.around
    match evidence.kind.role:
        case Role.TRACEBACK:
            ends = (line for line in around.after() if line.message and line.indent <= around.line.indent)
            return list(islice(_meaningful(ends), 1))
        case Role.DIFF:
            hunk = (line for line in around.after() if line.indent == around.line.indent)
            return _changes(hunk) or [around.line]
        case Role.PLAIN_DIFF:
            return [around.line, *islice((line for line in _near(around) if line.message.startswith("> ")), 1)]
        case Role.POINTER:
            return [*islice(_meaningful(around.before()), 1), around.line]
        case Role.STOPPED | Role.STEP_FAILED:
            return [*_last_remarks(around), around.line]
        case Role.RECIPE:
            return [*_last_remarks(around)[:1], around.line]
        case Role.CLEAN_UP:
            return _last_remarks(around)
        case Role.HEADING:
            return _continuation(around)
        case Role.TEST:
            return [around.line, *(_details(around) or _continuation(around))]
        case _:
            return _message(around)


def _location(around: Surroundings) -> Iterator[ParsedLine]:
    """A bare assertion's source, the nearest frame in the project's own code, or the file of a linter's list."""
    if around.line.message == "AssertionError":
        yield from (line for line in islice(around.before(), 2) if line.message.startswith("assert "))
    below = takewhile(lambda line: line.message.startswith("at "), around.after())
    above = takewhile(lambda line: line.indent > around.line.indent, around.before())
    frames = chain(below, (line for line in above if line.message.startswith('File "')))
    yield from islice((line for line in frames if not _LIBRARY.search(line.message)), 1)
    if _ROW_AND_COLUMN.match(around.line.message):
        yield from islice((line for line in around.before() if line.message and not line.indent), 1)


def _last_remarks(around: Surroundings) -> list[ParsedLine]:
    """What was said between the last good news and this line, latest first."""
    said = takewhile(lambda line: not _is_fresh_start(line), islice(around.before(), _REACH))
    return list(islice(filter(_is_remark, said), 2))


def _is_remark(line: ParsedLine) -> bool:
    """Whether the line could be a failure told in plain words."""
    return not (kinds.is_harmless(line.message) or kinds.level(line.text))


def _is_fresh_start(line: ParsedLine) -> bool:
    return kinds.is_good_news(line.message) or line.message.startswith(("$ ", "##[group]"))


def _message(around: Surroundings) -> list[ParsedLine]:
    line = around.line
    continuation = _continuation(around) if _UNFINISHED.search(line.message) else []
    first, further = continuation[:1], continuation[1:]
    rest = _details(around) or further
    if _PREAMBLE.search(line.message):  # such as `Caused by:`, which tells less than the line after it
        return [*first, line, *rest]
    return [line, *first, *rest]


def _details(around: Surroundings) -> list[ParsedLine]:
    near = _near(around)
    values = [line for line in near if _VALUE.match(line.message)]
    if values:
        return values[:2]
    changes = _changes(near)
    if len(changes) >= 2:  # one sign alone is a list's bullet or a shell's trace
        return changes
    places = [line for line in near[:3] if _PLACE.match(line.message)]
    return places[:1]


def _continuation(around: Surroundings) -> list[ParsedLine]:
    return [line for line in _meaningful(_near(around)) if not _BOOKKEEPING.match(line.message)][:2]


def _near(around: Surroundings) -> list[ParsedLine]:
    def goes_on(line: ParsedLine) -> bool:
        return not (_is_fresh_start(line) or kinds.level(line.text))

    return list(takewhile(goes_on, islice(around.after(), _REACH)))


def _changes(lines: Iterable[ParsedLine]) -> list[ParsedLine]:
    """The first line taken out and the first put in."""
    firsts: dict[str, ParsedLine] = {}
    for line in lines:
        if sign := _CHANGE.match(line.message):
            firsts.setdefault(sign[0][-1], line)
    return list(firsts.values())


def _meaningful(lines: Iterable[ParsedLine]) -> Iterator[ParsedLine]:
    return (line for line in lines if not kinds.is_filler(line.message))
