"""Which steps of a script stand as checks, as opposed to set-up and control flow. Only their form is looked at."""

import posixpath
import re
from collections.abc import Sequence
from enum import Enum, auto

from mcp_setpoint.rules.evals.script import TEST_COMMAND
from mcp_setpoint.rules.shell.outline import Step
from mcp_setpoint.rules.shell.syntax import Span, Text

ASSERTING_HELPERS = frozenset(
    {"assert_status", "assert_json", "assert_eq", "assert_contains", "assert_lacks", "poll", "poll_json"}
)
SERVICE_HELPERS = frozenset({"start_service", "stop_service", "restart_service"})  # set-up, which can fail the eval
UNKNOWN_ASSERTION = re.compile(r"(?:assert|refute)\w*|(?:expect|check|verify|must|should|ck)_\w+")
PRINTERS = frozenset({"echo", "printf"})
FILTERS = frozenset({"cat", "tee", "head", "tail", "sed", "cut", "tr", "sort", "uniq", "column", "ts"})
SCENARIO = re.compile(r"(?i)test|check|verify|assert|scenario|case|step|should|^main$")
_TESTS = frozenset({"[", "[[", "test", "(("})
SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg"})
_SET_UP = frozenset({"cd", "pushd", "popd", "source", ".", "mkdir", "rm", "cp", "mv", "kill", "pkill", "wait", "read"})
_WRAPPER = re.compile(
    r"command|env|timeout|time|npx|bunx|uvx?|poetry|pipenv|pdm|bundle|run|exec|-.*|\w+=.*|[\d.]+[smh]?"
)
_OTHER_RUNNER = re.compile(r"(?:mocha|rspec|unittest|bats|ctest|phpunit|(?:cargo|deno|dotnet|playwright) +test)(?!\S)")
_NO_TEST_RUN = re.compile(r"--(?:version|help|co|collect-only|list\w*|\w*(?:junit|report|json|output|cov)[\w-]*)\b")
_ASSERTION = re.compile(r"(?:(?:\w*_)?(?:assert|expect|check|verify|refute)|must|should|ck|test)(?:[-_A-Z]\w*)?")
_FAILURE_NAME = re.compile(r"(?i)(?:^|_)(?:fail(?:ed|ure)?|die|fatal|abort|bail|err(?:or)?|bad|nok|not_ok)(?:_|$)")
_SUCCESS_NAME = re.compile(r"(?i)(?:^|_)(?:pass(?:ed)?|ok|success|good)(?:_|$)")
_FAILURE_COUNT = re.compile(r"(?i)fail(?:s|ed|ures?|_?count)?$|(?:^|_)(?:err(?:or)?s?|bad|rc|exit_?(?:code|status))$")
_COLOUR = re.compile(r"(?:\\(?:033|e|x1[bB])|\x1b)\[[\d;]*m|\\n")
_FAILURE_TEXT = re.compile(r"^\W*(?:FAIL(?:ED|URE)?|ERROR|not ok)\b|[✗✘❌]|\bFAIL(?:ED)?\W*$|^(?i:fail(?:ed)?)\W*$")
_SUCCESS_TEXT = re.compile(r"(?i)^\W*(?:ok|pass(?:ed)?|success)\b|[✓✔✅]|\b(?:ok|pass(?:ed)?)\W*$")
_EXCUSE = re.compile(
    r"(?i)warn|skip|ignor|optional|non-?fatal|non-?critical|continuing|retry|as expected|\(expected\)|⚠"
)
_COMPARISON = re.compile(r"[^{}]*(?:==|!=|\s[<>]=?\s)[^{}|]*")
_NO_VERDICT = re.compile(r"\b(?:select|map|if|error|halt_error|while|until|del|with_entries)\b|[ |]= ")


