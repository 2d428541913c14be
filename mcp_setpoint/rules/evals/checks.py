"""The checks in an eval's script, and which of them cannot fail it. A finding stops work, so in doubt there is none."""

import functools
import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.evals import failures
from mcp_setpoint.rules.evals.check_roles import (
    ASSERTING_HELPERS,
    SCENARIO,
    SEARCHERS,
    asks_jq,
    has_option,
    program_words,
    roles_in,
)
from mcp_setpoint.rules.evals.failures import Fates, Loss, Surroundings
from mcp_setpoint.rules.evals.script import interpreter, without_comments
from mcp_setpoint.rules.shell.outline import COMPUTED, Step, outline, spelling
from mcp_setpoint.rules.shell.syntax import Parameter, Span, Text, UnreadableError, Word

_SOURCE_WITHOUT_CODE = re.compile(r"SETPOINT_HELPERS|/activate$|\benv$|os-release$")
_HIDDEN_CALLS = re.compile(r"\b(?:declare|typeset) +-[fF]|\bcompgen\b|\beval\b|\$0\b.*\||\bgrep\b.*\$0")


class Check(NamedTuple):
    line: int  # first line in test.sh, from 1
    last_line: int  # a command can span lines; bash's $LINENO for it lies within line..last_line
    text: str  # the command as written, on one line
    cannot_fail: str | None  # why its failure cannot fail the eval, then the remedy

    def has_run(self, started: Collection[int]) -> bool:
        return any(line in started for line in range(self.line, self.last_line + 1))


class Truism(StrEnum):
    """Why a check always holds, and the remedy."""

    ONE_WORD = "It tests one word, which is never empty, so it is always true. Put spaces around the operator."
    UNQUOTED = "Without quotes, `-n` is true for an empty value too. Quote the variable."
    REDIRECTED = "Here `>` writes a file and compares nothing. Use `-gt`."
    SAME = "It compares a value with itself. Compare what the code gave with what you expect."
    EMPTY_PATTERN = "An empty pattern matches every line. Give it the text to look for, or use `test -s`."
    JQ = "jq exits with status 0 even when its answer is false. Add `-e`."


def checks_in(script: str, sourced: Sequence[str] = ()) -> list[Check]:
    """In order of line. `sourced` holds the texts of the files that it sources, but for the product's helpers."""
    checks, _ = _read(script, tuple(sourced))
    return list(checks)


def never_fails(script: str, sourced: Sequence[str] = ()) -> bool:
    """Whether nothing in it could make it fail."""
    _, may_fail = _read(script, tuple(sourced))
    return not may_fail


@functools.lru_cache(maxsize=1024)
def _read(script: str, sourced: tuple[str, ...]) -> tuple[list[Check], bool]:
    try:
        reading = _Reading(script, sourced)
        checks = reading.checks()
    except (UnreadableError, RecursionError):
        return [], True
    ends_on_unset = re.search(r"-[a-z]*u\b[\s\S]*\$|nounset|\$\{\w+:?\?", without_comments(reading.text))
    return checks, reading.fates.may_fail or ends_on_unset is not None


