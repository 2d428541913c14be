"""The checks in an eval's script, and which of them cannot fail it. A finding stops work, so in doubt there is none."""

import posixpath
import re
from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from mcp_setpoint.rules.evals import failures
from mcp_setpoint.rules.evals.failures import ASSERTING_HELPERS, FILTERS, PRINTERS, Fates, Loss, Roles, Surroundings
from mcp_setpoint.rules.evals.script import TEST_COMMAND, interpreter, without_comments
from mcp_setpoint.rules.shell.outline import COMPUTED, Step, outline, spelling
from mcp_setpoint.rules.shell.syntax import Parameter, Span, Text, UnreadableError, Word

_TESTS = frozenset({"[", "[[", "test", "(("})
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg"})
_SET_UP = frozenset({"cd", "pushd", "popd", "source", ".", "mkdir", "rm", "cp", "mv", "kill", "pkill", "wait", "read"})
_WRAPPER = re.compile(
    r"command|env|timeout|time|npx|bunx|uvx?|poetry|pipenv|pdm|bundle|run|exec|-.*|\w+=.*|[\d.]+[smh]?"
)
_OTHER_RUNNER = re.compile(r"(?:mocha|rspec|unittest|bats|ctest|phpunit|(?:cargo|deno|dotnet|playwright) +test)(?!\S)")
_NO_TEST_RUN = re.compile(r"--(?:version|help|co|collect-only|list\w*|\w*(?:junit|report|json|output|cov)[\w-]*)\b")
_ASSERTION = re.compile(r"(?i)_*(?:\w+_)?(?:assert|expect|check|verify|must|should|refute|ck|test)(?:[-_A-Z]\w*)?")
_UNKNOWN_ASSERTION = re.compile(r"(?:assert|refute)\w*|(?:expect|check|verify|must|should|ck)_\w+")
_FAILURE_NAME = re.compile(r"(?i)(?:^|_)(?:fail(?:ed|ure)?|die|fatal|abort|bail|err(?:or)?|bad|nok|not_ok)(?:_|$)")
_SUCCESS_NAME = re.compile(r"(?i)(?:^|_)(?:pass(?:ed)?|ok|success|good)(?:_|$)")
_COLOUR = re.compile(r"(?:\\(?:033|e|x1[bB])|\x1b)\[[\d;]*m|\\n")
_FAILURE_TEXT = re.compile(r"^\W*(?:FAIL(?:ED|URE)?|ERROR|not ok)\b|[✗✘❌]|\bFAIL(?:ED)?\W*$|^(?i:fail(?:ed)?)\W*$")
_SUCCESS_TEXT = re.compile(r"(?i)^\W*(?:ok|pass(?:ed)?|success)\b|[✓✔✅]|\b(?:ok|pass(?:ed)?)\W*$")
_EXCUSE = re.compile(r"(?i)warn|skip|ignor|optional|non-?fatal|non-?critical|continuing|retry|as expected|⚠")
_COMPARISON = re.compile(r"[^{}]*(?:==|!=|\s[<>]=?\s)[^{}|]*")
_NO_VERDICT = re.compile(r"\b(?:select|map|if|error|halt_error|while|until|del|with_entries)\b")
_SOURCE_WITHOUT_CODE = re.compile(r"SETPOINT_HELPERS|/activate$|\benv$|os-release$")
_HIDDEN_CALLS = re.compile(r"\b(?:declare|typeset) +-[fF]|\bcompgen\b|\beval\b|\$0\b.*\||\bgrep\b.*\$0")
_SCENARIO = re.compile(r"(?i)test|check|verify|assert|scenario|case|step|should|^main$")


class Check(NamedTuple):
    line: int  # first line in test.sh, from 1
    last_line: int  # a command can span lines; bash's $LINENO for it lies within line..last_line
    text: str  # the command as written, on one line
    cannot_fail: str | None  # why its failure cannot fail the eval, then the remedy


class Truism(StrEnum):
    """Why a check always holds, and the remedy."""

    ONE_WORD = "It tests one word, which is never empty, so it is always true. Put spaces around the operator."
    UNQUOTED = "Without quotes, `-n` is true for an empty value too. Quote the variable."
    SAME = "It compares a value with itself. Compare what the code gave with what you expect."
    EMPTY_PATTERN = "An empty pattern matches every line. Give it the text to look for, or use `test -s`."
    JQ = "jq exits with status 0 even when its answer is false. Add `-e`."


