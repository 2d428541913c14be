"""The errors in a service's output. Unlike a failed eval's log it may hold none, so a faint sign is not enough."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcp_setpoint.rules.causes import kinds
from mcp_setpoint.rules.causes.finder import MAX_LINES, MAX_WIDTH, find_cause
from mcp_setpoint.rules.causes.text import clean
from mcp_setpoint.text import one_line

_LONGEST_LINE = 1 << 14
_LONGEST_RECORD = 400  # lines
_MOST_FRAMES = 50  # that are passed over in search of what stands above them
_LAST_WORDS = 5  # lines that a service may print between its fatal error and its end
_CUE = re.compile(
    r"err|exception|traceback|panic|fatal|crit|severe|fail|cannot|could not|unable|fault|memory|killed|refused|denied"
    r'|not found|no such|"level": ?[56]0|^\W*[ef]\d{4} |^\s+at '
)
_ERROR_LEVELS = ("error", "err", "severe", "critical", "crit", "fatal", "panic", "dpanic", "alert", "emergency")
_LEVEL_FIELDS = ("level", "severity", "levelname", "lvl", "log.level", "@l")
_MESSAGE_FIELDS = ("msg", "message", "event", "@m")
_ERROR_FIELDS = ("err", "error", "exception", "error.message")
_STACK_FIELDS = ("stack", "stack_trace", "stacktrace", "traceback", "exc_info", "exception", "error.stack_trace")
_LEADING_LEVEL = re.compile(
    r"(?:\[[^\]]{1,40}\] ?){0,3}?\[?"
    r"(TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRITICAL|FATAL"
    r"|(?:debug|info|warn(?:ing)?|error|fatal)(?=[:\]]))\b"
)
_SHORT_LEVEL = re.compile(r"[EF]\d{4} \d\d:\d\d|\S*\d:\d\d\S* (?:ERR|FTL) |ERRO\[|FATA\[|.{0,40}\[(?:error|crit) *\]")
_METHOD = r"\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b"
_ACCESS = re.compile(rf"{_METHOD} +/\S*(?: HTTP/[\d.]+)?\"?[ :=>-]+[1-5]\d\d\b(?![.:]| ?ms)|\| [1-5]\d\d \|.*{_METHOD}")
_CLIENTS_FAULT = re.compile(
    r"(?i:\b(?:status|status_?code|code)\"?[=: ] ?\"?4\d\d\b)"
    r"|^(?:BadRequest|NotFound|Unauthorized|Forbidden|PayloadTooLarge)Error\b"
)
_KINDS = ("crash", "uncaught exception", "exception", "traceback", "tool's error", "shell", "system")
_ALARMS = [kind.pattern for kind in kinds.KINDS if kind.name in _KINDS]
_PLAIN_ALARM = re.compile(
    r"\bpanic(?: serving| recovered)?\b.*:|^Exception (?:occurred|in|ignored)\b|^Internal Server Error: "
    r"|\b[A-Z]\w+(?:Error|Exception): |(?i:\b(?:failed to|could not|cannot|unable to|error) \w.*: \S)"
    r"|(?i:\b(?:failed|error): \S)"
)
_NODE_WARNING = re.compile(r"\(node:\d+\) (?:\[\w+\] )?(?!UnhandledPromiseRejection)\w*Warning: ")
_CAUGHT_BY_SERVER = re.compile(  # it fails one request, and goes on to the next
    r"Exception (?:occurred|happened) during processing of request|Exception on /|Exception in ASGI application"
    r"|Error handling request|Internal Server Error: /|panic (?:serving|recovered)|Servlet\.service\(\)"
)
_GOES_ON = re.compile(
    r"\s|$|Traceback \(|Caused by|During handling of|The above exception|goroutine \d|\[signal |created by "
    r"|[\w./*()-]+\(.*\)$|\}$|Node\.js v|exit status \d|note: run with|stack backtrace:"
)
_EXCEPTION = re.compile(r"(?:[\w$]+\.)*\w*(?:Error|Exception)\b(?: \[\w+\])?(?=:|$)")
_FRAME = re.compile(r'File ".*", line \d+|at \S.*:\d+|\S+\.go:\d+')
_LIBRARY = re.compile(
    r"node_modules|node:|-packages|/lib/python|<frozen|/src/(?:runtime|net)/|/pkg/mod/"
    r"|^at (?:javax?|jakarta|jdk|sun|com\.sun|org\.(?:apache|springframework|eclipse))\."
)
_WORD = re.compile(r"\w")
_VARYING = re.compile(r"\b[0-9a-f-]{8,}\b|\b\w*\d\w*")


class ErrorRecord(NamedTuple):
    """One error, with its stack."""

    start: int  # the index of its first line
    stop: int
    cause: tuple[str, ...]
    key: str  # the same each time that this error comes


def errors_in(lines: Sequence[str]) -> Iterator[ErrorRecord]:
    done = 0
    for index, line in enumerate(lines):
        if index < done or not _CUE.search(line[:_LONGEST_LINE].lower()):
            continue
        if record := _record_at(lines, index, done):
            done = record.stop
            yield record


def last_cause(lines: Sequence[str], *, was_killed: bool, has_died: bool = True) -> ErrorRecord | None:
    """Why a service died or never got ready: an error at the end of its output. Failing that, its last words."""
    said = [index for index, line in enumerate(lines) if line.strip()]
    for record in list(errors_in(lines))[-1:]:
        after = [_text(lines[index]) for index in said if index >= record.stop]
        if len(after) <= _LAST_WORDS and not any(map(_ACCESS.search, after)):
            was_survived = has_died and _CAUGHT_BY_SERVER.search(_text(lines[record.start]))
            if not was_survived:
                return record
            if not any(map(_WORD.search, after)):
                return None
    if was_killed or not said:
        return None
    last = _text(lines[said[-1]])
    if _ACCESS.search(last):
        return None
    return _record(said[-1], said[-1] + 1, [last])


def _record_at(lines: Sequence[str], index: int, done: int) -> ErrorRecord | None:
    text = _text(lines[index])
    if fields := _json_fields(text):
        cause = _cause_in_json(fields)
        return _record(index, index + 1, cause) if cause and not _CLIENTS_FAULT.search(text) else None
    if text.startswith((" ", "\t")) and _FRAME.match(text.lstrip()):  # what stands above a stack is an error
        heading = _above_stack(lines, index, done) if text.lstrip().startswith("at ") else None
        if heading is None:
            return None
        index, text = heading, _text(lines[heading])
    elif not _is_error(text):
        return None
    if _NODE_WARNING.search(text):
        return None
    stop = _end_of_record(lines, index)
    if _CLIENTS_FAULT.search(text):
        return None if stop == index + 1 else _after_clients_fault(lines, index, stop)
    return _record(index, stop, _cause_of([_text(line) for line in lines[index:stop]]))


def _above_stack(lines: Sequence[str], frame: int, done: int) -> int | None:
    above = reversed(range(max(done, frame - _MOST_FRAMES), frame))
    return next((index for index in above if not _text(lines[index]).lstrip().startswith("at ")), None)


def _after_clients_fault(lines: Sequence[str], start: int, stop: int) -> ErrorRecord | None:
    """A stack under a 4xx is an error, unless it is the framework's way of refusing."""
    record = [_text(line) for line in lines[start:stop]]
    return None if _EXCEPTION.match(record[0]) else _record(start, stop, _cause_of(record))


