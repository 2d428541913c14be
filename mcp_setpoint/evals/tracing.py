"""Which lines of its test.sh an eval reached, and on which it failed.

The DEBUG trap of runner/before_traced_eval.sh writes the shell's process id, and then a record as each command starts.
Bash's line numbers are wrong in the text of a trap, a command substitution or an `eval`, and it does not say when it is
in one. So each record is placed by the one before it, and by the text of the script.
"""

import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.evals.run import Result, Started, Trace, Verdict
from mcp_setpoint.rules.evals.script import sole_step
from mcp_setpoint.runner.supervisors import JobExit

_BEFORE_TRACED_EVAL = str(PACKAGE / "runner" / "before_traced_eval.sh")
_MOST_BYTES = 2 << 20
_LONGEST_COMMAND = 100  # lines
_FAILED = (Verdict.FAIL, Verdict.XFAIL, Verdict.TIMEOUT)
_SHELL_SETTINGS = ("SHELLOPTS", "BASHOPTS", "BASH_XTRACEFD")
_PLAIN_FLAG = re.compile(r"[-+][aefuxEo]+|pipefail|errexit|nounset|xtrace")
_LISTS_TRAPS = re.compile(r"(?m)^[^#\n]*\btrap(?: +-p)? *(?:$|[|>);`])")
_REPLACES_SHELL = re.compile(r"(?:\w+=\S* |builtin |command )*exec (?![\d<>&{])")
_SUBSTITUTION = re.compile(r"[$<>]\(|`")
# A whole compound command is never about to start. A trap shows one if it was the last to run in a subshell.
_COMPOUND = re.compile(r"(?:[({]|while|until|if|coproc) |(?:for|case|select) .*\n")
_REDIRECTION = re.compile(r"[\d&]?[<>]|\n")
_SHELL_ERROR = re.compile(r"/test\.sh: line (\d{1,9}): ")


