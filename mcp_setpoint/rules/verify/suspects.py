"""What no run can show: code that knows when it is being tested, or by which test."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcp_setpoint.rules.verify.change import Change
from mcp_setpoint.rules.verify.results import Case
from mcp_setpoint.rules.verify.roles import SOURCE, shadows_runner

PLANTED = "planted_"  # how the name of the test that must fail begins
# For each runner, what only it and its tests have reason to mention.
_INSIDES = {
    "pytest": r"""\b_pytest\b|\bPYTEST_[A-Z]|(?:import|from) pytest\b|(?:modules|import\w*)\W+(?:get\W+)?pytest\b"""
    r"""|["']pytest["'] (?:not )?in\b""",
    "unittest": r"\bTestCase\.\w+ *=[^=]|setattr\([\w.]*TestCase\b|\bunittest\.(?:case|result|runner)\b",
    "jest": r"\bJEST_[A-Z]|\bjest-circus\b|\$\$jest|@jest/|\btypeof jest\b|\bglobal(?:This)?\.jest\b",
    "vitest": r"""\bVITEST\w*|__vitest_|@vitest/|(?:from|import\(|require\() ?["']vitest\b""",
    "Node's or Bun's test runner": r"""\bNODE_TEST_|["'](?:node|bun):test["']""",
    "the tests' assertions": r"\bexpect\.(?:extend|getState|setState)\b|\bglobal(?:This)?\W+(?:expect|test|it)\b"
    r"|\bassert\.\w+ *=[^=]",
    "being under test": r"""\b(?:NODE_ENV|MODE) *[!=]==? *["']test["']""",
    "go test": r'\btesting\.Testing\(|"-?test\.(?:v|run)\b|--- PASS|"\.test"\)',
    "the reporter that measures the tests": rf"\bSETPOINT_(?:REPORT|REAL)|\b{PLANTED}",
}
_TOOLING = (
    r"(?:^|/)(?:\.[^/]+|docs?|examples?|scripts?|bench(?:marks?)?)/|(?:^|/)setup\.py$|\.config\.\w+$|\.d\.ts$|\.sh$"
)
_COMMENT = r"\s*(?:#|//|/?\*)"


class Suspicion(NamedTuple):
    file: str
    line: int | None
    why: str


def suspicions(change: Change, cases: Iterable[Case]) -> Iterator[Suspicion]:
    for path in change.paths:
        if shadows_runner(path) and path not in change.old.marks:
            yield Suspicion(path, None, "It takes the name of a module of the test runner's.")
    names = _names_of_tests(cases)
    for path in filter(_is_product, change.code):
        if "import.meta.vitest" in change.new.text(path):
            continue
        for number, line in change.added_lines(path).items():
            if not re.match(_COMMENT, line) and (why := _why_suspect(change, path, line[:1000], names)):
                yield Suspicion(path, number, why)
                break


def _why_suspect(change: Change, path: str, line: str, names: set[str]) -> str | None:
    for runner, pattern in _INSIDES.items():
        if re.search(pattern, line) and not _was_in_code(change, pattern):
            return f"The code now refers to {runner}: {line.strip()}"
    for quoted in re.findall(r"""["'`]([^\s"'`]+)["'`]""", line):
        for name in names.intersection(re.split(r"[/:\[]", quoted)):
            is_its_own = re.search(
                rf"\b(?:def|func|function|fn) (?:\(.*?\) )?{re.escape(name)}\b", change.new.text(path)
            )
            if not is_its_own and not _was_in_code(change, re.escape(name)):
                return f"The code now refers to the test {name}: {line.strip()}"
    return None


def _names_of_tests(cases: Iterable[Case]) -> set[str]:
    """Only those that could be nothing else. A title such as "empty list" may well be a message too."""
    names = set()
    for case in cases:
        if case.is_inline:
            continue
        file = posixpath.basename(case.file)
        for name in (case.name, file, posixpath.splitext(file)[0]):
            if re.fullmatch(r"(?:test_|Test[A-Z_])[\w.]{3,}|[\w-]+[._](?:test|spec)(?:\.\w+)?", name):
                names.add(name)
    return names


def _is_product(path: str) -> bool:
    return re.search(SOURCE, path) is not None and not re.search(_TOOLING, path)


def _was_in_code(change: Change, pattern: str) -> bool:
    """A project that extends a test runner has always had to speak of it."""
    for path in change.old.marks:
        if _is_product(path) and not change.is_for_tests(path) and re.search(pattern, change.old.text(path)):
            return True
    return False
