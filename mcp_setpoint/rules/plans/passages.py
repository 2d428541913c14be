"""Cuts a Markdown plan into a flat run of passages. It knows layout, and nothing of what counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from mcp_setpoint.rules.plans.lettered import as_markdown_lists

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


class Kind(Enum):
    HEADING = auto()
    RULE = auto()
    OPENING_TAG = auto()
    CLOSING_TAG = auto()
    ITEM = auto()
    PROSE = auto()
    CODE = auto()
    TOO_DEEP = auto()  # where Markdown's parser gives up
    ROW = auto()


@dataclass(frozen=True, slots=True)
class Passage:
    kind: Kind
    text: str
    line: int
    depth: int = 0  # a heading's level, or the number of lists around anything else
    cells: tuple[tuple[str, str], ...] = ()  # a row's column names and values
    language: str = ""
    number: str = ""  # of an item in a numbered list, as it is typed


MOST_LISTS = 30  # one inside another
_MOST_LEVELS = 2 * MOST_LISTS + 2  # a list and its item are one each
_FRONT_MATTER = re.compile(r"\A\s*+(---|\+\+\+) *\n(?=[\w\"-]+ *[:=]|# *\w.*\n[\w-]+:)(?s:.*?)\n\1 *$", re.M)
_COMMENT_OR_CODE = re.compile(
    r"^[ \t]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)"
    r"|`[^`\n]*`|(?P<comment><!--(?s:.*?)(?:-->|\Z))",
    re.MULTILINE,
)
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200a\u202f]")
_INVISIBLE = re.compile(r"[\u200b\u2060\ufeff]")
_TAG_OR_CODE = re.compile(r"`[^`\n]*`|<(?P<closing>/?)(?P<name>[A-Za-z][\w-]*+)(?: [\w-]+=[^<>]*+)?>")
# Markdown pads every row to the header's width, so a very wide table costs far more than its size.
_WIDE_TABLE_RULE = re.compile(r"^[ \t>|]*+(?:[ :-]++\|){16}[ :|-]*+$", re.MULTILINE)
_STARTS_AFRESH = re.compile(
    r"\*\*|__|[^\w\s`(\"'<\[]+ |[A-Z][\w -]{0,30}:(?: |$)|(?:Given|When|Then|And|But|GIVEN|WHEN|THEN|AND)\b"
)


def read_passages(text: str) -> list[Passage]:
    """The plan's passages in order, without its front matter and comments. Lines must end in LF."""
    text = _WIDE_TABLE_RULE.sub("", _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text)))
    text = _FRONT_MATTER.sub(_line_ends, text, count=1)
    text = _COMMENT_OR_CODE.sub(lambda found: _line_ends(found) if found["comment"] else found[0], text)
    without_code = _COMMENT_OR_CODE.sub(lambda found: _line_ends(found) if found["fence"] else found[0], text)
    text = as_markdown_lists(text, without_code)
    tags = {tag["name"] for tag in _TAG_OR_CODE.finditer(text) if tag["closing"]}
    return list(_passages(_markdown().parse(text), tags))


def left_open(text: str) -> tuple[int, str] | None:
    """The line of a comment or a code block that nothing closes, and all that it takes in."""
    for found in _COMMENT_OR_CODE.finditer(text):
        opening, closing = (found["fence"], found["fence"]) if found["fence"] else ("<!--", "-->")
        inside = found[0].lstrip().removeprefix(opening)
        if (found["fence"] or found["comment"]) and not inside.endswith(closing):
            return text.count("\n", 0, found.start()) + 1, inside
    return None