class Roles:
    """What the steps of a script are there for."""

    def __init__(self) -> None:
        self.checks: set[Step] = set()
        self.doubtful: set[Step] = set()  # checks only if they prove able to fail the eval
        self.spans: dict[Step, Span] = {}  # of those that are shown with the rest of their pipeline
        self.inverted: set[Step] = set()  # checks that fail by succeeding: `grep -q secret out && fail`
        self.reported: set[Step] = set()  # checks that have a failure branch
        self.printing: set[Step] = set()  # checks whose output tells whether they failed
        self.fetching: set[Step] = set()  # those that are no checks where their output is used
        self.judging: set[Step] = set()  # each `if`, `case`, `&&` and `||` that acts on a check's result
        self.asides: set[Step] = set()  # failure branches and retry loops, which a passing run need not go through


def roles_in(trees: Sequence[Step]) -> Roles:
    finder = _Finder(trees)
    for tree in trees:
        finder.statement(tree)
    return finder.roles


class _Sort(Enum):
    """Of a command that can stand as a check."""

    TEST = auto()  # its status is all that it gives
    ASSERTION = auto()
    RUNNER = auto()
    FETCH = auto()  # it is also run for its output: `curl -f`, `diff`
    SEARCH = auto()  # and mostly so: `grep` without `-q`


class _Tone(Enum):
    """Of a branch."""

    ENDS = auto()  # it exits with a failure, or counts one
    RETURNS = auto()  # it returns a failure and says nothing, as a predicate does
    COMPLAINS = auto()
    PRAISES = auto()
    PLAIN = auto()


_FAILING = (_Tone.ENDS, _Tone.RETURNS, _Tone.COMPLAINS)