def checks_in(script: str, sourced: Sequence[str] = ()) -> list[Check]:
    """In order of line. `sourced` holds the texts of the files that it sources, but for the product's helpers."""
    try:
        reading = _Reading(script, sourced)
        return reading.checks()
    except (UnreadableError, RecursionError):
        return []


def never_fails(script: str, sourced: Sequence[str] = ()) -> bool:
    """Whether nothing in it could make it fail."""
    try:
        reading = _Reading(script, sourced)
    except (UnreadableError, RecursionError):
        return False
    ends_on_unset = re.search(r"-[a-z]*u\b[\s\S]*\$|nounset|\$\{\w+:?\?", without_comments(reading.text))
    return not reading.fates.may_fail and not ends_on_unset


class _Reading:
    def __init__(self, script: str, sourced: Sequence[str]) -> None:
        program, *options = interpreter(script.partition("\n")[0])
        shell = posixpath.basename(program)
        if shell not in ("bash", "sh", "dash") or "\0" in script or "\r\n" in script:
            raise UnreadableError("it is no shell script")
        self.script, self.tree = script, outline(script)
        files = [outline(text) for text in sourced]
        self.text = "\n".join([" ".join(options), *map(without_comments, [script, *sourced])])
        self.is_partial = len(_sources([self.tree, *files])) > len(files)
        self.finder = _Finder([self.tree, *files])
        surroundings = Surroundings(files, self.text, self.is_partial, is_posix=shell != "bash")
        self.fates: Fates = failures.follow(self.tree, self.finder.roles, surroundings, options)

    def checks(self) -> list[Check]:
        found: list[Check] = []
        self.collect(self.tree, found, None, None)
        return sorted(dict.fromkeys(found), key=lambda check: check.line)

    def collect(self, step: Step, found: list[Check], span: Span | None, function: Step | None) -> None:
        """What is inside a substitution goes by the command around it, since bash's line numbers there are off."""
        if step in self.finder.roles.asides:
            return
        if step in self.finder.roles.checks and self.stands_as_check(step, function):
            start, end = span or self.finder.spans.get(step, step.span)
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
            is_idle = step in fates.steering or step in fates.hollow or step in self.finder.doubtful
            return step in fates.counted or not is_idle
        if step in fates.run_aside:
            return False
        if function is None or step in fates.unreachable:
            return True
        return _is_scenario(function)

    def finding(self, step: Step, function: Step | None) -> str | None:
        if step in self.finder.doubtful:
            return None
        if step not in self.fates.run:
            if function and self.is_never_called(function.name):
                return Loss.UNCALLED
            return Loss.UNREACHABLE if step in self.fates.unreachable else None
        if truism := _truism(step, self.finder.functions, step not in self.finder.roles.inverted):
            return truism
        if step in self.fates.counted:
            return None
        return self.fates.losses.get(step)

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
    return bool(_SCENARIO.search(function.name)) or any(step.name in ASSERTING_HELPERS for step in steps)


