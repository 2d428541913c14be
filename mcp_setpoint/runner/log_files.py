"""Log files: their names, and reading them in bounded memory whatever they hold."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from mcp_setpoint.rules.causes.text import clean, drawings
from mcp_setpoint.rules.evals.run import Result, Verdict, read_result_line
from mcp_setpoint.runner.bounded_log import HEAD, REFUSALS

SERVICES = "services"  # the folder of their logs
_LONGEST_LINE = 1 << 14
_UNKNOWN_COMMAND = re.compile(rb"/test\.sh: line \d+: ([\w.-]{1,60}): command not found")


def log_name(eval_name: str) -> str:
    return os.fsdecode(os.fsencode(eval_name.replace("/", "--"))[-240:]) + ".log"


def service_log(name: str) -> str:
    return f"{SERVICES}/{name}.log"


def refusals(folder: Path, logs: Collection[str]) -> list[str]:
    """Where the jobs with these logs tried to connect, and were refused."""
    try:
        *lines, _ = (folder / REFUSALS).read_bytes().split(b"\n")
    except FileNotFoundError:
        return []
    return [destination for log, destination in map(json.loads, lines) if log in logs]


def cause_in(log: Path | str) -> tuple[tuple[str, ...], int | None]:
    """The lines that say why it failed, and the number of the first."""
    from mcp_setpoint.rules.causes.finder import find_cause  # a green run never pays for its patterns

    with open(log, "rb") as file:
        cause = find_cause(iter(lambda: file.read(1 << 20), b""))
    return cause.lines, cause.line


def numbered_lines(log: Path | str) -> Iterator[tuple[int, str]]:
    """Each line as a terminal would show it. A very long one is cut."""
    with open(log, "rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(1 << 20)
            yield number, clean(line.decode(errors="replace").rstrip("\r\n"))


def drawn_lines(log: Path) -> Iterator[tuple[int, list[str]]]:
    """All that each line ever showed, uncut. Only for the log of one of our runs, which is bounded."""
    with open(log, "rb") as file:
        for number, line in enumerate(file, 1):
            yield number, drawings(line.decode(errors="replace").rstrip("\r\n"))


def is_broken_off(log: Path) -> bool:
    """Output past a log's head is written when the log is closed, with a last line break. This one has not been."""
    size = log.stat().st_size
    return size == HEAD or (size > HEAD and tail(log, 1) != b"\n")


def tail(log: Path | str, size: int) -> bytes:
    with open(log, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size)


def skip_reason(log: Path | str) -> tuple[tuple[str, ...], int | None]:
    for number, line in numbered_lines(log):
        if line.lstrip().startswith("SKIP:") and not read_result_line(line):
            return (line.strip()[:240],), number
    return (), None


def unknown_commands(log: Path | str) -> list[str]:
    """Those that bash could not find for the eval's own script."""
    with open(log, "rb", buffering=0) as file:
        return [name.decode() for name in _UNKNOWN_COMMAND.findall(file.read())]


def read_finished_log(log: Path) -> Result:
    """The result of a log that any runner wrote. Without a result line at its end, it is unknown."""
    last_line = tail(log, 4096).rstrip().rpartition(b"\n")[2].decode(errors="replace")
    verdict, seconds = read_result_line(clean(last_line)) or (Verdict.UNKNOWN, None)
    result = Result(str(log), log.name.removesuffix(".log"), verdict, seconds, str(log))
    if verdict is Verdict.PASS:
        return result
    cause, line = skip_reason(log) if verdict is Verdict.SKIP else cause_in(log)
    return result._replace(cause=cause or ("The log gives no reason.",), line=line)