class _Finder:
    def __init__(self, trees: Sequence[Step]) -> None:
        self.roles = Roles()
        self.functions = {step.name: step for tree in trees for step in tree.walk() if step.kind == "function"}
        self.tones: dict[str, _Tone] = {}  # of functions

    def statement(self, step: Step) -> None:
        if sort := self.sort(step):
            self.add(step, sort)
        elif step.kind == "or":
            self.alternative(step)
        elif step.kind == "and":
            self.conjunction(step)
        elif step.kind == "if":
            self.conditional(step)
        elif step.kind == "case":
            self.cases(step)
        elif step.kind == "pipeline":
            self.pipeline(step)
        else:
            self.others(step)

    def others(self, step: Step) -> None:
        if step.kind in ("while", "for") and _is_retry(step):
            self.roles.asides.add(step)
        if step.kind == "background" and self.sort(step.parts[0]) is _Sort.FETCH:  # it makes load, or a race
            self.roles.doubtful.add(step.parts[0])
        if step.kind == "while":
            self.inside(step.parts[0])
            self.statement(step.parts[1])
            return
        for part in step.parts:
            self.statement(part)

    def inside(self, condition: Step) -> None:
        """A condition is no statement, but may hold some."""
        if condition.kind not in ("command", "not", "and", "or", "pipeline"):
            self.statement(condition)
            return
        if self.sort(condition) is _Sort.RUNNER:
            self.add(condition, _Sort.RUNNER)
            self.roles.doubtful.add(condition)
            return
        look_at = self.statement if condition.kind == "command" else self.inside
        for part in condition.parts:
            look_at(part)

    def add(self, step: Step, sort: _Sort) -> None:
        self.roles.checks.add(step)
        if sort is _Sort.SEARCH:
            self.roles.doubtful.add(step)
        if sort in (_Sort.FETCH, _Sort.SEARCH):
            self.roles.fetching.add(step)
        if sort is not _Sort.TEST and step.output != "/dev/null":
            self.roles.printing.add(step)

    def judge(self, chooser: Step, condition: Step, branch: Step, *, inverted: bool) -> bool:
        """Takes the condition for a check, if the branch is that of a failure."""
        tone = self.tone(branch)
        if tone not in _FAILING or not condition.statements():
            return False
        self.roles.asides.add(branch)
        self.roles.judging.add(chooser)
        if condition.name in _SET_UP or self.holds_checks(condition, inverted=inverted):
            return True
        self.roles.checks.add(condition)
        self.roles.reported.add(condition)
        if inverted:
            self.roles.inverted.add(condition)
        if tone is _Tone.RETURNS or (tone is _Tone.COMPLAINS and _only_informs(condition, branch)):
            self.roles.doubtful.add(condition)
        return True

    def holds_checks(self, condition: Step, *, inverted: bool) -> bool:
        """In `{ a; b; } || fail`, the checks are `a` and `b`."""
        if condition.kind == "not":
            return self.holds_checks(condition.parts[0], inverted=not inverted)
        if inverted or condition.kind not in ("list", "subshell", "redirected"):
            return False
        known = len(self.roles.checks)
        self.statement(condition)
        return len(self.roles.checks) > known

    def alternative(self, step: Step) -> None:
        left, right = step.parts
        condition = left
        if left.kind == "and" and self.tone(left.parts[1]) is _Tone.PRAISES:
            condition = left.parts[0]
            self.roles.judging.add(left)
        if self.judge(step, condition, right, inverted=False):
            self.statement(right)
            return
        is_discarded = right.name in ("true", ":")
        if _only_prints(right) and self.is_meant_to_hold(condition, is_discarded=is_discarded):
            self.roles.judging.add(step)
            if not is_discarded:
                self.roles.asides.add(right)
            self.statement(left)
            return
        if is_discarded and (left.kind in ("list", "subshell") or SCENARIO.search(left.name)):
            self.roles.judging.add(step)
        if left.kind == "and" and self.tone(left.parts[1]) in _FAILING:
            self.roles.judging.add(step)
            self.statement(left)
        else:
            self.inside(left)
        if self.sort(left) is _Sort.RUNNER:
            self.roles.asides.add(right)
        elif right.assigns and "?" in right.reads and (sort := self.sort(left)):
            self.add(left, sort)
            self.roles.doubtful.add(left)
        self.statement(right)

    def is_meant_to_hold(self, condition: Step, *, is_discarded: bool) -> bool:
        """`[ -f x ] || echo "no x yet"` only informs."""
        if condition.kind == "pipeline" and condition.parts[-1].name in FILTERS:
            condition = condition.parts[0]
        sort = self.sort(condition)
        if sort is _Sort.RUNNER:  # with its output thrown away too, it is run for what it leaves behind
            return not (is_discarded and condition.output == "/dev/null")
        return sort is _Sort.ASSERTION or (sort is _Sort.TEST and is_discarded)

    def conjunction(self, step: Step) -> None:
        left, right = step.parts
        if self.judge(step, left, right, inverted=True):
            self.statement(right)
            return
        if self.goes_on_checking(left, right):
            self.roles.judging.add(step)
            self.statement(left)
        else:
            self.inside(left)
        if self.tone(right) is _Tone.PRAISES:
            self.roles.judging.add(step)
        self.statement(right)

    def goes_on_checking(self, left: Step, right: Step) -> bool:
        """`[ -n "$SLOW" ] && pytest` only chooses."""
        last = left.parts[1] if left.kind == "and" else left
        first, second = self.sort(last), self.sort(right)
        if first in (_Sort.RUNNER, _Sort.ASSERTION):
            return second is not None or _only_prints(right)
        if first is None or (first is second is _Sort.SEARCH):
            return False
        return second in (_Sort.TEST, first) or self.tone(right) is _Tone.PRAISES

    def conditional(self, step: Step) -> None:
        condition, then, otherwise = step.parts
        last = otherwise
        while last.kind == "if" and self.tone(last.parts[1]) not in _FAILING:
            last = last.parts[2]
        if self.judge(step, condition, then, inverted=True):
            pass
        elif self.judge(step, condition, last, inverted=False):
            self.roles.asides.add(otherwise)
        else:
            self.inside(condition)
        self.statement(then)
        self.statement(otherwise)

    def cases(self, step: Step) -> None:
        heading, *branches = step.parts
        for branch in branches:
            self.judge(step, heading, branch, inverted=False)
            self.statement(branch)

    def pipeline(self, step: Step) -> None:
        for stage in step.parts:
            sort = self.sort(stage)
            if sort in (_Sort.TEST, _Sort.ASSERTION, _Sort.RUNNER):
                self.add(stage, sort)
                self.roles.spans[stage] = step.span
            else:
                self.inside(stage)

    def sort(self, step: Step) -> _Sort | None:
        if step.kind == "command":
            return self.sort_of_command(step)
        if step.kind == "pipeline":
            return self.sort(step.parts[-1])
        if step.kind == "not":
            negated = step.parts[0]
            return None if negated.name in _SET_UP or negated.file or negated.assigns else _Sort.TEST
        if step.kind == "or" and self.sort(step.parts[0]) and self.sort(step.parts[1]) is _Sort.TEST:
            return _Sort.SEARCH if "?" in step.parts[1].reads else _Sort.TEST
        return None

    def sort_of_command(self, step: Step) -> _Sort | None:
        if step.name in _TESTS:
            return None if step.assigns else _Sort.TEST
        if step.name in self.functions:
            is_assertion = _ASSERTION.fullmatch(step.name) and self.tone(step) is _Tone.PLAIN
            return _Sort.ASSERTION if is_assertion else None
        if step.name in ASSERTING_HELPERS or UNKNOWN_ASSERTION.fullmatch(step.name):
            return _Sort.ASSERTION
        return _sort_of_program(step)

    def tone(self, branch: Step) -> _Tone:
        tones = {self.tone_of_statement(statement) for statement in branch.statements()}
        if _Tone.RETURNS in tones and _Tone.COMPLAINS in tones:
            return _Tone.ENDS
        return next((tone for tone in _Tone if tone in tones), _Tone.PLAIN)

    def tone_of_statement(self, step: Step) -> _Tone:
        if step.kind == "and" and _only_prints(step.parts[0]):  # echo bad && exit 1
            return self.tone(Step("list", step.parts))
        if step.kind == "subshell":
            return self.tone(step.parts[0])
        if step.kind == "if" and all(self.tone(branch) is _Tone.ENDS for branch in step.parts[1:]):
            return _Tone.ENDS  # it only chooses how to say so
        return self.tone_of_command(step) if step.kind == "command" else _Tone.PLAIN

    def tone_of_command(self, step: Step) -> _Tone:
        if step.name in ("exit", "return") and step.arguments[:1] not in (["0"], ["77"]):
            is_fixed = "".join(step.arguments).isdigit()
            if step.name == "return":
                return _Tone.RETURNS if is_fixed else _Tone.PLAIN
            return _Tone.ENDS
        if step.name == "false":
            return _Tone.RETURNS
        if step.name in ("", "((", "let") and step.assigns:
            return _tone_of_assignment(step)
        if step.name in self.functions:
            return self.tone_of_call(step)
        if step.name in ("fail", "die"):
            return _Tone.ENDS
        return _tone_of_message(step) if step.name in PRINTERS else _Tone.PLAIN

    def tone_of_call(self, step: Step) -> _Tone:
        if step.name not in self.tones:
            self.tones[step.name] = _Tone.PLAIN  # for one that calls itself
            self.tones[step.name] = self.tone(self.functions[step.name].parts[0])
        tone = self.tones[step.name]
        if _FAILURE_NAME.search(step.name) and not _ASSERTION.fullmatch(step.name):
            if tone is _Tone.ENDS:
                return tone
            return _Tone.PLAIN if _EXCUSE.search(" ".join(step.arguments)) else _Tone.COMPLAINS
        if _SUCCESS_NAME.search(step.name) and not _ASSERTION.fullmatch(step.name):
            return _Tone.PRAISES
        if _only_prints(self.functions[step.name].parts[0]) and not _EXCUSE.search(step.name):
            return _tone_of_message(step) if tone is _Tone.PLAIN else tone
        is_brief = all(each.kind == "command" for each in self.functions[step.name].parts[0].statements())
        return tone if is_brief and tone is _Tone.ENDS else _Tone.PLAIN