# Which steps are checks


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
        self.doubtful: set[Step] = set()  # checks only if they prove able to fail the eval
        self.spans: dict[Step, Span] = {}
        self.functions = {step.name: step for tree in trees for step in tree.walk() if step.kind == "function"}
        self.tones: dict[str, _Tone] = {}  # of functions
        for tree in trees:
            self.statement(tree)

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
        look_at = self.statement if condition.kind == "command" else self.inside
        for part in condition.parts:
            look_at(part)

    def add(self, step: Step, sort: _Sort) -> None:
        self.roles.checks.add(step)
        if sort is _Sort.SEARCH:
            self.doubtful.add(step)
        if sort in (_Sort.FETCH, _Sort.SEARCH):
            self.roles.fetching.add(step)
        if sort is not _Sort.TEST and step.output != "/dev/null":
            self.roles.printing.add(step)
        self.inside(step)

    def judge(self, chooser: Step, condition: Step, branch: Step, *, inverted: bool) -> bool:
        """Takes the condition for a check, if the branch is that of a failure."""
        tone = self.tone(branch)
        if tone not in _FAILING:
            return False
        self.roles.asides.add(branch)
        self.roles.judging.add(chooser)
        known = len(self.roles.checks)
        self.inside(condition)
        if len(self.roles.checks) > known or condition.name in _SET_UP:
            return True
        self.roles.checks.add(condition)
        self.roles.reported.add(condition)
        if inverted:
            self.roles.inverted.add(condition)
        if tone is _Tone.RETURNS:
            self.doubtful.add(condition)
        return True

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
        if is_discarded and (left.kind in ("list", "subshell") or _SCENARIO.search(left.name)):
            self.roles.judging.add(step)
        if left.kind == "and" and self.tone(left.parts[1]) in _FAILING:
            self.roles.judging.add(step)
            self.statement(left)
        else:
            self.inside(left)
        if right.assigns and "?" in right.reads and (sort := self.sort(left)):
            self.add(left, sort)
            self.doubtful.add(left)
        self.statement(right)

    def is_meant_to_hold(self, condition: Step, *, is_discarded: bool) -> bool:
        """`[ -f x ] || echo "no x yet"` only informs."""
        if condition.kind == "pipeline" and condition.parts[-1].name in FILTERS:
            condition = condition.parts[0]
        sort = self.sort(condition)
        return sort is _Sort.RUNNER or sort is _Sort.ASSERTION or (sort is _Sort.TEST and is_discarded)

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
        self.statement(right)

    def goes_on_checking(self, left: Step, right: Step) -> bool:
        """`[ -n "$SLOW" ] && pytest` only chooses."""
        last = left.parts[1] if left.kind == "and" else left
        first, second = self.sort(last), self.sort(right)
        if first in (_Sort.RUNNER, _Sort.ASSERTION):
            return second is not None or _only_prints(right)
        if first is None:
            return False
        return second in (_Sort.TEST, _Sort.FETCH) or self.tone(right) is _Tone.PRAISES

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
                self.spans[stage] = step.span
            else:
                self.inside(stage)

    def sort(self, step: Step) -> _Sort | None:
        if step.kind == "command":
            return self.sort_of_command(step)
        if step.kind == "pipeline":
            return self.sort(step.parts[-1])
        if step.kind == "not":
            negated = step.parts[0]
            is_plain = negated.kind in ("command", "pipeline") and negated.name not in _SET_UP
            return _Sort.TEST if is_plain and not negated.file and not negated.assigns else None
        if step.kind == "or" and self.sort(step.parts[0]) and self.sort(step.parts[1]) is _Sort.TEST:
            return _Sort.TEST
        return None

    def sort_of_command(self, step: Step) -> _Sort | None:
        if step.name in _TESTS:
            return None if step.assigns else _Sort.TEST
        if step.name in self.functions:
            is_assertion = _ASSERTION.fullmatch(step.name) and self.tone(step) is _Tone.PLAIN
            return _Sort.ASSERTION if is_assertion else None
        if step.name in ASSERTING_HELPERS or _UNKNOWN_ASSERTION.fullmatch(step.name):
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
        if step.kind != "command":
            return _Tone.PLAIN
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
    names = " ".join(step.assigns)
    if "?" in step.reads or (step.parts and not step.reads):
        return _Tone.PLAIN
    if re.search(r"(?i)fail|(?<![a-z])(?:err(?:or)?s?|bad|rc|exit_?code)(?![a-z])", names):
        return _Tone.ENDS
    return _Tone.PRAISES if _SUCCESS_NAME.search(names) and step.assigns & step.reads else _Tone.PLAIN


def _only_prints(step: Step) -> bool:
    return all(each.name in ("echo", "printf", "true", ":") and not each.file for each in step.statements())


def _is_retry(loop: Step) -> bool:
    names = {step.name for step in loop.walk()}
    if "sleep" not in names:
        return False
    return (loop.kind == "while" and "read" not in names) or bool(names & {"break", "return", "exit"})