def _text(line: str) -> str:
    return clean(line[:_LONGEST_LINE])


def _level(text: str) -> str | None:
    if leading := _LEADING_LEVEL.match(kinds.unprefixed(text)) or _LEADING_LEVEL.match(text):
        return leading[1].lower()
    return "error" if _SHORT_LEVEL.match(text) else kinds.level(text[:MAX_WIDTH])


def _is_error(text: str) -> bool:
    text = text[: 4 * MAX_WIDTH]
    if level := _level(text):
        return level in _ERROR_LEVELS and not _is_only_access(text)
    message = kinds.without_false_alarms(kinds.unprefixed(text))
    if message.startswith(" ") or _ACCESS.search(text) or kinds.is_aside(message) or kinds.is_tolerated(message):
        return False
    return any(pattern.search(message) for pattern in (*_ALARMS, _PLAIN_ALARM))


def _is_only_access(text: str) -> bool:
    """Some servers log each 4xx or 5xx response at the level of an error."""
    access = _ACCESS.search(text)
    return bool(access and (re.search(r"\b4\d\d\b", access[0]) or not re.search("[A-Za-z]{3}", text[access.end() :])))


def _end_of_record(lines: Sequence[str], start: int) -> int:
    in_traceback = lines[start].startswith("Traceback (")
    has_stack = False
    limit = min(len(lines), start + _LONGEST_RECORD)
    for index in range(start + 1, limit):
        text = _text(lines[index])
        if text.startswith("Traceback ("):
            if has_stack and _text(lines[index - 1]):  # a chained one comes after a blank line
                return index
            in_traceback = True
        elif text.startswith(" "):
            has_stack = True
        elif in_traceback and text:
            in_traceback = bool(_level(text) or _ACCESS.search(text))  # another thread's line, or else the exception
        elif not _GOES_ON.match(text) and (has_stack or not _heads_a_stack(lines, index)):
            return index
    return limit


