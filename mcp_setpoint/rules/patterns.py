"""Patterns as people type them, for paths, commands and tools. One that guards nothing looks as if it did.

So a pattern that is being applied is understood or refused (`clean_…`). One that is in force already, from an earlier
release or a team server, cannot be refused: it guards what it says and also what was plainly meant (`meant_…`).
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.globs import ESCAPED, SET, alternatives, expand_braces

_ByType = dict[str, list[str]]

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_HOME = r"^(?:\$HOME|\$\{HOME\}|%USERPROFILE%)(?=/|$)"
_PATH_RULE = r"^(?:Edit|Write|Read)\((.*)\)$"  # of Claude Code's permissions
_PATH_ESCAPE = r"\\[\[\]{}(),;|!$' ]"
_PATH_GAP = r"(?<=\*\*) +|(?<=/\*) +|(?<=/) +| +(?=\*[*.])"  # between two patterns, as no name has such a space
_REGEX_PATH = r"^\^|\$$|\.\*\\\.|\.\+"
_EATEN_BY_TOML = str.maketrans({"\t": "/t", "\b": "/b", "\f": "/f", "\n": "/n", "\r": "/r"})  # as in "src\tests"
# As in `npm publish* yarn publish*` and `git push* git tag*`. With no word repeated, it may well be one command.
_COMMANDS_IN_A_ROW = r" (\w+\*) .* \1|^(\w+) .*\w\* (?:or |and )?\2 "
_ASSIGNMENTS = r"^(?:\w+=\S* +)+"

_SEVERAL = "holds several patterns, or a character that separates them"
_REGEX = "is written as a regular expression, and this takes a glob"
_NEGATED = "begins with !, but a pattern cannot make an exception"
_QUOTED = "holds quotes, which would be matched as they stand"

# What is looked for outside sets and escapes, and what it shows.
_PATH_FAULTS = {
    r"^!": _NEGATED,
    rf"{_REGEX_PATH}|\||!\(": _REGEX,
    r"\\|^[A-Za-z]:/": "is written as on Windows, but folders are separated by /",
    f"^[{_QUOTES}]": _QUOTED,
    _PATH_RULE: "is a rule for Claude Code, and this takes only the path",
    r"\$\{|\$[A-Z_]{2,}\b|%[A-Z_]{2,}%": "holds a variable, which nothing expands",
    f"[,;]|{_PATH_GAP}": _SEVERAL,
}
_COMMAND_FAULTS = {
    r"^!": _NEGATED,
    r"^\^|\$$|[\w )]\.[*+]|\\[sSdwb.]\W|\(.*\|.*\)": _REGEX,
    r"\\": "holds a backslash, which neither escapes nor separates folders here",
    r"[,;|&<>]": "holds a separator or a shell operator, but each command of a line is matched by itself",
    f"[{_QUOTES}]": "holds quotes, which the shell takes off before a command is matched",
    r"\$": "holds a variable, but a command is matched once its variables have their values",
    r"[()]": "holds parentheses, which group nothing here",
    _COMMANDS_IN_A_ROW: _SEVERAL,
    _ASSIGNMENTS: "begins with an assignment, but a command is matched from its program on",
    r"^mcp__": "names a tool, which belongs under `tools`",
    r"^[^*\s]\S*/(?:[*?]|\s|$)": "names a folder, but a program is matched by its name alone",
}
_TOOL_FAULTS = {
    r"^!": _NEGATED,
    r"^Bash\(": "names a shell command, which belongs under `commands`",
    r"[|^$+\\]": _REGEX,
    r"[,;\s]": _SEVERAL,
    f"[{_QUOTES}]": _QUOTED,
    r"[^\w.:/*?-]|^[\W_]*(?<![*?])$": "can match no tool's name",
    r"^mcp__setpoint__": "names this server's own tools, which are never guarded",
}


def clean_path(written: str) -> str:
    pattern = _tidy_path(written)
    _refuse_malformed(written, pattern, _PATH_ESCAPE, meant_paths)
    for each in expand_braces(pattern):
        plain = _without(f"{_PATH_ESCAPE}|{SET}", each)
        _refuse_faults(written, plain, _PATH_FAULTS, meant_paths)
    alternatives(pattern)  # refuses too many
    return pattern


def clean_commands(written: str) -> list[str]:
    """As fnmatch takes them, for a command that is spelt from its program's name on, with single spaces."""
    pattern = _without_rule(re.sub(r"[^\S\r\n]+", " ", written).strip())
    _refuse_malformed(written, pattern, None, meant_commands)
    cleaned = []
    for each in expand_braces(pattern):
        command = re.sub(_HOME, "~", " ".join(each.split()))
        _refuse_faults(written, _without(SET, command), _COMMAND_FAULTS, meant_commands)
        cleaned += _command_readings(command)
    return _distinct(cleaned)


