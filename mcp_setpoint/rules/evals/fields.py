"""Finds the keys and values in a README's prose, as in `**Timeout**: 240s`. It knows layout, and no key's meaning."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_NAME = r"[A-Za-z][\w -]{0,30}?(?: ?[(\[][^()\[\]]{1,30}[)\]]|(?:, |/)[a-z]{1,12}|\?)?"
_OPENING = re.compile(r"(?:[^\w*`\"'“‘]|\* |\d{1,3}[.)] |\[[ xX]\] |<(?:p|li|sub|small)>){0,16}")
_BOLD_KEY = rf"(?:\*\*|__)\*?{_NAME} ?(?::|\*?(?:\*\*|__) ?:)"
_STARTS_WITH_BOLD_KEY = re.compile(_BOLD_KEY)
_WITH_COLON = re.compile(rf"[*_]*(?P<name>{_NAME})[*_ ]*(?P<mark>[:=])(?P<value>.*)")
_WITHOUT_COLON = re.compile(rf"(?:\*\*|__)(?P<name>{_NAME})(?:\*\*|__)(?: [-–—] )?(?P<value>.*)")
_WITHOUT_MARKS = re.compile(r"(?P<name>Timeout)(?: [-–—])? (?P<value>\d\S*(?: \w+)?) *$")
_CELL_NAME = re.compile(rf"[*_]*(?P<name>{_NAME})[*_: ]*")

# Where a further field of a line may begin. What is in brackets is a remark.
_BREAK = re.compile(
    rf"\((?!{_BOLD_KEY})[^()]*\)"
    rf"|(?P<separator>[·•∙⋅]|<br ?/?>|\|(?= *(?:$|\*\*|__|{_NAME}:)))"
    rf"|(?P<after_stop>(?:(?<!e\.g)(?<!i\.e)[.;!–—] | - |\()(?={_BOLD_KEY}))"
    rf"|(?P<after_comma>(?:[,;] | {{2}}|\t)(?={_BOLD_KEY}|(?:Timeout|Isolation):))"
    rf"|(?P<after_word>[ ,;\t](?={_BOLD_KEY}))"
    rf"|(?P<plain>[ ,;\t](?=(?i:timeout|isolation|expected outcome|optional|judged by):))"
)
_SETTING = re.compile(r"[*_]*(?:timeout|isolation|expected outcome|optional|judged by)\b", re.IGNORECASE)
_ASIDE = re.compile(r"[*_]*(?:note|example|tip|hint|warning|purpose|description|why|todo)s?\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`[^`]*`")
_MARKS_OF_KEY = re.compile(r"\*\*|__|\||[A-Za-z]:")
_HTML_BOLD = re.compile(r"</?(?:b|strong)>")
_UNIT_AFTER_BOLD = re.compile(r"(\*\*|__)( ?\([^()]{1,30}\))(?= ?[:|])")  # **Timeout** (seconds):
_MAY_HOLD_ONE = re.compile(r"[:：=|]|##|\*\*|__|<b>|<strong>|Timeout")
_HEADING_OR_CHECKBOX = re.compile(r"#|\s*[-*+] \[[ xX]\] ")
_HTML_CELL_EDGE = re.compile(r"(?:</?t[dhr]> *)+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t>|:-]+")
_COUNTING_COLUMN = re.compile(r"status|code|http|exit|count|retries|attempts", re.IGNORECASE)


class Field(NamedTuple):
    line: int
    name: str
    value: str
    is_loose: bool = False  # prose is often laid out like this too, as with a heading or a table's cell


def fields_in(lines: Sequence[str]) -> Iterator[Field]:
    lines = [_HTML_CELL_EDGE.sub("|", line) if "<t" in line else line for line in lines]
    for index, line in enumerate(lines):
        if not _MAY_HOLD_ONE.search(line):
            continue
        for name, value, is_loose in _pairs(line):
            yield Field(index + 1, name, value, is_loose)
            if not value:
                yield _below(lines, index, name)
    for start, rows in _tables(lines):
        yield from _in_table(start, rows)


@functools.lru_cache(maxsize=512)  # a suite's READMEs share most of these lines
def _pairs(line: str) -> list[tuple[str, str, bool]]:
    pairs = []
    is_row = line.lstrip().startswith("|")
    is_loose = is_row or bool(_HEADING_OR_CHECKBOX.match(line))
    line = _plain_marks(line)
    pieces = list(_pieces(line.replace("|", "·") if is_row else line))
    if line.startswith("# "):  # the eval's title, which may be any criterion's words
        del pieces[0]
    for piece in pieces:
        if found := _WITH_COLON.match(piece):
            pairs.append((found["name"], _bare(found["value"]), is_loose or found["mark"] == "="))
        elif found := _WITHOUT_COLON.match(piece) or _WITHOUT_MARKS.match(piece):
            pairs.append((found["name"], _bare(found["value"]), True))
        elif line.startswith("##") and (found := _CELL_NAME.fullmatch(piece)):
            pairs.append((found["name"], "", True))
    return [(name, value, loose) for name, value, loose in pairs if value or not is_row]


def _plain_marks(line: str) -> str:
    """With one spelling for each mark. A key in backticks is an example."""
    if "`" in line:
        line = _CODE_SPAN.sub(lambda span: "`…`" if _MARKS_OF_KEY.search(span[0]) else span[0], line)
    line = _HTML_BOLD.sub("**", line)
    line = _UNIT_AFTER_BOLD.sub(r"\2\1", line)
    return line.replace("\u2010", "-").replace("\u2011", "-").replace("：", ":")


def _pieces(line: str) -> Iterator[str]:
    """A key opens a line or follows a separator. One in the middle of a sentence is only spoken of."""
    start = _after_opening(line, 0)
    for found in _BREAK.finditer(line, start):
        if found.end() > start and _begins_field(found.lastgroup, line[start : min(found.start(), start + 100)]):
            yield line[start : found.start()]
            start = _after_opening(line, found.end())
    yield line[start:]


def _begins_field(kind: str | None, before: str) -> bool:
    if kind == "after_comma":
        return bool(_WITH_COLON.match(before)) and not _ASIDE.match(before)
    if kind == "after_word":
        is_in_field = _STARTS_WITH_BOLD_KEY.match(before) or _SETTING.match(before)
        return bool(is_in_field) and ":" in before and not _ASIDE.match(before)
    if kind == "plain":
        return bool(_SETTING.match(before)) and ":" in before
    return kind is not None


def _after_opening(line: str, start: int) -> int:
    """Past a bullet, a number, a quote's mark or an emoji."""
    opening = _OPENING.match(line, start)
    return opening.end() if opening else start