def _program(step: Step) -> list[str]:
    """Its words, without whatever only starts it: `timeout 5 uv run pytest`."""
    words = [step.name, *step.arguments]
    if words[:2] == ["command", "-v"]:
        return [""]
    while len(words) > 1 and _WRAPPER.fullmatch(words[0]):
        del words[0]
    if "python" in words[0].lower() and words[1:2] == ["-m"]:
        words = words[2:] or [""]
    return [posixpath.basename(words[0]), *words[1:]]


def _has_option(arguments: Sequence[str], letter: str, *names: str) -> bool:
    return any(each in names or re.fullmatch(rf"-[a-zA-Z]*{letter}[a-zA-Z]*", each) for each in arguments)


def _sort_of_program(step: Step) -> _Sort | None:
    name, *arguments = _program(step)
    line = " ".join([name, *arguments])
    if TEST_COMMAND.match(line) or _OTHER_RUNNER.match(line):
        return _Sort.SEARCH if _NO_TEST_RUN.search(line) else _Sort.RUNNER
    if re.search(r"(?i)python|^node$", name) and re.search(r"\bassert\b", f"{line} {step.input}"):
        return _Sort.RUNNER
    if step.file:
        return None
    is_silent = step.output == "/dev/null"
    if name in _SEARCHERS:
        return _Sort.TEST if is_silent or _has_option(arguments, "q", "--quiet", "--silent") else _Sort.SEARCH
    if name == "cmp" or (name == "jq" and is_silent and _has_option(arguments, "e", "--exit-status")):
        return _Sort.TEST
    if name == "jq" and (_has_option(arguments, "e", "--exit-status") or _asks_jq(arguments)):
        return _Sort.FETCH
    if name == "curl" and _has_option(arguments, "f", "--fail", "--fail-with-body"):
        acts = re.search(r" (?:-[a-zA-Z]*[XdFTO]|--(?:request|data|json|form)|(?:-\w*o|--output) (?!/dev/null))", line)
        return _Sort.SEARCH if acts else _Sort.FETCH
    return _Sort.FETCH if name == "diff" else None


# Checks that always hold


def _truism(step: Step, functions: dict[str, Step], must_succeed: bool) -> Truism | None:
    if step.kind == "not":
        return _truism(step.parts[0], functions, not must_succeed)
    if step.kind == "pipeline":
        return _truism(step.parts[-1], functions, must_succeed)
    if step.kind != "command":
        return None
    if step.name in ("[", "[[", "test"):
        return _truism_of_test(step, must_succeed)
    if not must_succeed:
        return None
    if step.name == "assert_eq" and step.name not in functions and len(step.words) == 3:
        return Truism.SAME if _are_same(step.words[1], step.words[2]) else None
    name, *arguments = _program(step)
    if name == "jq" and _asks_jq(arguments) and not _has_option(arguments, "e", "--exit-status"):
        return Truism.JQ
    if name in _SEARCHERS and arguments[:2] == ["-q", ""]:
        return Truism.EMPTY_PATTERN
    return None


def _truism_of_test(step: Step, must_succeed: bool) -> Truism | None:
    words = step.words[:-1] if step.name == "[" else step.words
    if len(words) == 3 and _are_same(words[0], words[2]):
        operators = ("=", "==", "-eq", "-ge", "-le") if must_succeed else ("!=", "-ne", "-gt", "-lt")
        return Truism.SAME if spelling(words[1]) in operators else None
    if not must_succeed:
        return None
    if len(words) == 1 and any(isinstance(part, Text) and "=" in part.text for part in words[0]):
        return Truism.ONE_WORD
    if step.name != "[[" and len(words) == 2 and spelling(words[0]) == "-n":
        is_bare = all(isinstance(part, Parameter) and not part.quoted for part in words[1])
        return Truism.UNQUOTED if is_bare else None
    return None


def _are_same(one: Word, other: Word) -> bool:
    if COMPUTED in spelling(one) or re.search(r"RANDOM|SECONDS|EPOCH", spelling(one)):
        return False
    variables = [[part[:3] for part in word if isinstance(part, Parameter)] for word in (one, other)]
    return spelling(one) == spelling(other) and variables[0] == variables[1]


def _asks_jq(arguments: Sequence[str]) -> bool:
    """Whether its filter answers true or false."""
    return any(_COMPARISON.fullmatch(each) and not _NO_VERDICT.search(each) for each in arguments)
