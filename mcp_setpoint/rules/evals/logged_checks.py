"""How many checks a failed eval got past, going by what it printed. That is all there is of a program that it calls."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_PASSED = re.compile(
    r"^[\s\[(=>*+-]*(?:[✓✔✅√]|(?:ok|pass(?:ed)?|success)\b)"
    r"|(?:[✓✔✅√]|\b(?:ok|pass(?:ed)?|done|succe(?:ss|eded)))[\s\])!.]*(?:[(\[][^()]*[)\]])?$"
    r"|^\s*(?:step|check|test|case)\b[^:]*: *(?:ok|pass(?:ed)?)\b",
    re.IGNORECASE,
)
_BEGUN = re.compile(
    r"^[\s\[(=>*#-]*(?:(?:step|stage|phase|check|case|scenario|test|checking|testing|verifying|running)\b|\d+/\d+\W)"
    r"|^\s*(?:==+>|-+>) ",
    re.IGNORECASE,
)
_FAILED = re.compile(r"(?i)[✗✘✖❌]|\b(?:fail(?:s|ed|ures?)?|error|missing|wrong|expected|not)\b")
_STARTS_AS_PASSED = re.compile(r"(?i)^\W*(?:[✓✔✅√]|(?:ok|pass(?:ed)?)\b(?![:=] *\d+\b))")
_SAYS_NOTHING = re.compile(  # a wait, a request, a quoted log, our own words, or a test that was left out
    r"(?i)\b(?:attempt|retry|retrying|try|again|waiting|poll|polling|pending)\b"
    r"|\b\d{3} OK\b|^\s+\| |^setpoint: |# *skip"
)
_TOTAL = re.compile(
    r"(?i)(?:^|[:,;.=(] *)(\d{1,6})(?: ?(?:/|of) ?\d+)?(?: (?:checks?|tests?|steps?|cases?))? pass(?:ed|ing)\b"
    r"|\bpass(?:ed)?[:=] *(\d{1,6}) *(?:$|[,/;]|\bfail)"
)
_RAN = re.compile(
    r"^(?:Ran (\d{1,6}) tests? in |(\d{1,6}) (?:examples?|tests?|runs?), )"
)  # unittest; RSpec and its like
_NOT_PASSED = re.compile(r"\b(?:failures|errors|skipped)=(\d{1,6})|, (\d{1,6}) (?:failure|error|pending|skip)")
_INCIDENTAL = re.compile(r"\d+:\d\d[:.\d]*|\b[0-9a-f-]{8,}\b|\d+(?:\.\d+)? ?m?s\b|\d{4,}")
_STEP_OR_TURN = re.compile(
    r"(?i)(\b(?:step|stage|phase|case|scenario|test)\W*\d+|^\W*check \d+(?=\W+(?:ok|pass)))|\d+|\.+"
)
# Quicker than the patterns above, so that a long log is soon read.
_ANY_MARK = re.compile("✓|✔|✅|√|ok|pass|done|succe|✗|✘|✖|❌|fail|error|missing|wrong|expected|not")
_LONGEST_LINE = 300


class Logged(NamedTuple):
    marked: int  # the different lines that say that a check held, or that begin a step which another followed
    total: int  # as a summary gives it: "3 passed, 2 failed"


def count_logged(lines: Iterable[str]) -> Logged:
    telling = [line for line in lines if len(line) <= _LONGEST_LINE and _may_tell(line)]
    return Logged(_marked_in(telling), _total_in(telling))


def _may_tell(line: str) -> bool:
    return bool(_ANY_MARK.search(line.lower()) or _BEGUN.match(line) or _RAN.match(line))


def _marked_in(lines: Iterable[str]) -> int:
    passed: set[str] = set()
    begun: str | None = None
    for line in lines:
        if _TOTAL.search(line) or (_SAYS_NOTHING.search(line) and not line.startswith("✓ ")):
            continue
        if _is_failure(line):
            begun = None
        elif _PASSED.search(line):
            is_bare = len(line.split()) == 1  # as "ok" is, under the heading of its step
            passed.add(begun if begun and is_bare else _check_named_by(line))
            begun = None
        elif _BEGUN.search(line):
            step = _check_named_by(line)
            if begun and begun != step:
                passed.add(begun)
            begun = step
    return len(passed)


def _total_in(lines: Iterable[str]) -> int:
    """By the last summary. Some give only how many ran, and then how many of those did not pass."""
    total = ran = 0
    for line in lines:
        if found := _RAN.match(line):
            ran = int(found[1] or found[2])
        if (summary := _TOTAL.search(line)) and not _SAYS_NOTHING.search(line):
            total = int(summary[1] or summary[2])
        elif ran and (not_passed := _NOT_PASSED.findall(line)):
            total = max(ran - sum(int(after or before) for after, before in not_passed), 0)
            ran = 0
    return total


def tells_of_a_check(line: str) -> bool:
    return not _is_failure(line) and bool(_PASSED.search(line) or _BEGUN.search(line))


def _check_named_by(line: str) -> str:
    """Lines that differ only by a number are the turns of one poll, unless it names a step or they open with a mark."""
    line = _INCIDENTAL.sub("", line)
    return line if _STARTS_AS_PASSED.search(line) else _STEP_OR_TURN.sub(r"\1", line)


def _is_failure(line: str) -> bool:
    """A check that holds may be about one: "ok 3 - rejects a wrong password"."""
    return bool(_FAILED.search(line)) and not _STARTS_AS_PASSED.search(line)
