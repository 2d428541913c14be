"""The kinds of line in a log: those that bear on a failure, with how much each tells, and those that are noise."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from mcp_setpoint.rules.evals.run import read_result_line

PLACE = "file:line"  # the one cue that is a shape, not a word
_PADDED_NAME = r"\w.{0,120}?(?:\.{3} {0,80}\**| : {0,80}|:? {2})"  # up to the verdict, in a table of results
_PADDED_FAILURE = re.compile(rf"^{_PADDED_NAME}(?:FAIL(?:ED)?|(?<=[.*])Failed|(?<=\. )(?i:fail(?:ed)?))(?:$| +[\[(\d])")


class Role(Enum):
    MESSAGE = auto()  # says what went wrong
    CHECK = auto()  # the eval's own verdict, which no dump of logs below it can outweigh
    LISTED = auto()  # a message that comes in runs, of which the first matters most
    THROWN = auto()  # an exception, which may have been caught and only logged
    PASSING = auto()  # a message about something that may work at the next try
    WARNING = auto()  # the cause only where warnings count as errors
    TEST = auto()  # names a failed test; the reason follows
    HEADING = auto()  # the message is the lines below
    TRACEBACK = auto()  # the message is the next line that is not indented
    DIFF = auto()  # the message is the changed lines
    PLAIN_DIFF = auto()  # a changed line, if it is under a heading such as `3c3`
    POINTER = auto()  # the message is the line above
    STOPPED = auto()  # the work has stopped, and whatever was said last may be why
    CLEAN_UP = auto()  # the same, and what follows is only a consequence
    RECIPE = auto()  # make's target that failed, after whatever it said last; each make above it then names its own
    STEP_STARTED = auto()
    STEP_PASSED = auto()  # a CI step ended well, whatever it printed
    STEP_FAILED = auto()
    SCRIPT_EXIT = auto()  # the runner's account of the command that ended a `set -e` script


@dataclass(frozen=True)
class Kind:
    """A line is tried against `pattern` only if it holds one of the `cues`, in any case."""

    name: str
    weight: int
    role: Role
    cues: frozenset[str]
    pattern: re.Pattern[str]


def _kind(name: str, weight: int, role: Role, cues: str, *patterns: str) -> Kind:
    return Kind(name, weight, role, frozenset(cues.split("|")), re.compile("|".join(patterns)))


# A line is of the first kind that fits.
# fmt: off
KINDS = (
    _kind("set -e", 100, Role.SCRIPT_EXIT, "setpoint:", r"^setpoint: \S.*?:\d+: `.*` exited \d+"),
    _kind("CI step started", 0, Role.STEP_STARTED, "$ |##", r"^\$ \S", r"^##\[group\]Run "),
    _kind("CI step passed", 0, Role.STEP_PASSED, "exit", r'^The command ".*" exited with 0\.'),
    _kind("CI step failed", 30, Role.STEP_FAILED, "exit",
          r'^The command ".*" (?:failed and )?exited with [1-9]', r"Process completed with exit code [1-9]",
          r"^ERROR: Job failed: exit", r"^Exited with code exit status [1-9]"),
    _kind("failed check", 92, Role.CHECK, "✗|❌|✘", r"^[✗❌✘].*\b[Ee]xpected\b.*\b(?:got|but|found|actual)\b"),
    _kind("tally", 30, Role.STOPPED, "error|fail|problem",
          r"(?i:^\W*(?:(?:found|tests?|test files|test suites|failed):? +)?\d+(?:/\d+)? (?:\w+ )?"
          r"(?:errors?|fail\w+|problems?)\b)", r"(?i:\d (?:passed|tests?|examples?|runs?)\b.*\d fail)",
          r"^(?:\[\w+\] )?Tests run: \d", r"^test result: ", r"^FAILED \(", r"^# Looks like you failed",
          r"^\d+ (?:out )?of \d+ .*failed", r"^(?:\S+> )?Test suite .*(?i:fail)",
          r"(?i:^\W*(?:(?:some )?tests? |build |result: )?fail(?:ed|ures?)?(?: tests?)?[\W\d]*$)"),
    _kind("failed recipe", 40, Role.RECIPE, "for target", r"^\S+:\d+: (?:recipe|commands) for target .* failed$"),
    _kind("wrapper gave up", 34, Role.STOPPED, "error|err!|fail|exit|elifecycle",
          r"^g?make(?:\[\d+\])?: \*\*\* .*Error \d", r"^ninja: build stopped", r"ELIFECYCLE",
          r"^npm (?:ERR!|error) (?:Test failed|Lifecycle|Exit status|Failed at)",
          r"^error: (?:could not compile|aborting due|test failed|build failed|[Rr]ecipe )", r"BUILD FAIL",
          r"(?i:(?:exit(?:ed)?(?: with)?(?: non-zero| exit| error)? (?:code|status)|exited with):? ?[1-9])"
          r"\d*\W*$", r"^FAIL\s+\S+\s+(?:[\d.]+s|\[\w+ failed\])$", r"returned [1-9] exit status",
          r"^tar: (?:Error is not recoverable|Exiting with failure)"),
    _kind("wrapper's advice", 8, Role.MESSAGE, "error|err!",
          r"^npm (?:ERR!|error)(?! (?:40\d|ERESOLVE|[Mm]issing|notarget|enoent|Could not|network|`npm ci`))",
          r"^\[ERROR\] (?:->|To see|Re-run|For more|\[Help|After corr|Please refer)", r"^For more information",
          r"^\S+: \w+Error$", r"^(?:name|code|failureType): ", r"^\^-* error here"),
    _kind("root exception", 84, Role.MESSAGE, "caused by", r"^Caused by:"),
    _kind("crash", 84, Role.MESSAGE,
          "segmentation|dumped|panic|fatal|sanitizer|killed|of memory| sig|(sig|violation|terminate|aborted"
          "|data race|bus error|illegal",
          r"Segmentation fault|core dumped|Bus error|Access violation|Illegal instruction",
          r"(?i:signal|received|by|with)\b.{0,12}\bSIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL)\b|signal: killed",
          r"panicked at|^panic: |^fatal error: |Fatal (?:Python )?error: |\w+Sanitizer: |DATA RACE",
          r"(?:^|\d +)(?:Killed|Aborted)(?:$|  )|OOMKilled|(?i:out of memory)|^terminate called"),
    _kind("assertion", 82, Role.LISTED, "assert|expect|error|failure|e  ",
          r"^E {2,}\S", r"Assertion(?:Failed)?(?:Error|Failure|Exception)?(?: \[\w+\])?:",
          r"(?i:\bassert(?:ion)?\b.{0,200}\bfail)", r"^(?:Error: )?expect\(.*\)\.", r"^Failure/Error:",
          r"^Error: {2,}\S", r"^\S+:\d+: Failure$", r"ComparisonFailure"),
    _kind("compiler error", 80, Role.LISTED, f"error|undefined|{PLACE}",
          r"(?:[\w)]:\d+(?::[\d-]+)?|\(\d+(?:, ?\d+)?\)) ?[:-]? (?:fatal |syntax |parse )?(?i:error)\b",
          r"^error\[\w+\]", r"\berror [A-Z]{2,4}\d+:", r"^\d+:\d+ +error ", r"^e: \S+:",
          r"^\[(?i:error)\] \S+\.\w+:\[?\d+", r"undefined (?:reference to|symbol)", r"^CMake Error"),
    _kind("uncaught exception", 82, Role.MESSAGE, "exception|uncaught|unhandled|** ",
          r"^Exception in thread ", r"^(?:Uncaught|Unhandled) \w", r"^\*\* \([\w.]+\) "),
    _kind("exception", 72, Role.THROWN, "error|exception|:in ",
          r"^(?:\[\w+\] )?[\w.:\\$]*\w(?:Error|Exception)(?: \[\w+\])?(?::(?!:)|$)", r"^Exception: ",
          r":\d+:in .*\([A-Z][\w:]+\)$"),
    _kind("traceback", 66, Role.TRACEBACK, "traceback", r"^Traceback \(most recent call last\)"),
    _kind("mismatch", 74, Role.LISTED, "expect|want|got:|differ",
          r"(?i:\b(?:expected|expecting|wanted|want)\b.{0,200}\b(?:got|but|found|received|actual|was)\b)",
          r"(?i:\bgot\b.{0,200}\b(?:want|wanted|expected)\b)", r"^\W*(?i:expected)\b.{1,200} to ",
          r"^[# ]*(?:got|[Ee]xpected)(?: \w+)? ?: ", r"^\S+ \S+ differ: ", r"^Files .* differ$", r"^Got:$"),
    _kind("failed test", 66, Role.TEST, "fail|not ok|error|●|✕|×|1) ",
          r"^not ok\b", r"^(?:--- )?FAIL(?:ED)?:? +\S", r"^ERROR: \w+ \([\w.]+\)", r"^[●✕×] (?!Console)\S",
          r"^#? *Failed test\b", r"\[ *FAIL(?:ED)? *\]", r"\S FAIL(?:ED|URE!)?\W*(?:[\d.]+ ?m?s\)?)?$",
          r"^(?:\d+\) )?(?:Failure|Error):$", r"^Failed \S+ \[\d", r"\bfailed on line \d",
          r"^1\) \S", r"^[•─ ]*(?:\d+\. )?Failure [(\[→:]", _PADDED_FAILURE.pattern),
    _kind("heading", 60, Role.HEADING, "fail|wrong|aborted|error",
          r"^There (?:was|were) \d+ (?:failure|error)s?:", r"^\* What went wrong:", r"^\w+ aborted!",
          r"^Warning, treated as error:"),
    _kind("cross", 70, Role.LISTED, "✗|❌|✘|✖|💥|⛔|🚫|🔴", r"^(?:\d+:\d+ +|\[)?[✗❌✘✖💥⛔🚫🔴]"),
    _kind("shell", 72, Role.LISTED, f"{PLACE}|: line|found|unbound|syntax|denied|***",
          r"command not found|: unbound variable|syntax error\b", r"^\S+: (?:line )?\d+: .*(?:not found|denied)",
          r"^\S+: line \d+: (?!kill:)", r"^g?make(?:\[\d+\])?: \*\*\* (?!Waiting)"),
    _kind("packages", 72, Role.MESSAGE, "resol| find|matching| locate|unmet|err!|npm error",
          r"(?i:(?:could not|couldn't|unable to|failed to|cannot) (?:resolve dep|find (?:a version|gem|module)"
          r"|locate package))", r"No matching (?:distribution|version)|ResolutionImpossible|ERESOLVE",
          r"unmet dependencies|unresolved dependency|^npm (?:ERR!|error) \S"),
    _kind("CI limit", 95, Role.MESSAGE, "no output|exceeded",
          r"^No output has been received", r"^The job .*exceeded the maximum", r"^The log length has exceeded"),
    _kind("gave up", 68, Role.LISTED, "gave up|giving up", r"(?i:\b(?:gave|giving) up\b)"),
    _kind("time limit", 66, Role.MESSAGE, "timed|timeout|exceeded",
          r"(?i:\btimed out (?:after|waiting)|deadline exceeded|timeout (?:of|after) )"),
    _kind("network", 60, Role.PASSING, "curl:|connect|econn|resolve|enotfound|timed|addrinuse|in use|verify",
          r"^curl: \(\d+\)", r"\bE(?:CONN[A-Z]+|NOTFOUND|TIMEDOUT|ADDRINUSE)\b",
          r"(?i:connection (?:refused|reset|error|timed out)|could not resolve host|address already in use"
          r"|(?:failed to|could not|cannot|unable to) connect|certificate verify failed)"),
    _kind("tool's error", 62, Role.MESSAGE, "error|fatal|fail|e: |conflict",
          r"^(?:[\w./+-]+: ){0,2}\W{0,3}(?:\w+ )?(?i:error|fatal)(?: (?:at|in|near|on|found|\(|\d)[^:]{0,80})?"
          r"(?::| -|!)", r"^E: ", r"^(?:error|ERROR|FATAL) +\S", r"^\[(?:fail|fatal|FATAL)\] ",
          r"^(?:##\[error\]|::error)", r"^#.*' failed", r"^CONFLICT \("),
    _kind("lint", 58, Role.LISTED, PLACE,
          r"^[\w./\\@-]+\.\w+:\d+(?::\d+)?:? (?!in |\s*(?i:warning|note|info)|\w+Warning)\s*\S.* \S"),
    _kind("style", 58, Role.LISTED, "reformat|^-", r"^[Ww]ould reformat", r"^\^-+\^? SC\d"),
    _kind("HTTP status", 46, Role.PASSING, "http/|http ", r"^(?:< )?HTTP(?:/[\d.]+)? [45]\d\d\b"),
    _kind("pointer", 58, Role.POINTER, "-->", r"^--> \S+:\d+"),
    _kind("diff", 58, Role.DIFF, "@@", r"^@@ -\d"),
    _kind("plain diff", 58, Role.PLAIN_DIFF, "\n< |\n> ", r"^[<>] "),
    _kind("tagged error", 52, Role.LISTED, "error", r"^\[(?i:error)\] +\S"),
    _kind("system", 54, Role.MESSAGE, f"no such|denied|no space|permitted|read-only|{PLACE}",
          r"No such file|[Pp]ermission denied|No space left|not permitted|Read-only file system",
          r" at \S+ line \d+\.$"),
    _kind("warning", 26, Role.WARNING, "warning", r"^\S*\d:\d+:? +(?i:warning)\b"),
    _kind("complaint", 42, Role.PASSING,
          "error|fail|cannot|can't|could|unable|found|missing|invalid|expected|should |must |match|exception|t exist"
          "|unknown |unsupported|unrecogni|denied|refused|timed|never|wrong|did not|forbidden|unauthori|fatal|critical",
          r"(?i:(?<![\w./-])(?:errors?|fail(?:ed|s|ure)?|cannot|can't|could not|couldn't|unable to|missing|not ?found"
          r"|no \w+ found(?!, (?:skip|us))|invalid|(?:un)?expected|should (?:be|have)|must be|mismatch|exception"
          r"|(?:does not|doesn't) (?:exist|match)|unknown|unsupported|unrecogni[sz]ed|denied|refused|timed out|never"
          r"|wrong|did not|forbidden|unauthori[sz]ed|fatal|critical)(?![\w/-]|\.\w))"),
    _kind("clean-up", 38, Role.CLEAN_UP,
          "cleanup|clean up|clean-up|cleaning|tear|dumping| log|shutting|stopping|archiving",
          r"(?i:^\W*(?:clean(?:ing)?[ -]?up|tear(?:ing)? ?down|dumping|shutting down|stopping|archiving"
          r"|(?:\w+ ){1,2}logs?(?: \(.*\))?\W*$))"),
)
# fmt: on


_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"(?:\[{_TIME}\]:? ?|{_TIME}(?: |$)"
    r"|#\d+ \d+\.\d+ "  # BuildKit
    r"|[a-z][\w.-]*[-_]\d+ +\| "  # Compose
    r"|[@\w/-]+:(?:build|test|lint|typecheck): "  # monorepo task runners
    r"|[\w-]+ {2,}> "  # Stack
    r"|\[(?:INFO|info|\d)\] |remote: |│ (?=Error)){0,3}"
)
_CI_STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ")  # GitHub and Azure put it on every line
_RESULT = re.compile(r"(?:PASS|FAIL|TIMEOUT):\s*\d+(?:[.,]\d*)?s?$")
_LEVELS = "TRACE|DEBUG|VERBOSE|INFO|LOG|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL|PANIC"
_LEVEL = re.compile(
    rf"(?i:(?:level|severity|lvl)\"?[=:] ?\"?({_LEVELS})\b)"
    rf"|\d:\d\d:\d\d.{{0,50}}?(?:\b({_LEVELS})\b|\[((?i:{_LEVELS}))\])"
    rf"|^({_LEVELS})(?::[\w.]+:| +[\w.]+:\w+\.py:\d)"
)
_GOOD_NEWS = re.compile(
    r"[✓✔✅√]|ok\b|\W{0,6}(?:PASS(?:ED)?|OK|SKIP(?:PED)?|XFAIL|SUCCESS)\b"
    r"|.*(?:\.\.\. ?(?:ok|skipped|ignored)\b|\w\]? (?:PASSED|SKIPPED|XFAIL)(?:$| +[\[(])|# (?:TODO|SKIP)|\(TODO\))"
    rf"|(?!(?i:expected|want|got|actual|received)\b){_PADDED_NAME}(?:PASS(?:ED)?|Passed|OK)(?:$| +[\[(\d])"
)
_ASIDE = re.compile(
    r"\W{0,6}(?i:(?:npm )?warn(?:ing)?|note|notice|help|hint|info|debug|deprecat\w+)\b|W: |[⚠ℹ]"
    r"|\S+ (?:- )?(?i:warning|note)\b|(?:\S+ )?\w+Warning: "
)
_DETECTOR = re.compile(r"(?:==\d+==)?WARNING: (?:DATA RACE|\w+Sanitizer: )")  # a warning in name only
_ECHO = re.compile(
    r"(?:\++|\$|>) |>? ?\d+ ?[|│]|[|│] |=== (?:RUN|PAUSE|CONT)|# Subtest|travis_|##\[(?:group|command)"
    r"|(?:raise|throw|except|catch|def|if|try|return|import|echo|export|checking)\b"
    r"|(?i:insert into|create table|select) "
    r"|(?:Compiling|Downloading|Downloaded|Installing|Collecting|Unpacking|Checking|Testing|Running) "
    r"(?!.*(?:FAIL|ERROR|\bfailed\W*$))"
    r"|g?make\S* (?:Entering|Leaving) |\W*(?i:done|finished|bye)\W*$|Done\. Your build"
)
_FRAME = re.compile(
    r"at \S+ ?\(|at \S+:\d|at (?:async|new) |File \".*\", line \d|from \S+:\d+:in |#?\d+:? +0x|\.\.\. \d+ more"
    r"|(?i:stack ?(?:back)?trace):|Traceback \(|note: [Rr]un with"
)
_NOTHING_WRONG = re.compile(
    r"\b(?:0|no|zero|without) (?:\w+ )?(?:errors?|fail\w*)"
    r"|(?:errors?|fail\w*)\"?(?:[=:] *| +)(?:0(?![\w.:])|null|none|nil|false|\[\]|\"\")"
    r"|(?<![\w./-])-[\w=-]{0,30}(?:error|fail)[\w-]*|(?:on|allow)[-_](?:error|failure)s?|pipefail",
    re.IGNORECASE,
)
_TOLERATED = re.compile(
    r"retrying|will retry|trying again|falling back|\(ignored\)|ignoring|non-?fatal|as expected|continuing"
    r"|expected (?:to fail|failure)|\battempt \d|^console\.(?:error|warn|log)$",
    re.IGNORECASE,
)
_RECOVERY = re.compile(r"[✓✔✅]|(?<!not )\b(?:ready|connected|healthy|succeeded|recovered|is up)\b")
_WORD = re.compile(r"[^\W_].?[^\W_]")


def unprefixed(text: str) -> str:
    """The line as its tool wrote it, before a CI system or a supervisor stamped it."""
    return _PREFIX.sub("", text, count=1)


def level(text: str) -> str | None:
    """The level, in lower case, if this is a record in a service's log."""
    stamp = _CI_STAMP.match(text)
    match = _LEVEL.search(text[stamp.end() if stamp else 0 :])
    return match[match.lastindex or 0].lower() if match else None


