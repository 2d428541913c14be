"""The diffs in a log. Their lines quote what was compared, and so tell of no check."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class _Format(NamedTuple):
    heading: re.Pattern[str]
    line: re.Pattern[str]  # its group is the sign of one that differs


_NORMAL = _Format(re.compile(r"\d+(?:,\d+)?[acd]\d+(?:,\d+)?$"), re.compile(r"([<>])(?: |$)|---$|\\ "))
_UNIFIED = _Format(re.compile(r"@@ -\d[\d,]* \+\d"), re.compile(r"(?!--- |\+\+\+ )([-+])| |\\ |$"))
_OF_ASSERTION = _Format(  # pytest, unittest, Node and Jest
    re.compile(r"AssertionError\b|E {2,}\S|\s*[-+] (?i:expected|actual - expected)\b"),
    re.compile(r"E?\s*([-+]) |E\s|\?|\s(?!\s*[✓✔✅√])|$"),
)
_FORMATS = (_NORMAL, _UNIFIED, _OF_ASSERTION)


class Parted(NamedTuple):
    other_lines: list[str]
    differing: int  # lines. One that was changed shows on both sides, and counts once


def part_from_diffs(lines: Iterable[str]) -> Parted:
    other_lines = []
    removed = added = 0
    within: _Format | None = None
    for line in lines:
        if within and (quoted := within.line.match(line)):
            removed += quoted[1] in ("<", "-")
            added += quoted[1] in (">", "+")
            continue
        within = next((each for each in _FORMATS if each.heading.match(line)), None)
        if within is None:
            other_lines.append(line)
    return Parted(other_lines, max(removed, added))
