"""An eval's settings: the metadata in its README, as in `**Timeout**: 240s`, and its suite.toml.

They are checked by hand, because importing pydantic would add a tenth of a second to every run.
"""

import functools
import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError, nearest
from mcp_setpoint.rules.durations import read_seconds
from mcp_setpoint.rules.evals.covers import Covers as Covers
from mcp_setpoint.rules.evals.covers import take_covers
from mcp_setpoint.rules.globs import literal

_KEY = re.compile(r"(?:\*\*|__)([A-Za-z][A-Za-z -]{0,30}?) ?(?::(?:\*\*|__)|(?:\*\*|__) ?[:|])")
_PLAIN_KEY = re.compile(r"^[-*> ]{0,8}(timeout|isolation|expected outcome|optional|judged by):", re.IGNORECASE)
_NOT_PROSE = re.compile(
    r"^[ \t]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)"
    r"|(?P<span>`[^`\n]*`)|(?<!\\)<!--(?s:.*?)(?:-->|\Z)",
    re.MULTILINE,
)
_HEADING = re.compile(r"^ {0,3}#{1,6}[ \t]+(?P<marked>\S.*)|^(?P<underlined>\S.*)\n={3,}[ \t]*$", re.MULTILINE)
_PARALLEL = re.compile("parallel[- _]safe")
_EXPECTED_FAIL = re.compile("expected[- _]fail")
_YES = re.compile(r"(yes|true)\b")
FILE_NAME = "suite.toml"
# A reader returns the value, or None if it is not what the description asks for.
_Key = tuple[Callable[[Any], Any], str]


class Metadata(NamedTuple):
    timeout: float | None = None
    parallel: bool | None = None
    expected_fail: bool = False
    optional: bool = False
    fault: str | None = None
    by_tests: bool | None = None  # None leaves it to what the script runs
    covers: tuple[Covers, ...] = ()
    title: str = ""  # its first heading


class Service(NamedTuple):
    name: str
    command: str
    ready: str | None = None
    stop: str | None = None
    port_env: str | None = None
    ready_timeout: float = 60.0


class SuiteConfig(NamedTuple):
    folder: str = ""
    timeout: float = 120.0
    parallel: bool = False
    jobs: int = 6
    env: tuple[tuple[str, str], ...] = ()
    lock: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    plan: str | None = None  # as written: see `readings`
    extends: str | None = None  # as written: a folder, from this one
    files: tuple[str, ...] = ()  # every suite.toml that it was read from, its own first
    given: frozenset[str] = frozenset()  # the keys that its own file sets

    def readings(self, pattern: str) -> tuple[str, str]:
        """People write a pattern from where evals start, or from where this file is. Both count."""
        return pattern, posixpath.normpath(f"{literal(self.folder)}/{pattern}")


def read_metadata(text: str) -> Metadata:
    prose = _prose(text)
    covers, other_lines = take_covers(prose)
    values = _values(other_lines)
    timeout = read_seconds(values.get("timeout", ""))
    fault = None
    if "timeout" in values and timeout is None:
        fault = f"README.md gives the Timeout as {values['timeout'][:40]!r}. Write it as 90s or 5m."
    parallel = None
    if "isolation" in values:
        parallel = bool(_PARALLEL.match(values["isolation"]))
    by_tests = None
    if values.get("judged by", "").startswith(("tests", "exit status")):
        by_tests = values["judged by"].startswith("tests")
    return Metadata(
        timeout=timeout,
        parallel=parallel,
        expected_fail=bool(_EXPECTED_FAIL.match(values.get("expected outcome", ""))),
        optional=bool(_YES.match(values.get("optional", ""))),
        fault=fault,
        by_tests=by_tests,
        covers=covers,
        title=_title(prose),
    )


def read_config(text: str, folder: str) -> SuiteConfig:
    place = f"{folder}/{FILE_NAME}"
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = f"{place} is not valid TOML: {error}.{quoted_line(text, error)}"
        raise SetpointError(problem, "Correct that line.") from error
    values = _read_table(table, _SUITE_KEYS, place)
    values["services"] = tuple(_service(name, body, place) for name, body in values.get("services", {}).items())
    for key in ("lock", "outputs"):
        values[key] = _clean_globs(values.get(key, ()), f"{place}: {key}")
    return SuiteConfig(folder, **values, files=(place,), given=frozenset(table))


def quoted_line(text: str, error: Exception) -> str:
    """The line that tomllib refused, quoted as Python would: that shows what an editor hides, like a no-break space."""
    place = re.search(r"at line (\d+), column (\d+)\)$", str(error))
    if not place:
        return ""
    number, column = int(place[1]), int(place[2])
    line = text.replace("\r\n", "\n").split("\n")[number - 1]
    return f" It reads {line[max(0, column - 60) : column + 40]!r}."