def is_result(message: str) -> bool:
    """Other runners' lines are read loosely, but only for their three verdicts: `ERROR: 404` is a cause."""
    return bool(_RESULT.match(message) or read_result_line(message))


def is_good_news(message: str) -> bool:
    return bool(_GOOD_NEWS.match(message))


def is_aside(message: str) -> bool:
    """A warning, a note or a hint."""
    return bool(_ASIDE.match(message))


def is_harmless(message: str) -> bool:
    """Whatever alarming words it holds, this line does not report a failure."""
    if _DETECTOR.match(message) or _PADDED_FAILURE.match(message):
        return False
    return bool(_ECHO.match(message)) or is_aside(message) or is_good_news(message) or is_filler(message)


def is_filler(message: str) -> bool:
    """A blank, a rule, a stack frame, a result line or binary data."""
    return (
        not _WORD.search(message)
        or bool(_FRAME.match(message))
        or is_result(message)
        or message.count("\ufffd") * 5 > len(message)
    )


def is_tolerated(message: str) -> bool:
    """The program says that it will carry on."""
    return bool(_TOLERATED.search(message))


def is_recovery(message: str) -> bool:
    return bool(_RECOVERY.search(message))


def without_false_alarms(message: str) -> str:
    """Blank out `0 errors`, `"error": null`, `-Werror` and the like."""
    return _NOTHING_WRONG.sub(lambda match: " " * len(match[0]), message)