def wide_headers(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line and the column names of each table that is too wide to be read as one."""
    text = _COMMENT_OR_CODE.sub(_line_ends, text)
    for number, (header, rule) in enumerate(pairwise(text.split("\n")), 1):
        if _WIDE_TABLE_RULE.fullmatch(rule):
            yield number, [name.strip(" *_").lower() for name in header.split("|")]


def split_prose(text: str, line: int, depth: int, kind: Kind = Kind.PROSE) -> Iterator[Passage]:
    """Join wrapped lines, but start a new passage at each label or Gherkin step."""
    runs: list[tuple[int, list[str]]] = []
    for number, raw in enumerate(text.split("\n"), line):
        if not (words := raw.strip()):
            continue
        if not runs or _STARTS_AFRESH.match(words) or runs[-1][1][-1].endswith((":", ":**")):
            runs.append((number, []))
        runs[-1][1].append(words)
    for number, lines in runs:
        yield Passage(kind, " ".join(lines), number, depth)
        kind = Kind.PROSE


def _line_ends(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and the server starts without reading a plan

    # Plans put Markdown inside their own tags and indent it freely, so neither HTML nor indentation
    # may turn it opaque. Inline markup stays as typed: it is the slow half of parsing, and is not needed.
    markdown = MarkdownIt("commonmark", {"maxNesting": _MOST_LEVELS})
    return markdown.enable("table").disable(["html_block", "code", "reference", "inline"])


def _passages(tokens: list["Token"], tags: set[str]) -> Iterator[Passage]:
    depth = 0
    columns: list[str] = []
    for index, token in enumerate(tokens):
        line = token.map[0] + 1 if token.map else 0
        if token.nesting > 0 and token.level >= _MOST_LEVELS - 1:
            yield Passage(Kind.TOO_DEEP, "", line)
        match token.type:
            case "list_item_open" | "list_item_close":
                depth += token.nesting
            case "heading_open":
                yield from _heading(token, tokens[index + 1].content, line, tags)
            case "paragraph_open":
                yield from _paragraph_after(
                    tokens[index - 1], Passage(Kind.PROSE, tokens[index + 1].content, line, depth), tags
                )
            case "fence":
                yield Passage(Kind.CODE, token.content, line + 1, depth, language=token.info.strip().lower())
            case "hr":
                yield Passage(Kind.RULE, "", line)
            case "tr_open" if tokens[index - 1].type == "thead_open":
                columns = _cells(tokens, index)
            case "tr_open":
                yield from _row(columns, _cells(tokens, index), line, depth, tags)


def _heading(opening: "Token", text: str, line: int, tags: set[str]) -> Iterator[Passage]:
    """A paragraph that happens to end just above `---` is not the heading that Markdown makes of it."""
    if not opening.markup.startswith("#") and ("\n" in text or "</" in text):
        yield from _paragraph(Passage(Kind.PROSE, text, line), tags)
    else:
        yield Passage(Kind.HEADING, text, line, int(opening.tag[1]))


def _paragraph_after(before: "Token", whole: Passage, tags: set[str]) -> Iterator[Passage]:
    if before.type == "list_item_open":
        whole = replace(whole, kind=Kind.ITEM)
    for passage in _paragraph(whole, tags):
        if passage.kind is Kind.ITEM and before.info:
            passage = replace(passage, number=before.info)
        yield passage


def _paragraph(whole: Passage, tags: set[str]) -> Iterator[Passage]:
    """Split at the tags that the plan closes somewhere; any other `<word>` is part of the text."""
    start, line, kind = 0, whole.line, whole.kind
    for tag in _TAG_OR_CODE.finditer(whole.text):
        if tag["name"] not in tags or tag["name"] in ("a", "b", "code", "em", "i", "kbd", "strong", "sup"):
            continue
        yield from split_prose(whole.text[start : tag.start()], line, whole.depth, kind)
        line += whole.text.count("\n", start, tag.end())
        yield Passage(Kind.CLOSING_TAG if tag["closing"] else Kind.OPENING_TAG, tag["name"], line)
        start, kind = tag.end(), Kind.PROSE
    yield from split_prose(whole.text[start:], line, whole.depth, kind)


def _cells(tokens: list["Token"], row: int) -> list[str]:
    cells = []
    while tokens[row + 1].type != "tr_close":
        cells.append(tokens[row + 2].content)
        row += 3
    return cells


def _row(columns: list[str], cells: list[str], line: int, depth: int, tags: set[str]) -> Iterator[Passage]:
    if cells[0].startswith("</"):  # Markdown takes a closing tag just below a table for one more row
        yield from _paragraph(Passage(Kind.PROSE, cells[0], line, depth), tags)
    else:
        text = " | ".join(filter(None, cells))
        yield Passage(Kind.ROW, text, line, depth, tuple(zip(columns, cells, strict=True)))