def clean_tools(written: str) -> list[str]:
    pattern = written.strip()
    _refuse_malformed(written, pattern, None, meant_tools)
    cleaned = []
    for each in map(str.strip, expand_braces(pattern)):
        _refuse_faults(written, _without(SET, each), _TOOL_FAULTS, meant_tools)
        cleaned += _tool_readings(each)
    return _distinct(cleaned)


def _refuse_malformed(written: str, pattern: str, escape: str | None, meant: Callable[[str], list[str]]) -> None:
    if not pattern.strip("{,} "):
        raise SetpointError(f"{written!r} is empty.", "Remove it.")
    if "\n" in pattern or "\r" in pattern:
        raise _refusal(written, _SEVERAL, meant)
    if not pattern.isprintable():
        raise _refusal(written, "holds a character that cannot be seen", meant)
    unescaped = _without(escape, pattern) if escape else pattern
    if any(unescaped.count(opening) != unescaped.count(closing) for opening, closing in ("[]", "{}")):
        raise _refusal(written, "has a bracket or a brace without its other half", meant)
    if any(first > last for first, last in re.findall(r"\[[!^]?(\w)-(\w)\]", unescaped)):
        raise _refusal(written, "has a range that runs backwards", meant)
    if re.search(r"\.\{\w+\}$", unescaped):
        raise _refusal(written, "has braces around a single choice, which would be matched as they stand", meant)


def _refuse_faults(written: str, plain: str, faults: dict[str, str], meant: Callable[[str], list[str]]) -> None:
    for sign, fault in faults.items():
        if re.search(sign, plain):
            raise _refusal(written, fault, meant)


def _refusal(written: str, fault: str, meant: Callable[[str], list[str]]) -> SetpointError:
    guesses = [f'"{guess}"' for guess in meant(written) if guess != written.strip() and "\\" not in guess]
    remedy = "Give one pattern a string. A character that is meant as it stands goes in brackets, as in [,]."
    if guesses:
        remedy = f"Did you mean {', '.join(guesses[:5])}? {remedy}"
    return SetpointError(f"{written!r} {fault}.", remedy)


def meant_paths(stored: str) -> list[str]:
    text = _visible(stored)
    readings = [_tidy_path(stored), *_listed_paths(text)]
    if not re.search(_REGEX_PATH, text):  # else its backslashes are a regular expression's
        as_on_windows = _visible(stored.strip().translate(_EATEN_BY_TOML)).replace("\\", "/")
        readings += _listed_paths(as_on_windows)
    return _distinct(map(_bounded, readings))


def _listed_paths(text: str) -> list[str]:
    paths = []
    for listed in _split(f"[,;|\r\n]|{_PATH_GAP}", _alternation_as_braces(text)):
        piece = listed.strip(f" {_QUOTES}")
        piece = re.sub(_PATH_RULE, r"\1", piece)
        piece = re.sub(r"^\$\{?(?:PWD|REPO_ROOT|CLAUDE_PROJECT_DIR)\}?/", "./", piece)
        piece = re.sub(r"\.\{(\w+)\}$", r".\1", piece)
        if re.search(_REGEX_PATH, piece):
            piece = _regex_as_glob(piece, "**")
        paths.append(_tidy_path(piece))
    return paths


def meant_guards(commands: _ByType, tools: _ByType, environment: Mapping[str, str]) -> tuple[_ByType, _ByType]:
    """A command that was listed among the tools is still a command, and the other way round."""
    as_commands: _ByType = {}
    as_tools: _ByType = {}
    for name in commands | tools:
        for stored in commands.get(name, ()):
            as_commands.setdefault(name, []).extend(meant_commands(stored))
            if stored.strip().startswith("mcp__"):
                as_tools.setdefault(name, []).extend(meant_tools(stored))
        for stored in tools.get(name, ()):
            if stored.strip().startswith("Bash("):
                as_commands.setdefault(name, []).extend(meant_commands(stored))
            else:
                as_tools.setdefault(name, []).extend(meant_tools(stored))
    for patterns in as_commands.values():
        patterns += [_with_values(pattern, environment) for pattern in patterns if "$" in pattern]
    return as_commands, as_tools


def _with_values(pattern: str, environment: Mapping[str, str]) -> str:
    """A command is matched once its variables have their values. One that has none here could have any."""

    def value(variable: re.Match[str]) -> str:
        known = environment.get(variable[1])
        return "*" if known is None else re.sub(r"[*?\[]", r"[\g<0>]", known)

    return re.sub(r"\$\{?([A-Za-z_]\w*)\}?", value, pattern)


def meant_commands(stored: str) -> list[str]:
    meant = [" ".join(stored.split())]
    text = _visible(stored)
    if re.search(_COMMANDS_IN_A_ROW, text):
        text = re.sub(r"(?<=\w\*) (?:or |and )?(?=\w)", ",", text)
    for listed in _split(r"[,\r\n]", text):
        line = _alternation_as_braces(_without_rule(listed.strip(f" {_QUOTES}")))
        for piece in _split(r"[;|&]+|\d?[<>].*", line):
            for each in expand_braces(_bounded(piece)):
                meant += _command_readings(_plain_command(each))
    return _distinct(meant)