def _tone_of_message(step: Step) -> _Tone:
    texts = []
    for word in step.words:
        literal = "".join(part.text for part in word if isinstance(part, Text))
        texts.append(_COLOUR.sub("", literal))
    if any(map(_EXCUSE.search, texts)):
        return _Tone.PLAIN
    if any(map(_FAILURE_TEXT.search, texts)):
        return _Tone.COMPLAINS
    return _Tone.PRAISES if any(map(_SUCCESS_TEXT.search, texts)) else _Tone.PLAIN


def _tone_of_assignment(step: Step) -> _Tone:
    is_raised = bool(step.assigns & step.reads or re.fullmatch(r"\+=.*|=(?:[1-9]|true|yes)", step.value))
    if any(map(_FAILURE_COUNT.search, step.assigns)):
        return _Tone.ENDS if is_raised else _Tone.PLAIN
    if not any(map(_SUCCESS_NAME.search, step.assigns)):
        return _Tone.PLAIN
    if step.value in ("=false", "=no"):
        return _Tone.ENDS
    return _Tone.PRAISES if is_raised else _Tone.PLAIN


def _only_prints(step: Step) -> bool:
    return all(each.name in ("echo", "printf", "true", ":") and not each.file for each in step.statements())


def _only_informs(condition: Step, branch: Step) -> bool:
    """It passes on a state, as `[ "$job" = failed ] && echo FAILED` does, or waits to try again."""
    words = [argument for step in condition.walk() for argument in step.arguments]
    names_failure = any(re.fullmatch(r"(?i)fail(?:ed|ure)?|error", word) for word in words)
    return names_failure or any(step.name == "sleep" for step in branch.walk())


