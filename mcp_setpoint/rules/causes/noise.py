"""What a line may hold that says nothing about a failure: prefixes, good news, echoed code, filler."""

import re

from mcp_setpoint.rules.evals.run import read_result_line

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
)
_ASIDE = re.compile(
    r"\W{0,6}(?i:(?:npm )?warn(?:ing)?|note|notice|help|hint|info|debug|deprecat\w+)\b|W: |[⚠ℹ]"
    r"|\S+ (?:- )?(?i:warning|note)\b|(?:\S+ )?\w+Warning: "
)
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