class _Reading:
    def __init__(self, script: str, sourced: Sequence[str]) -> None:
        program, *options = interpreter(script.partition("\n")[0])
        shell = posixpath.basename(program)
        if shell not in ("bash", "sh", "dash") or "\0" in script or "\r\n" in script:
            raise UnreadableError("it is no shell script")
        self.script, self.tree = script, outline(script)
        files = []
        for text in sourced:
            with suppress(UnreadableError):
                files.append(outline(text))
        self.is_partial = max(len(sourced), len(_sources([self.tree, *files]))) > len(files)
        code = "\n".join([" ".join(options), *map(without_comments, [script, *sourced])])
        self.text = re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", code)
        self.roles = roles_in([self.tree, *files])
        self.functions = {step.name for tree in [self.tree, *files] for step in tree.walk() if step.kind == "function"}
        surroundings = Surroundings(files, self.text, self.is_partial, is_posix=shell != "bash")
        self.fates: Fates = failures.follow(self.tree, self.roles, surroundings, options)

    def checks(self) -> list[Check]:
        found: list[Check] = []
        self.collect(self.tree, found, None, None)
        return sorted(dict.fromkeys(found), key=lambda check: check.line)

    def collect(self, step: Step, found: list[Check], span: Span | None, function: Step | None) -> None:
        """What is inside a substitution goes by the command around it, since bash's line numbers there are off."""
        if step in self.roles.asides:
            return
        is_extraction = span is not None and step in self.roles.fetching
        if step in self.roles.checks and not is_extraction and self.stands_as_check(step, function):
            start, end = span or self.roles.spans.get(step, step.span)
            written = self.script[start:end].strip()
            last_line = self.script.count("\n", 0, end) + 1
            text = re.sub(r"[ \t]*\\?\n\s*", " ", written)
            found.append(Check(last_line - written.count("\n"), last_line, text, self.finding(step, function)))
        if step.kind == "command" and not span:
            span = step.span
        if step.kind == "function" and not (function and self.is_never_called(function.name)):
            function = step
        for part in step.parts:
            self.collect(part, found, span, function)

    def stands_as_check(self, step: Step, function: Step | None) -> bool:
        fates = self.fates
        if step in fates.run:
            is_idle = step in fates.steering or step in fates.hollow or step in self.roles.doubtful
            return step in fates.counted or not is_idle
        if step in fates.run_aside:
            return False
        if function is None or step in fates.unreachable:
            return True
        return _is_scenario(function)

    def finding(self, step: Step, function: Step | None) -> str | None:
        if step in self.roles.doubtful:
            return None
        if step not in self.fates.run:
            if function and self.is_never_called(function.name):
                return Loss.UNCALLED
            return Loss.UNREACHABLE if step in self.fates.unreachable else None
        if truism := self.truism(step):
            return truism
        if step in self.fates.counted:
            return None
        return self.fates.losses.get(step)

    def truism(self, step: Step) -> Truism | None:
        if step in self.fates.steering or step.name in self.functions:
            return None
        if step.name == "assert_eq" and not step.reads and self.is_in_branch(step):  # it records what the branch found
            return None
        return _truism(step, must_succeed=step not in self.roles.inverted)

    def is_in_branch(self, step: Step) -> bool:
        choosers = [each for each in self.tree.walk() if each.kind in ("if", "case", "and", "or")]
        return any(step in branch.walk() for chooser in choosers for branch in chooser.parts[1:])

    def is_never_called(self, name: str) -> bool:
        if self.is_partial or _HIDDEN_CALLS.search(self.text):
            return False
        for built in re.finditer(r"(\w+_)\"?\$|\}(_\w+)", self.text):  # as in "test_$name"
            if (built[1] or built[2]) in name:
                return False
        return len(re.findall(rf"(?<!\w){re.escape(name)}(?!\w)", self.text)) == 1


def _sources(trees: Sequence[Step]) -> set[str]:
    paths = set()
    for tree in trees:
        for step in tree.walk():
            if step.name in ("source", ".") and step.arguments and not _SOURCE_WITHOUT_CODE.search(step.arguments[0]):
                paths.add(step.arguments[0])
    return paths


def _is_scenario(function: Step) -> bool:
    """As opposed to a tool that happens to be unused."""
    steps = list(function.walk())
    if any(name.isdigit() or name in ("@", "*") for step in steps for name in step.reads):
        return False
    return bool(SCENARIO.search(function.name)) or any(step.name in ASSERTING_HELPERS for step in steps)


# Checks that always hold


def _truism(step: Step, *, must_succeed: bool) -> Truism | None:
    if step.kind == "not":
        return _truism(step.parts[0], must_succeed=not must_succeed)
    if step.kind == "pipeline":
        return _truism(step.parts[-1], must_succeed=must_succeed)
    if step.kind != "command":
        return None
    if step.name in ("[", "[[", "test"):
        return _truism_of_test(step, must_succeed)
    if not must_succeed:
        return None
    if step.name == "assert_eq" and len(step.words) == 3:
        return Truism.SAME if _are_same(step.words[1], step.words[2]) else None
    name, *arguments = program_words(step)
    if name == "jq" and asks_jq(arguments) and not has_option(arguments, "e", "--exit-status"):
        return Truism.JQ
    if name in SEARCHERS and arguments[:2] == ["-q", ""]:
        return Truism.EMPTY_PATTERN
    return None


def _truism_of_test(step: Step, must_succeed: bool) -> Truism | None:
    words = step.words[:-1] if step.name == "[" else step.words
    if len(words) == 3 and _are_same(words[0], words[2]):
        operators = ["=", "=="] if must_succeed else ["!="]
        if not step.reads:  # `[ "$n" -eq "$n" ]` asks whether it is a number
            operators.append("-eq" if must_succeed else "-ne")
        return Truism.SAME if spelling(words[1]) in operators else None
    if not must_succeed:
        return None
    if len(words) == 1 and any(isinstance(part, Text) and "=" in part.text for part in words[0]):
        return Truism.ONE_WORD
    if step.name != "[[" and len(words) == 1 and step.output not in (None, "/dev/null"):
        return Truism.REDIRECTED
    if step.name != "[[" and len(words) == 2 and spelling(words[0]) == "-n":
        is_bare = all(isinstance(part, Parameter) and not part.quoted for part in words[1])
        return Truism.UNQUOTED if is_bare else None
    return None


def _are_same(one: Word, other: Word) -> bool:
    if COMPUTED in spelling(one) or re.search(r"RANDOM|SECONDS|EPOCH", spelling(one)):
        return False
    variables = [[part[:3] for part in word if isinstance(part, Parameter)] for word in (one, other)]
    return spelling(one) == spelling(other) and variables[0] == variables[1]