def _heads_a_stack(lines: Sequence[str], index: int) -> bool:
    """Java and Node put the exception on the line after the one that logs it, and Rust its panic's message."""
    if "panicked at" in lines[index - 1]:
        return True
    follows = _text(lines[index + 1]).lstrip() if index + 1 < len(lines) else ""
    return bool(_EXCEPTION.match(_text(lines[index]))) and follows.startswith("at ")


def _cause_of(record: list[str]) -> list[str]:
    """The exception, where the project's own code met it, and the line that logged it."""
    heading = record[0].strip()
    if len(record) == 1:
        return [heading]
    frames = [line.strip() for line in record[1:] if _FRAME.match(line.strip())]
    own_frames = [frame for frame in frames if not _LIBRARY.search(frame)]
    if any(frame.startswith("File ") for frame in frames):
        thrown = _pythons_exception(record)
        own_frames.reverse()
    else:
        named = [line for line in record if _EXCEPTION.match(line.removeprefix("Caused by: "))]
        thrown = named[-1] if named else heading
    if not frames:
        return list(dict.fromkeys([heading, *find_cause(["\n".join(record).encode(errors="replace")]).lines]))
    place = [frame.partition(" +0x")[0] for frame in own_frames[:1]]
    cause = dict.fromkeys([thrown, *place, heading])
    return [line for line in cause if line == thrown or not line.startswith("Traceback (")]


def _pythons_exception(record: list[str]) -> str:
    """The line under the last frame. Another thread may have logged in between."""
    last_frame = max(index for index, line in enumerate(record) if line.lstrip().startswith("File "))
    below = (line for line in record[last_frame:] if line and not line.startswith(" "))
    return next((line for line in below if not (_level(line) or _ACCESS.search(line))), record[0])


def _json_fields(text: str) -> dict[str, Any] | None:
    text = kinds.unprefixed(text)
    if not text.startswith("{"):
        return None
    try:
        fields: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return fields


def _cause_in_json(fields: dict[str, Any]) -> list[str]:
    """Nothing, unless the record is an error."""
    error = next((fields[name] for name in _ERROR_FIELDS if fields.get(name)), None)
    inner = error if isinstance(error, dict) else {}
    stack = _first_text(inner, _STACK_FIELDS) or _first_text(fields, _STACK_FIELDS)
    level = next((fields[name] for name in _LEVEL_FIELDS if name in fields), None)
    if isinstance(level, int):
        is_error = 50 <= level <= 60  # pino and bunyan
    else:
        is_error = str(level).lower() in _ERROR_LEVELS if level else bool(stack)
    if not is_error:
        return []
    detail = error if isinstance(error, str) else _first_text(inner, _MESSAGE_FIELDS)
    parts = [_first_text(fields, _MESSAGE_FIELDS), detail]
    message = ": ".join(dict.fromkeys(part for part in parts if part and part != stack))
    stack_lines = [clean(line) for line in stack.strip().split("\n")[:_LONGEST_RECORD]]
    thrown = _cause_of(stack_lines)[:2] if stack else []
    if any(message in line for line in thrown):
        return thrown
    return [*thrown, message or json.dumps(fields, ensure_ascii=False)]


def _first_text(fields: dict[str, Any], names: Sequence[str]) -> str:
    return next((fields[name] for name in names if isinstance(fields.get(name), str)), "")


def _record(start: int, stop: int, lines: Sequence[str]) -> ErrorRecord:
    cause = tuple(one_line(clean(one_line(line, _LONGEST_LINE)), MAX_WIDTH) for line in lines[:MAX_LINES])
    exception = _EXCEPTION.match(cause[0])
    if exception and cause[1:] and _FRAME.match(cause[1]):  # its message may quote each request's own values
        return ErrorRecord(start, stop, cause, f"{exception[0]} {cause[1]}")
    place = [line for line in cause[1:2] if _FRAME.match(line)]
    return ErrorRecord(start, stop, cause, " ".join([_VARYING.sub("", cause[0]), *place]))
