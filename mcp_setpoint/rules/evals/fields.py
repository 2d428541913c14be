"""Finds the keys and values in a README's prose, as in `**Timeout**: 240s`. It knows layout, and no key's meaning."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_NAME = r"[A-Za-z][\w -]{0,30}?(?: ?[(\[][^()\[\]]{1,30}[)\]]|(?:, |/)[a-z]{1,12}|\?)?"
_OPENING = re.compile(r"(?:\[[ xX]\] |[^\w*`\"'“‘]|\* |\d{1,3}[.)] |<(?:p|li|sub|small)>){0,16}")
_BOLD_KEY = rf"(?:\*\*|__)\*?{_NAME} ?(?::|\*?(?:\*\*|__) ?:)"
_STARTS_WITH_BOLD_KEY = re.compile(_BOLD_KEY)
_WITH_COLON = re.compile(rf"[*_]*(?P<name>{_NAME})[*_ ]*(?P<mark>[:=])(?!//)(?P<value>.*)")
_WITHOUT_COLON = re.compile(rf"(?:\*\*|__)(?P<name>{_NAME})(?:\*\*|__)(?: [-–—] |(?P<verb> is ))?(?P<value>.*)")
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
_FOR_EXAMPLE = re.compile(r"\b(?:example|instance|e\.g\.|i\.e\.|say|like|such as)$", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`[^`]*`")
_MARKS_OF_KEY = re.compile(r"\*\*|__|\||[A-Za-z]:")
_HTML_BOLD = re.compile(r"</?(?:b|strong)>")
_UNIT_AFTER_BOLD = re.compile(r"(\*\*|__)( ?\([^()]{1,30}\))(?= ?[:|])")  # **Timeout** (seconds):
_MAY_HOLD_ONE = re.compile(r"[:：=|#]|\*\*|__|<b>|<strong>|Timeout")
_CHECKBOX = re.compile(r"\s*[-*+] \[[ xX]\] ")
_BULLET = re.compile(r"[\s>]*(?:[-*+•]|\d{1,3}[.)]) ")
_UNDERLINE = re.compile(r" {0,3}(?:={3,}|-{3,}) *")
_END_OF_TITLE = re.compile(r"[(\[]([A-Z][^()\[\]]*)[)\]][ #]*$")
_UNFINISHED = re.compile(r"[^#|]*[\w,`\"'] ?")
_HTML_CELL_EDGE = re.compile(r"(?:</?t[dhr]> *)+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t>|:-]+")


class Field(NamedTuple):
    line: int
    name: str
    value: str
    is_bold: bool = False
    is_loose: bool = False  # prose is often laid out like this too, as with a heading or a table's cell
    in_passing: bool = False  # it is part of a sentence, a title or a checkbox


class Block(NamedTuple):
    """A paragraph, a list or a table."""

    fields: tuple[Field, ...]
    captions: tuple[str, ...]  # what says what it is about: a table's headings, or the line that introduces a list


def blocks_in(lines: Sequence[str]) -> Iterator[Block]:
    lines = [_HTML_CELL_EDGE.sub("|", line) if "<t" in line else line for line in lines]
    _mark_underlined_headings(lines)
    for span in _spans(lines):
        fields = [field for index in span for field in _on_line(lines, index)]
        captions = _introductions(lines, span)
        for start, rows in _tables(lines[span.start : span.stop]):
            fields += _in_table(span.start + start, rows)
            if _has_header(rows):
                captions += _headings(rows)
        if fields:
            yield Block(tuple(fields), tuple(captions))


def _mark_underlined_headings(lines: list[str]) -> None:
    """`Timeout: 5m` above `---` is no heading, but a field above a rule."""
    for index, (line, below) in enumerate(pairwise(lines)):
        if not _UNDERLINE.fullmatch(below) or (index and lines[index - 1].strip()):
            continue
        if "=" in below and _END_OF_TITLE.search(line):
            lines[index : index + 2] = f"# {line}", ""
        elif _CELL_NAME.fullmatch(line):
            lines[index : index + 2] = "", f"## {line}"


def _spans(lines: Sequence[str]) -> Iterator[range]:
    """The lines of each block. A heading is one of its own, and a list may have blank lines."""
    start = end = 0
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        is_in_list = bool(_BULLET.match(lines[start]))
        if _BULLET.match(line):
            goes_on = is_in_list
        else:
            goes_on = index == end and not line.startswith("#") and not lines[start].startswith("#")
        if not goes_on:
            yield range(start, end)
            start = index
        end = index + 1
    yield range(start, end)


def _introductions(lines: Sequence[str], span: range) -> list[str]:
    """The line above the block, if that ends in a colon, and each bullet without a key that has others beneath it."""
    above = "\n".join(lines[max(span.start - 2, 0) : span.start]).rstrip("*_ \n").rpartition("\n")[2]
    found = [above] if above.endswith(":") else []
    for line, below in pairwise(lines[span.start : span.stop]):
        outer, inner = _BULLET.match(line), _BULLET.match(below)
        if outer and inner and inner.end() > outer.end() + 1 and not _fields_of(line):
            found.append(line[outer.end() :])
    return [_bare(line).strip("#: ") for line in found]


def _on_line(lines: Sequence[str], index: int) -> Iterator[Field]:
    if not _MAY_HOLD_ONE.search(lines[index]):
        return
    above = lines[index - 1] if index else ""
    is_wrapped = lines[index].lstrip()[0].isalpha() and _UNFINISHED.fullmatch(above) and not _fields_of(above)
    for field in _fields_of(lines[index]):
        field = field._replace(line=index + 1)
        if is_wrapped and not field.is_bold:
            field = field._replace(in_passing=True)
        yield field
        if not field.value:
            yield _below(lines, field)


@functools.lru_cache(maxsize=512)  # a suite's READMEs share most of these lines
def _fields_of(line: str) -> list[Field]:
    is_row = line.lstrip().startswith("|")
    is_title = line.startswith("# ")
    is_checkbox = bool(_CHECKBOX.match(line))
    is_loose = is_row or is_checkbox or line.startswith("#")
    line = _plain_marks(line)
    pieces = list(_pieces(line.replace("|", "·") if is_row else line))
    if is_title and ":" in pieces[0][0]:
        words, _ = pieces.pop(0)  # they may be any criterion's, so only brackets at their end are read
        if end := _END_OF_TITLE.search(words):
            pieces += _pieces(end[1])
    fields = []
    for piece, in_sentence in pieces:
        field = Field(0, "", "", piece.startswith(("**", "__")), True, in_sentence or is_title or is_checkbox)
        if found := _WITH_COLON.match(piece):
            field = field._replace(is_loose=is_loose or in_sentence or found["mark"] == "=")
        elif found := _WITHOUT_COLON.match(piece):
            field = field._replace(in_passing=field.in_passing or bool(found["verb"]))
        elif not (found := _WITHOUT_MARKS.match(piece)) and line.startswith("#"):
            found = _CELL_NAME.fullmatch(piece)
        if found:
            fields.append(field._replace(name=found["name"], value=_bare(found.groupdict().get("value", ""))))
    return [field for field in fields if field.value or not is_row]


def _plain_marks(line: str) -> str:
    """With one spelling for each mark. A key in backticks is an example."""
    if "`" in line:
        line = _CODE_SPAN.sub(lambda span: "`…`" if _MARKS_OF_KEY.search(span[0]) else span[0], line)
    line = _HTML_BOLD.sub("**", line)
    line = _UNIT_AFTER_BOLD.sub(r"\2\1", line)
    return line.replace("\u2010", "-").replace("\u2011", "-").replace("：", ":")


def _pieces(line: str) -> Iterator[tuple[str, bool]]:
    """A key opens a line or follows a separator. With each piece comes whether it ends a sentence, after a comma."""
    start, in_sentence = _after_opening(line, 0), False
    for found in _BREAK.finditer(line, start):
        if found.end() <= start:
            continue
        before = line[start : min(found.start(), start + 100)]
        begins_field = _begins_field(found.lastgroup, before)
        ends_sentence = found[0] == ", " and _STARTS_WITH_BOLD_KEY.match(line, found.end())
        if begins_field or (ends_sentence and not _ASIDE.match(before) and not _FOR_EXAMPLE.search(before)):
            yield line[start : found.start()], in_sentence
            start, in_sentence = _after_opening(line, found.end()), not begins_field
    yield line[start:], in_sentence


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


def _below(lines: Sequence[str], key: Field) -> Field:
    """The value of a key that stands alone on its line. The number of a step is none."""
    for number, line in enumerate(lines[key.line : key.line + 2], key.line + 1):
        if re.match(r"\s*\d+[.)] ", line):
            break
        if value := _bare(re.sub(r"^\s*[-*+:>] ", "", _plain_marks(line))):
            return key._replace(line=number, value=value, is_loose=True)
    return key._replace(is_loose=True)


def _tables(lines: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """Each run of lines with a bar, and the number of its first."""
    start = 0
    for index, line in enumerate([*lines, ""]):
        if "|" not in line:
            if start < index:
                yield start + 1, lines[start:index]
            start = index + 1


def _has_header(lines: Sequence[str]) -> bool:
    return len(lines) > 1 and _TABLE_RULE.fullmatch(lines[1]) is not None


def _headings(lines: Sequence[str]) -> list[str]:
    """Markdown demands a header, so some put their first key and value there. Such a value is no heading."""
    cells = [_bare(cell) for cell in _cells(lines[0])]
    if len(cells) == 2 and _SETTING.match(cells[0]) and not cells[1].istitle():
        return cells[:1]
    return [cell for cell in cells if _CELL_NAME.fullmatch(cell)]


def _in_table(start: int, lines: Sequence[str]) -> Iterator[Field]:
    """A key is followed by its value in a row, or stands above it in a table of one row."""
    rows = [_cells(line) for line in lines]
    has_header = _has_header(lines)
    if has_header and len(rows) == 3 and (_SETTING.match(rows[0][0]) or not _SETTING.match(rows[2][0])):
        for cell, value in zip(rows[0], rows[2], strict=False):
            if key := _CELL_NAME.fullmatch(cell):  # any table's headings may be bold, so that says nothing
                yield Field(start + 2, key["name"], _bare(value), is_loose=True)
        if _headings(lines)[1:] and any(map(_SETTING.match, rows[0])):
            return
    for index, cells in enumerate(rows):
        is_header = has_header and index == 0
        for cell, value in zip(cells[::2], cells[1::2], strict=False):
            if key := _CELL_NAME.fullmatch(cell, _after_opening(cell, 0)):
                is_bold = key[0].startswith(("**", "__"))
                yield Field(start + index, key["name"], _bare(value), is_bold, is_loose=is_header or not is_bold)


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _plain_marks(row).strip(" \t>").strip("|").split("|")]
