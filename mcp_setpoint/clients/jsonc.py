"""Editing JSON that may hold comments and trailing commas, so that every other character stays where it is."""

import json
import re
from typing import Any, NamedTuple

JsonPath = tuple[str | int, ...]  # the keys and indexes that lead to a value
BOM, COMMENTS, COMMAS = "byte-order mark", "comments", "trailing commas"

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")  # but not one that follows nothing
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Span(NamedTuple):
    start: int  # of the key, where there is one
    value: int
    end: int


def parse(text: str) -> Any:
    return json.loads(_plain(text))


def is_empty(text: str) -> bool:
    return not _plain(text).strip()


def extensions_used(text: str) -> list[str]:
    """How the text departs from strict JSON."""
    bare = _blank(_COMMENT, text)
    used = {BOM: text.startswith("\ufeff"), COMMENTS: bare != text, COMMAS: _plain(text) != bare}
    return [extension for extension, found in used.items() if found]


def value_at(data: Any, path: JsonPath) -> Any:
    """None where there is nothing."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def put(text: str, path: JsonPath, value: Any) -> str:
    """Set a value, making the objects on the way to it. An index past the end appends."""
    *above, key = path
    if value_at(parse(text), tuple(above)) is None:
        container = [value] if isinstance(key, int) else {key: value}
        return put(text, tuple(above), container)
    holder, members = _locate(text, tuple(above))
    if old := members.get(key):
        return text[: old.value] + json.dumps(value, ensure_ascii=False) + text[old.end :]
    label = "" if isinstance(key, int) else f"{json.dumps(key, ensure_ascii=False)}: "
    return _append(text, holder, max(members.values(), default=None), label, value)


def delete(text: str, path: JsonPath) -> str:
    """Take a value out, and with it whatever then holds nothing, not even a comment."""
    above, key = path[:-1], path[-1]
    holder, members = _locate(text, above)
    gone = members[key]
    start = len(text[: gone.start].rstrip())
    ends_comment = "\n" in text[start : gone.start] and _blank(_COMMENT, text)[start - 1] == " "
    if ends_comment and not re.match(r",?[ \t]*\r?\n", text[gone.end :]):
        start = gone.start  # or the comment would swallow the rest of this line
    rest = text[:start] + text[gone.end :]

    comma = _comma_after(text, gone.end)
    earlier_ends = [span.end for span in members.values() if span < gone]
    if comma is None and earlier_ends:
        comma = _comma_after(text, max(earlier_ends))
    if comma is not None:
        if comma >= gone.end:
            comma -= gone.end - start
        rest = rest[:comma] + rest[comma + 1 :]

    removed = len(text) - len(rest)
    inside = rest[holder.value + 1 : holder.end - 1 - removed]
    if above and not inside.strip():
        return delete(rest, above)
    return rest


def _append(text: str, holder: _Span, last: _Span | None, label: str, value: Any) -> str:
    at = len(text[: holder.end - 1].rstrip())
    one_line = "\n" not in text[at : holder.end]
    if one_line and text[holder.value + 1 : at]:
        member = f" {label}{json.dumps(value, ensure_ascii=False)}"
    else:
        indent = _indent(text)
        outer = _margin(text, holder.value)
        margin = outer + indent
        if last and "\n" in text[holder.value : last.start]:
            margin = _margin(text, last.start)
        member = f"\n{label}{json.dumps(value, indent=indent, ensure_ascii=False)}".replace("\n", f"\n{margin}")
        if one_line:
            member += f"\n{outer}"
    if last is None:
        return text[:at] + member + text[at:]
    if _comma_after(text, last.end) is not None:
        return f"{text[:at]}{member},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{member}{text[at:]}"


def _indent(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "


def _locate(text: str, path: JsonPath) -> tuple[_Span, dict[str | int, _Span]]:
    plain = _plain(text)
    start = _skip(plain, 0)
    span = _Span(start, start, len(plain.rstrip()))
    for step in path:
        span = _members(plain, span)[step]
    return span, _members(plain, span)


def _members(plain: str, holder: _Span) -> dict[str | int, _Span]:
    members: dict[str | int, _Span] = {}
    start = _skip(plain, holder.value + 1)
    while start < holder.end - 1:
        if plain[holder.value] == "{":
            key, key_end = _DECODER.raw_decode(plain, start)
            value = _skip(plain, key_end)
        else:
            key = len(members)
            value = start
        _, end = _DECODER.raw_decode(plain, value)
        members[key] = _Span(start, value, end)
        start = _skip(plain, end)
    return members


def _skip(plain: str, at: int) -> int:
    gap = _GAP.match(plain, at)
    return gap.end() if gap else at


def _comma_after(text: str, at: int) -> int | None:
    rest = _blank(_COMMENT, text)[at:].lstrip()
    return len(text) - len(rest) if rest.startswith(",") else None


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]


def _plain(text: str) -> str:
    """Strict JSON, with everything at the same line and column."""
    return _blank(_TRAILING_COMMA, _blank(_COMMENT, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