class Tracer:
    """The traces of one run. They are dot files, which `rm -rf "$TMPDIR"/*` leaves."""

    def __init__(self, scratch: Path, scratch_as_seen: str) -> None:
        self._scratch, self._scratch_as_seen = scratch, scratch_as_seen
        self._followed: dict[str, tuple[str, list[str]]] = {}  # by eval: its trace's name, and its script
        self._plain: dict[str, tuple[int, ...]] = {}  # the scripts of one step, which need no following
        self._courses: dict[str, tuple[str, list[Started]]] = {}  # by eval, until it is asked for

    def follow(self, path: str, script: str, flags: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
        """The variables under which bash writes a trace. None are given where the script would notice."""
        if (step := sole_step(script)) is not None:
            self._plain[path] = step
            return {}
        if any(name in env for name in _SHELL_SETTINGS) or not all(map(_PLAIN_FLAG.fullmatch, flags)):
            return {}
        if "trap" in script and _LISTS_TRAPS.search(script):
            return {}
        name = f".trace-{os.urandom(6).hex()}"
        self._followed[path] = name, script.split("\n")
        return {"BASH_ENV": _BEFORE_TRACED_EVAL, "SETPOINT_TRACE": f"{self._scratch_as_seen}/{name}"}

    def traced(self, result: Result, job_exit: JobExit) -> Result:
        if (step := self._plain.pop(result.path, None)) and not job_exit.fault:
            return result._replace(trace=Trace(step, step[0] if result.verdict in _FAILED else None))
        if result.path not in self._followed or job_exit.fault:
            return result
        name, script = self._followed.pop(result.path)
        commands = _commands_in(_take(f"{self._scratch}/{name}"), script)
        if not commands or _is_spoilt_by_eval(commands, script):
            return result
        lines = {line for command in commands for line in command.lines}
        stopped_at = None
        if job_exit.timed_out or (job_exit.status != 0 and result.verdict in _FAILED):
            stopped_at = _failed_line(commands, timed_out=job_exit.timed_out)
        if stopped_at and _failed_between_commands(result.cause, stopped_at, lines):
            stopped_at = None
        self._courses[result.path] = "\n".join(script), _course(commands)
        return result._replace(trace=Trace(tuple(sorted(lines)), stopped_at))

    def course_of(self, path: str) -> tuple[str, list[Started]]:
        """An eval's script, and the commands that it started. Both are empty without a trace."""
        return self._courses.pop(path, ("", []))


def _take(path: str) -> bytes:
    """Read the file and remove it. An eval may have put anything in its place."""
    content = b""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            size = os.fstat(descriptor).st_size  # 0 for a FIFO
            if 0 < size <= _MOST_BYTES:
                content = os.read(descriptor, size)
        finally:
            os.close(descriptor)
        os.unlink(path)
    return content


class _Record(NamedTuple):
    process: int
    previous_process: int  # another, for a subshell's first record
    number: int  # one more than the previous record's
    background: int  # $!
    status: int  # $?
    is_repeat: int  # BASH_COMMAND has not changed
    is_own: int  # it is in test.sh
    depth: int  # of calls
    line: int
    text: str


class _Kind(Enum):
    STEP = auto()  # the script's own course
    PART = auto()  # a subshell's work for a step: a substitution, or a function in a pipeline or in the background
    SUBSTITUTED = auto()  # the text of a substitution
    TRAP = auto()  # the text of a trap
    HANDLER = auto()  # in a function that a trap called


class _Command(NamedTuple):
    record: _Record
    kind: _Kind
    lines: tuple[int, ...]  # of test.sh, where it is known to stand
    previous: "_Command | None"
    in_subshell: bool
    anchor: _Record  # the command whose text holds it, or at whose depth a trap runs; or else its own record


def _commands_in(trace: bytes, script: list[str]) -> list[_Command]:
    """Nothing, unless the trace is whole."""
    try:
        first, *rest, _ = trace.decode(errors="replace").split("\0")
        shell = int(first)
        records = [_record(text) for text in rest]
    except (ValueError, TypeError):
        return []
    start = _Record(shell, shell, 0, 0, 0, 0, 0, 2, 0, "")
    known = {(shell, 0): _Command(start, _Kind.STEP, (), None, False, start)}
    commands = []
    for record in records:
        previous = known.get((record.previous_process, record.number - 1))
        if previous is None or (record.process == shell and _REPLACES_SHELL.match(record.text)):
            return []
        kind, anchor = _kind_of(record, previous, script)
        lines = _lines_of(record, kind, anchor, script)
        command = _Command(record, kind, lines, previous, record.process != shell, anchor)
        known[record.process, record.number] = command
        commands.append(command)
    return commands


def _course(commands: list[_Command]) -> list[Started]:
    steps = [command.record for command in commands if command.kind is _Kind.STEP and command.lines]
    return [Started(record.line, record.text, record.depth, record.status) for record in steps]


def _record(text: str) -> _Record:
    *numbers, command = text.split(" ", len(_Record._fields) - 1)
    return _Record._make([*map(int, numbers), command])


def _kind_of(record: _Record, previous: _Command, script: list[str]) -> tuple[_Kind, _Record]:
    """With its anchor."""
    anchor = previous.anchor
    if previous.kind in (_Kind.PART, _Kind.SUBSTITUTED):
        return (_Kind.PART if record.depth > anchor.depth else _Kind.SUBSTITUTED), anchor
    if record.is_repeat or _COMPOUND.match(record.text):
        return _kind_of_repeat(record, previous, script)
    if record.process != record.previous_process:
        return _kind_of_subshell(record, previous, script)
    if previous.kind is _Kind.HANDLER and record.depth > anchor.depth:
        return _Kind.HANDLER, anchor  # bash forgets that it is in a trap when a sourced file returns
    if _COMPOUND.match(anchor.text) and record.is_own and not _stands_on(record, script):
        return _Kind.TRAP, record  # after a subshell's ERR trap, bash 5.3 shows a command of that trap
    return _Kind.STEP, record


def _kind_of_repeat(record: _Record, previous: _Command, script: list[str]) -> tuple[_Kind, _Record]:
    """A trap is running, unless the script has the same command twice in a row."""
    opens_function = previous.kind is _Kind.STEP and not record.is_repeat  # with a subshell, which has just failed
    if record.depth > previous.anchor.depth and not opens_function:
        return _Kind.HANDLER, previous.anchor
    if record.line > previous.record.line > 0 and not _COMPOUND.match(record.text) and _stands_on(record, script):
        return _Kind.STEP, record
    return _Kind.TRAP, record


def _kind_of_subshell(record: _Record, previous: _Command, script: list[str]) -> tuple[_Kind, _Record]:
    outer = previous.record
    if record.depth > outer.depth:
        return _Kind.PART, outer
    if _SUBSTITUTION.search(outer.text) and (record.line == outer.line or record.text in outer.text):
        return _Kind.SUBSTITUTED, outer
    if previous.kind is _Kind.HANDLER and outer.is_own and record.depth > previous.anchor.depth:
        return _Kind.PART, previous.anchor
    if record.is_own and not _stands_on(record, script):
        return _Kind.SUBSTITUTED, outer
    return _Kind.STEP, record


def _lines_of(record: _Record, kind: _Kind, anchor: _Record, script: list[str]) -> tuple[int, ...]:
    if not record.is_own or kind is _Kind.TRAP:
        return ()
    if kind is _Kind.SUBSTITUTED:
        lines = _extent(anchor.line, script) if anchor.is_own else ()
        return tuple(line for line in lines if _starts_in(record.text, script[line - 1]))
    if kind is _Kind.PART and not record.is_repeat and not _stands_on(record, script):
        return ()  # in a further substitution
    return (record.line,) if 0 < record.line <= len(script) else ()


def _stands_on(record: _Record, script: list[str]) -> bool:
    """Whether the command is at its line. One that spans several lines may start above it, or go on below."""
    if not 0 < record.line <= len(script):
        return False
    first = max(record.line - 1 - record.text.count("\n"), 0)
    last = record.line + script[record.line - 1].endswith("\\")
    return _starts_in(record.text, "".join(line.removesuffix("\\") for line in script[first:last]))


def _starts_in(command: str, text: str) -> bool:
    """Bash gives a command back with its blanks and redirections in a form of its own."""
    words = _REDIRECTION.split(command, maxsplit=1)[0].split()[:2]
    return "".join(words) in "".join(text.split())


def _extent(line: int, script: list[str]) -> range:
    """The lines of a command whose parentheses span several. Bash names its first or its last."""
    if not 0 < line <= len(script):
        return range(0)
    unclosed = script[line - 1].count("(") - script[line - 1].count(")")
    direction = 1 if unclosed > 0 else -1
    end = line
    while unclosed and 0 < end + direction <= len(script) and abs(end - line) < _LONGEST_COMMAND:
        end += direction
        unclosed += script[end - 1].count("(") - script[end - 1].count(")")
    if unclosed:
        return range(line, line + 1)
    return range(min(line, end), max(line, end) + 1)


def _is_spoilt_by_eval(commands: list[_Command], script: list[str]) -> bool:
    """Bash numbers the lines of an `eval` as if they followed it in the script."""
    evals: set[int] = set()
    for command in commands:
        record = command.record
        if command.kind is not _Kind.STEP or not record.is_own or record.line in evals:
            continue
        if evals and not _stands_on(record, script):
            return True
        if record.text.startswith("eval "):
            evals.add(record.line)
    return False


def _failed_line(commands: list[_Command], *, timed_out: bool) -> int | None:
    """That of the shell's last step, or of the last in the subshells that it started after that."""
    last_step = None
    traps: list[_Command] = []
    for command in commands:
        if command.in_subshell:
            continue
        if command.kind is _Kind.STEP:
            last_step, traps = command, []
        else:
            traps.append(command)
    later_steps = _steps_in_subshells(commands, last_step.record.number if last_step else 0)
    if traps and traps[0].record.status == 0 and not (timed_out or later_steps):
        return None  # all was well until a trap ran
    if len({step.record.background for step in later_steps}) > 1:
        return None  # the last may be in the background
    return _own_line(later_steps[-1] if later_steps else last_step)


def _steps_in_subshells(commands: list[_Command], since: int) -> list[_Command]:
    """In those that were started after the shell's record of this number."""
    shell = commands[0].record.previous_process
    later = {shell: False}  # by process
    steps = []
    for command in commands:
        record = command.record
        if record.process != record.previous_process:
            later[record.process] = later.get(record.previous_process, False)
            if record.previous_process == shell:
                later[record.process] = record.number > since
        if later.get(record.process) and command.kind is _Kind.STEP:
            steps.append(command)
    return steps


def _own_line(step: _Command | None) -> int | None:
    """For a step in a sourced file, the line that called it."""
    if step is None:
        return None
    caller: _Command | None = step
    if not step.record.is_own:
        while caller and not (caller.record.is_own and caller.lines and caller.record.depth < step.record.depth):
            caller = caller.previous
    return caller.lines[0] if caller and caller.lines else None


def _failed_between_commands(cause: Sequence[str], stopped_at: int, lines: Collection[int]) -> bool:
    """A syntax error, or a loop's redirection, ends the script on a line where no command has started."""
    named = [int(line) for line in _SHELL_ERROR.findall("\n".join(cause))]
    return any(line > stopped_at and line not in lines for line in named)