def _is_retry(loop: Step) -> bool:
    names = {step.name for step in loop.walk()}
    if "sleep" not in names:
        return False
    return (loop.kind == "while" and "read" not in names) or bool(names & {"break", "return", "exit"})


def program_words(step: Step) -> list[str]:
    """Its words, without whatever only starts it: `timeout 5 uv run pytest`."""
    words = [step.name, *step.arguments]
    if words[:2] == ["command", "-v"]:
        return [""]
    while len(words) > 1 and _WRAPPER.fullmatch(words[0]):
        del words[0]
    if "python" in words[0].lower() and words[1:2] == ["-m"]:
        words = words[2:] or [""]
    return [posixpath.basename(words[0]), *words[1:]]


def has_option(arguments: Sequence[str], letter: str, *names: str) -> bool:
    return any(each in names or re.fullmatch(rf"-[a-zA-Z]*{letter}[a-zA-Z]*", each) for each in arguments)


def _sort_of_program(step: Step) -> _Sort | None:
    name, *arguments = program_words(step)
    line = " ".join([name, *arguments])
    if TEST_COMMAND.match(line) or _OTHER_RUNNER.match(line):
        return _Sort.SEARCH if _NO_TEST_RUN.search(line) else _Sort.RUNNER
    if re.search(r"(?i)python|^node$", name) and re.search(r"\bassert\b", f"{line} {step.input}"):
        return _Sort.RUNNER
    if step.file:
        return None
    is_silent = step.output == "/dev/null"
    if name in SEARCHERS:
        return _Sort.TEST if is_silent or has_option(arguments, "q", "--quiet", "--silent") else _Sort.SEARCH
    if name == "cmp" or (name == "jq" and is_silent and has_option(arguments, "e", "--exit-status")):
        return _Sort.TEST
    if name == "jq" and (has_option(arguments, "e", "--exit-status") or asks_jq(arguments)):
        return _Sort.FETCH
    if name == "curl" and has_option(arguments, "f", "--fail", "--fail-with-body"):
        acts = re.search(r" (?:-[a-zA-Z]*[XdFTO]|--(?:request|data|json|form)|(?:-\w*o|--output) (?!/dev/null))", line)
        return _Sort.SEARCH if acts else _Sort.FETCH
    return _Sort.FETCH if name == "diff" else None


def asks_jq(arguments: Sequence[str]) -> bool:
    """Whether its filter answers true or false."""
    return any(_COMPARISON.fullmatch(each) and not _NO_VERDICT.search(each) for each in arguments)