def _plain_command(typed: str) -> str:
    command = re.sub(f"[{_QUOTES}]", "", _regex_as_glob(typed.strip().removeprefix("$ "), "*"))
    command = re.sub(_ASSIGNMENTS, "", " ".join(command.replace("\\", "/").split()))
    return "" if command.startswith("cd ") else command


def meant_tools(stored: str) -> list[str]:
    meant = [stored.strip()]
    text = re.sub(r"^(?!Bash)(\w+)\([^|]*\)$", r"\1", _visible(stored).strip())  # as in WebFetch(domain:example.com)
    for listed in _split(r"[,;|\s]", _alternation_as_braces(text)):
        for each in expand_braces(_bounded(listed.strip(_QUOTES))):
            meant += _tool_readings(_regex_as_glob(each.strip(), "*").replace("\\", ""))
    return _distinct(meant)


def _tidy_path(written: str) -> str:
    pattern = re.sub(_HOME, "~", written.strip())
    return re.sub(r"\{[^{}]*,[^{}]*\}", lambda braces: re.sub(r" *([{,}]) *", r"\1", braces[0]), pattern)


def _without_rule(pattern: str) -> str:
    return re.sub(r"(?s)^Bash\((.*)\)$", r"\1", pattern).strip()


def _command_readings(command: str) -> list[str]:
    """A program is known by its name alone. `git push:*` is how Claude Code spells `git push`, with any arguments."""
    program, space, arguments = _for_fnmatch(command).partition(" ")
    name = posixpath.basename(program)
    if name[:1] in ("", "*", "?") or (program.startswith("*") and not re.match(r"\*+/", program)):
        name = program
    programs = [program, name] if program.startswith("*") else [name]
    readings = [f"{each}{space}{arguments}" for each in programs]
    prefixes = [each.removesuffix(":*").rstrip() for each in readings if each.endswith(":*")]
    return [*prefixes, *(f"{prefix} *" for prefix in prefixes), *readings]


def _tool_readings(tool: str) -> list[str]:
    """In Claude Code, `mcp__mail` and `mcp__mail__.*` are all of that server's tools."""
    pattern = _for_fnmatch(tool.replace(".*", "*") if "__" in tool else tool)
    is_a_server = re.fullmatch(r"mcp__(?:(?!__)[\w-])+(?:__)?", pattern)
    return [pattern, f"{pattern.rstrip('_')}__*"] if is_a_server else [pattern]


def _for_fnmatch(pattern: str) -> str:
    """Each set is spelt out, since fnmatch knows neither `[^a]` nor `[[:digit:]]`, and tools' names lose hyphens."""

    def spelt_out(found: re.Match[str]) -> str:
        if not re.search(r"^\[\^|\[:|.-.", found[0]):
            return found[0]
        from wcmatch import fnmatch

        negated = found[0][1] in "!^"
        members = f"[{found[0][2:]}" if negated else found[0]
        listed = fnmatch.filter([chr(code) for code in range(32, 127)], members, flags=fnmatch.DOTMATCH | fnmatch.CASE)
        listed.sort(key=lambda character: (character != "]", character == "-", character == "!"))
        return f"[{'!' * negated}{''.join(listed)}]"

    return re.sub(SET, spelt_out, pattern)


def _regex_as_glob(text: str, anything: str) -> str:
    """A regular expression that is tied to the start and not to the end matches whatever follows."""
    glob = re.sub(r"\\s[+*]?", " ", text.removeprefix("^").removesuffix("$")).replace("\\b", "")
    glob = re.sub(r"(?<![*\\])\.[*+]", anything, glob).replace("\\.", ".")
    is_open = text.startswith("^") and not text.endswith("$") and not glob.endswith(("*", "/"))
    return f"{glob}*" if is_open else glob


def _alternation_as_braces(text: str) -> str:
    return re.sub(r"@?\((?:\?:)?([^()]*\|[^()]*)\)", lambda group: f"{{{group[1].replace('|', ',')}}}", text)


def _bounded(pattern: str) -> str:
    """Braces that stand for too many patterns become wildcards, which guard more and never less."""
    try:
        alternatives(pattern)
    except SetpointError:
        return re.sub(r"(?s)\{.*\}", "**", pattern, count=1)
    return pattern


def _split(separator: str, text: str) -> list[str]:
    """At each separator that is outside braces, sets and escapes."""
    pieces = []
    start = 0
    depth = 0
    for found in re.finditer(f"{ESCAPED}|{SET}|[{{}}]|(?P<separator>{separator})", text):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if found["separator"] and depth <= 0:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [*pieces, text[start:]]


def _visible(text: str) -> str:
    """With plain spaces, and without what cannot be seen."""
    spaced = re.sub(r"[^\S\r\n]", " ", text)
    return "".join(character for character in spaced if character.isprintable() or character in "\r\n")


def _without(kept_apart: str, text: str) -> str:
    """A letter stands in for each such part."""
    return re.sub(kept_apart, "x", text)


def _distinct(patterns: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, patterns)))
