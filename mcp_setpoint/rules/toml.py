"""Parsing the TOML that people write, with a refusal that names the line and what is wrong with it."""

import re
import tomllib
from typing import Any

from mcp_setpoint.errors import LimitError, SetpointError
from mcp_setpoint.rules.pasted import NO_BREAK_SPACE

MOST_DEPTH = 100

# What the line has up to the character that was refused, and what to do about that.
_SLIPS = (
    (f"{NO_BREAK_SPACE}$", "That is a no-break space. Type a plain space in its place."),
    (r"[\u200b-\u200f\u2060\ufeff]$", "That is an invisible character. Delete it."),
    (r"[“”„‘’«»]$|[\"'][^\"']*[“”’][^\"']*$", 'TOML has no curly quotes. Type straight ones: "like this".'),
    (r"^`$", "That is Markdown's fence around the settings. Remove it."),
    (r"\r$", "That is a bare carriage return. Save the file with LF or CRLF line ends."),
    (r'"[^"]*\\[^"]{1,2}$', "A backslash in double quotes is an escape. Put the value in single quotes."),
    (r"= *(?:[^\W\d]|[./~$]|[\d.]+ ?[A-Za-z])$", "Put text in quotes, and write true and false in lower case."),
)


def parse_toml(text: str, name: str) -> dict[str, Any]:
    too_deep = LimitError(f"{name} is nested more than {MOST_DEPTH} levels deep.", "Flatten its tables and lists.")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError as error:
        raise toml_refusal(text, name, error) from None
    except ValueError:
        raise SetpointError(f"{name} has a number with too many digits.", "Put it in quotes.") from None
    if _is_too_deep(table):  # dotted keys are parsed without recursion, but nothing else would take them so
        raise too_deep
    return table


def toml_refusal(text: str, name: str, error: tomllib.TOMLDecodeError) -> SetpointError:
    """The line is quoted as Python would, which shows what an editor hides."""
    problem = f"{name} is not valid TOML: {error}."
    lines = text.replace("\r\n", "\n").split("\n")
    if place := re.search(r"at line (\d+), column (\d+)\)$", str(error)):
        line, column = lines[int(place[1]) - 1], int(place[2])
    elif lines[-1].strip():
        line, column = lines[-1], len(lines[-1])
    else:
        return SetpointError(problem, "Close the quote or the bracket that is left open.")
    start = max(0, column - 60)
    remedies = (remedy for slip, remedy in _SLIPS if re.search(slip, line[start:column]))
    return SetpointError(f"{problem} It reads {line[start : column + 40]!r}.", next(remedies, "Correct that line."))


def _is_too_deep(table: dict[str, Any]) -> bool:
    level: list[Any] = [table]
    for _ in range(MOST_DEPTH):
        members: list[Any] = []
        for holder in level:
            members += holder.values() if isinstance(holder, dict) else holder
        level = [member for member in members if isinstance(member, dict | list)]
    return bool(level)
