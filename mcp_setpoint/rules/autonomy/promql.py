"""Putting arguments into the owner's PromQL. An argument is a label's value there, and never syntax.

This reads only as much of the language as tells where a string is, and whether it belongs to a label matcher.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError

_TOKEN = r"""(?sx)
    (?P<blank> \s+ | \#[^\r\n]* )
  | (?P<string> "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | `[^`]*` )
  | \$\{[^}]*\} | \$\w* | =~ | !~ | != | .
"""
_PLACEHOLDER = r"\$(?:(?P<bare>[^\W\d]\w*)|\{(?P<braced>[^}]*)\}?)"
_ESCAPE = r"(?s)\\(?:(?P<octal>[0-3][0-7]{2})|(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(?P<other>.))"
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_REGEX_OPERATORS = ("=~", "!~")
_OPERATORS = ("=", "!=", *_REGEX_OPERATORS)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# The parts of a regular expression, within which a group would not be one: \Q...\E, an escape and a set.
_REGEX_PART = r"(?s)\\Q.*?\\E|\\[^Q]|\[\^?+\]?+(?>(?:\[:\^?\w+:\]|\\.|[^\]\\])*)\]"
_AS_A_LABEL = 'An argument can only be a label\'s value, as in {service="$service"}. Write the rest out.'


class _Slot(NamedTuple):
    """Where an argument goes."""

    name: str
    in_regex: bool


class _Token(NamedTuple):
    text: str
    is_string: bool
    operator: str | None  # for the string of a label matcher


def arguments_in(query: str) -> list[str]:
    """Refuses a query that has a placeholder anywhere but in a label matcher's string."""
    return sorted({piece.name for piece in _pieces(query) if isinstance(piece, _Slot)})


def filled(query: str, values: Mapping[str, str]) -> str:
    texts = []
    for piece in _pieces(query):
        if isinstance(piece, str):
            texts.append(piece)
        elif piece.in_regex:
            texts.append(_escaped(_as_regex(values[piece.name])))
        else:
            texts.append(_escaped(values[piece.name]))
    return "".join(texts)


def _as_regex(value: str) -> str:
    """In a group, so that a `?` after the placeholder applies to the whole value."""
    literal = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value)
    return f"(?:{literal})"


def _escaped(text: str) -> str:
    """For a string in single or double quotes."""
    return re.sub(r"""["'\\]|[^ -~]""", _escape_of, text)


def _escape_of(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _pieces(query: str) -> Iterator[str | _Slot]:
    groups = re.findall(r"\(\?P?<(\w+)>", query)  # label_replace refers to these as $name
    for token in _tokens(query):
        if token.operator:
            yield from _matcher_pieces(token)
            continue
        if token.is_string:
            _refuse_placeholders(token.text, groups)
        elif token.text.startswith("$"):
            raise _misplaced(token.text)
        yield token.text


def _tokens(query: str) -> Iterator[_Token]:
    awaited: list[str] = []  # the closing brackets, innermost last
    previous = ""
    for found in re.finditer(_TOKEN, query):
        text, is_string = found[0], found["string"] is not None
        if text in ('"', "'", "`"):
            raise SetpointError(f"A string that begins with {text} is not closed.", "Add its closing quote.")
        if text in _CLOSERS:
            awaited.append(_CLOSERS[text])
        elif text in _CLOSERS.values() and (not awaited or awaited.pop() != text):
            raise SetpointError(f"A {text} closes nothing.", "Check the brackets.")
        if is_string:
            _meaning(text[1:-1], text[0])
        is_matcher = is_string and awaited[-1:] == ["}"] and previous in _OPERATORS
        yield _Token(text, is_string, previous if is_matcher else None)
        if not found["blank"]:
            previous = text
    if awaited:
        raise SetpointError(f"A {awaited[-1]} is missing.", "Check the brackets.")
    if not previous:
        raise SetpointError("There is no expression in it.", "Write one that gives a single number.")


def _meaning(written: str, quote: str) -> str:
    """The text that the inside of a string stands for."""

    def character(escape: re.Match[str]) -> str:
        if escape["octal"]:
            return chr(int(escape["octal"], 8))
        if escape["hex"] and int(escape["hex"][1:], 16) <= 0x10FFFF:
            return chr(int(escape["hex"][1:], 16))
        if escape["other"] in ("\\", quote, *_CONTROLS):
            return _CONTROLS.get(escape["other"], escape["other"])
        raise SetpointError(f"PromQL has no escape {escape[0]}.", "Double the backslash, or use backticks as quotes.")

    return written if quote == "`" else re.sub(_ESCAPE, character, written)


def _matcher_pieces(token: _Token) -> Iterator[str | _Slot]:
    """Backticks cannot hold every value, so such a string is written again in double quotes."""
    quote, inside = token.text[0], token.text[1:-1]
    in_regex = token.operator in _REGEX_OPERATORS
    new_quote, respell = ('"', _escaped) if quote == "`" else (quote, str)
    yield new_quote
    position = 0
    for found in re.finditer(_PLACEHOLDER, inside):
        if in_regex and not _is_placeholder_in_regex(found[0], _meaning(inside[: found.start()], quote)):
            continue
        yield respell(inside[position : found.start()])
        yield _Slot(_name_of(found), in_regex)
        position = found.end()
    yield respell(inside[position:])
    yield new_quote


def _is_placeholder_in_regex(placeholder: str, before: str) -> bool:
    """After a backslash, the dollar sign stands for itself."""
    unfinished = re.sub(_REGEX_PART, "_", before)
    if unfinished.endswith("\\"):
        return False
    if re.search(r"\[|\\Q|\{[\d,]*\Z|\(\?[\w<-]*\Z", unfinished):
        raise SetpointError(
            f"{placeholder} stands in a set, a count, flags or \\Q of a regular expression, where it is no value.",
            "Move it out. If you mean a dollar sign, write \\x24.",
        )
    return True


def _name_of(found: re.Match[str]) -> str:
    name = found["bare"] or found["braced"]
    if name.startswith("__"):
        raise _misplaced(found[0])
    if not re.fullmatch(r"\$\w+|\$\{[\w-]+\}", found[0]):
        raise SetpointError(
            f"{found[0]} is not a placeholder.", "Write $name or ${name}, with no format: the value is escaped for you."
        )
    return name


def _refuse_placeholders(string: str, groups: list[str]) -> None:
    """In label_replace, `$1`, `${1}` and a group's name are its own, and `$$` is a dollar sign."""
    for found in re.finditer(_PLACEHOLDER, string.replace("$$", "").replace("\\$", "")):
        name = found["bare"] or found["braced"]
        if not name.isdigit() and name not in groups:
            raise _misplaced(found[0])


def _misplaced(placeholder: str) -> SetpointError:
    if placeholder.lstrip("${").startswith("__"):
        return SetpointError(f"Only Grafana knows {placeholder}.", "Write its value out, such as 5m for an interval.")
    return SetpointError(f"{placeholder} is not inside a label matcher's string.", _AS_A_LABEL)