def _bare(value: str) -> str:
    value = " ".join(re.sub(r"\*\*|__|`|</\w+>", "", value).split()).strip(" *_,;/|\\")
    return re.sub(r"^[\"'“‘]([^\"'”’]*)[\"'”’]", r"\1", value)


def _below(lines: Sequence[str], index: int, name: str) -> Field:
    """The value of a key that stands alone on its line."""
    for later in range(index + 1, min(index + 3, len(lines))):
        if value := _bare(re.sub(r"^\s*[-*+:>] ", "", _plain_marks(lines[later]))):
            return Field(later + 1, name, value, is_loose=True)
    return Field(index + 1, name, "", is_loose=True)


def _tables(lines: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """Each run of lines with a bar, and the number of its first."""
    start = 0
    for index, line in enumerate([*lines, ""]):
        if "|" not in line:
            if start < index:
                yield start + 1, lines[start:index]
            start = index + 1


def _in_table(start: int, lines: Sequence[str]) -> Iterator[Field]:
    """A key is followed by its value in a row, or stands above it in a table of one row."""
    rows = [_cells(line) for line in lines]
    has_header = len(lines) > 1 and _TABLE_RULE.fullmatch(lines[1]) is not None
    if has_header and len(rows) == 3:
        for cell, value in zip(rows[0], rows[2], strict=False):
            if key := _CELL_NAME.fullmatch(cell):
                yield Field(start + 2, key["name"], _bare(value), is_loose=True)
    holds_counts = has_header and len(rows[0]) > 1 and _COUNTING_COLUMN.search(rows[0][1])
    for index, cells in enumerate(rows):
        is_header = has_header and index == 0
        for cell, value in zip(cells[::2], cells[1::2], strict=False):
            key = _CELL_NAME.fullmatch(cell, _after_opening(cell, 0))
            if key and not (holds_counts and value.isdigit()):
                is_loose = is_header or not cell.startswith(("**", "__"))
                yield Field(start + index, key["name"], _bare(value), is_loose)


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _plain_marks(row).strip(" \t>").strip("|").split("|")]