def _prose(text: str) -> str:
    """The README without its comments and code blocks. Every line keeps its number."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")
    return _NOT_PROSE.sub(lambda found: found["span"] or "\n" * found[0].count("\n"), text)


def _title(prose: str) -> str:
    heading = _HEADING.search(prose)
    if not heading:
        return ""
    title = (heading["marked"] or heading["underlined"]).strip()
    return re.sub(r" #+$", "", title).rstrip()


def _values(lines: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in lines:
        if ":" in line or "|" in line:
            for key, value in _pairs(line):
                values.setdefault(key, value)  # the first of each key counts
    return values


@functools.lru_cache  # a suite's READMEs share most of these lines
def _pairs(line: str) -> list[tuple[str, str]]:
    pieces = _KEY.split(_PLAIN_KEY.sub(r"**\1**:", line))
    keys, values = pieces[1::2], pieces[2::2]
    return [(k.lower().replace("-", " "), v.strip(" \t*`_|:").lower()) for k, v in zip(keys, values, strict=True)]


def _service(name: str, table: dict[str, Any], place: str) -> Service:
    place = f"{place} [services.{name}]"
    values = _read_table(table, _SERVICE_KEYS, place)
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise SetpointError(f"{place}: that cannot name a service.", "Use letters, digits, dots and hyphens.")
    if "command" not in values:
        raise SetpointError(f"{place} has no command.", 'Add command = "...", which starts the service.')
    return Service(name, **values)


def _clean_globs(patterns: Sequence[str], place: str) -> tuple[str, ...]:
    if not patterns:
        return ()
    from mcp_setpoint.rules.patterns import clean_path

    try:
        return tuple(map(clean_path, patterns))
    except SetpointError as error:
        raise SetpointError(f"{place}: {error.problem}", error.remedy) from None


def _read_table(table: dict[str, Any], keys: dict[str, _Key], place: str) -> dict[str, Any]:
    values = {}
    for key, given in table.items():
        if key not in keys:
            raise SetpointError(f"{place}: unknown key {key!r}.", nearest(key, keys))
        read, wanted = keys[key]
        values[key] = read(given)
        if values[key] is None:
            raise SetpointError(f"{place}: {key} cannot be {str(given)[:60]!r}.", f"Give {wanted}.")
    return values


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value.strip() and "\0" not in value else None


def _name(value: Any) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(r"[A-Za-z_]\w*", value) else None


def _globs(value: Any) -> list[str] | None:
    patterns = value if isinstance(value, list) else [value]
    return patterns if all(map(_text, patterns)) else None


def _env(value: Any) -> tuple[tuple[str, str], ...] | None:
    if not isinstance(value, dict):
        return None
    pairs = []
    for name, given in value.items():
        text = str(given).lower() if isinstance(given, bool) else str(given)
        if not _name(name) or isinstance(given, dict | list) or "\0" in text:
            return None
        pairs.append((name, text))
    return tuple(pairs)


def _tables(value: Any) -> dict[str, Any] | None:
    return value if isinstance(value, dict) and all(isinstance(v, dict) for v in value.values()) else None


_DURATION: _Key = (lambda value: read_seconds(str(value)), 'a number of seconds above 0, or a duration such as "5m"')
_GLOBS: _Key = (_globs, 'a list of patterns, such as ["tests/**"]')
_COMMAND: _Key = (_text, "a shell command in quotes")
_SUITE_KEYS: dict[str, _Key] = {
    "timeout": _DURATION,
    "parallel": (lambda value: value if isinstance(value, bool) else None, "true or false, without quotes"),
    "jobs": (lambda value: value if type(value) is int and 0 < value <= 256 else None, "a number from 1 to 256"),
    "env": (_env, 'a table of variables, such as { API_URL = "..." }'),
    "plan": (_text, 'the path of a plan, such as "plans/search.md"'),
    "extends": (_text, 'the folder of another suite, such as "../orders"'),
    "lock": _GLOBS,
    "outputs": _GLOBS,
    "services": (_tables, "one [services.NAME] table for each service"),
}
_SERVICE_KEYS: dict[str, _Key] = {
    "command": _COMMAND,
    "ready": (_text, "a URL or a shell command in quotes"),
    "stop": _COMMAND,
    "port_env": (_name, 'the name of a variable, such as "API_PORT"'),
    "ready_timeout": _DURATION,
}
