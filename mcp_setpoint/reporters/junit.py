"""JUnit XML, for the runners that have no reporter of ours: whatever reports the command left behind."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.reporters.findings import Findings, line_in, whole_file
from mcp_setpoint.reporters.run import Reporting
from mcp_setpoint.reporters.untrusted import UnreadableError, read_report, read_source, read_start
from mcp_setpoint.rules.verify.results import EXPECTED_TO_FAIL, Case, Outcome

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_NOT_SEARCHED = {"node_modules", ".git", "__pycache__", "site-packages"}
_MOST_REPORTS = 10_000
_MOST_FOLDERS = 100_000
_DEEPEST_SUITE = 50
_CLOCK_LAG = 0.02  # a file's time comes from a coarser clock
_FIRST_ELEMENT = re.compile(rb"<([A-Za-z][\w.-]*)[^\w.-]")
_PARAMETERS = re.compile(r"(?<=\S)[\[(].*| with data set .*", re.DOTALL)
_SOURCES = (".java", ".kt", ".scala", ".groovy", ".php", ".py", ".rs", ".rb", ".cs", ".swift", ".ex", ".exs", ".dart")

_Place = tuple[Path, str]  # a folder that we trust, and a path below it


def parse(content: bytes) -> "Element":
    from xml.etree import ElementTree

    if b"<!ENTITY" in content or b"\0" in content:
        raise UnreadableError("it defines entities, or is not text")
    try:
        report = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnreadableError("it is not well-formed XML") from error
    level = [report]
    for _ in range(_DEEPEST_SUITE):
        level = [child for element in level for child in element]
    if level:
        raise UnreadableError(f"it is nested more than {_DEEPEST_SUITE} levels deep")
    return report


def ending(testcase: "Element") -> tuple[Outcome, str, str]:
    """The outcome, the message and the stack trace. Most runners' `error` is an exception in the test itself."""
    for tag, outcome in (("failure", Outcome.FAILED), ("error", Outcome.FAILED), ("skipped", Outcome.SKIPPED)):
        element = testcase.find(tag)
        if element is None:
            continue
        trace = (element.text or "")[:20_000]
        message = element.get("message") or trace.strip() or element.get("type", "")
        if message.startswith("failed on setup"):  # pytest
            return Outcome.ERROR, message, trace
        if element.get("type") == "pytest.xfail":
            return outcome, f"{EXPECTED_TO_FAIL}: {message}", trace
        return outcome, message, trace
    if testcase.get("status") in ("skipped", "disabled", "notrun"):
        return Outcome.SKIPPED, "", ""
    return Outcome.PASSED, "", ""


def line_of(testcase: "Element") -> int | None:
    line = testcase.get("line", "")
    return int(line) if re.fullmatch("[0-9]{1,9}", line) else None


def read_left_behind(findings: Findings, command: str, started: float) -> None:
    reporting = findings.reporting
    found = [*_xml_below(findings, reporting.root), *_xml_below(findings, reporting.folder.parent)]
    _read_all(findings, [*found, *_named_in(command, reporting)], started)


def read_below(findings: Findings, folder: str) -> None:
    top = findings.reporting.folder
    _read_all(findings, [(top, f"{folder}/{path}") for _, path in _xml_below(findings, top / folder)], 0)


def _read_all(findings: Findings, places: list[_Place], started: float) -> None:
    reports = {}
    for top, path in places:
        if _is_fresh_report(top, path, started):
            reports[top / path] = (top, path)
    if not reports:
        return
    findings.saw("junit")
    if len(reports) > _MOST_REPORTS:
        findings.cut_short(f"There are more than {_MOST_REPORTS:,} JUnit reports, too many to read.")
        return
    sources = _Sources(findings)
    seen = set()
    for top, path in reports.values():
        try:
            content = read_report(top, path)
            if hash(content) not in seen:  # a build may copy its report
                seen.add(hash(content))
                _read_suite(findings, sources, parse(content), path, "")
        except UnreadableError as error:
            findings.cut_short(f"The JUnit report {posixpath.basename(path)} could not be read: {error}.")


def _xml_below(findings: Findings, top: Path) -> Iterator[_Place]:
    if top.is_symlink():
        return
    for number, (folder, folders, names) in enumerate(os.walk(top)):
        if number > _MOST_FOLDERS:
            findings.cut_short(f"JUnit reports cannot be looked for in more than {_MOST_FOLDERS:,} folders.")
            return
        is_too_deep = folder.count("/") > 200  # os.walk recurses
        folders[:] = [] if "pyvenv.cfg" in names or is_too_deep else sorted(set(folders) - _NOT_SEARCHED)
        for name in sorted(names):
            if name.endswith(".xml"):
                yield top, os.path.relpath(os.path.join(folder, name), top)


def _named_in(command: str, reporting: Reporting) -> Iterator[_Place]:
    try:
        words = shlex.split(command)
    except ValueError:
        return
    for word in words:
        path = word.rpartition("=")[2].lstrip(">").rstrip(";")
        if not path.endswith(".xml"):
            continue
        path = posixpath.normpath(posixpath.join(reporting.root_as_seen, path))
        if inside := reporting.from_root(path):
            yield reporting.root, inside
        else:
            yield Path(os.path.realpath(posixpath.dirname(path))), posixpath.basename(path)


def _is_fresh_report(top: Path, path: str, started: float) -> bool:
    try:
        if os.lstat(top / path).st_mtime < started - _CLOCK_LAG:
            return False
    except (OSError, ValueError):
        return False
    first = _first_element(read_start(top, path, 4096)) or _first_element(read_start(top, path))
    return first in (b"testsuite", b"testsuites")


def _first_element(start: bytes) -> bytes | None:
    found = _FIRST_ELEMENT.search(re.sub(rb"(?s)<!--.*?(?:-->|\Z)", b"", start))
    return found[1] if found else None


class _Sources:
    """Finds the file of a test that a report knows only by its class or module."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.by_stem: defaultdict[str, list[str]] = defaultdict(list)
        self.texts: dict[str, str] = {}
        for file in sorted(findings.files):
            self.by_stem[_stem(file)].append(file)

    def file_named(self, path: str, report: str) -> str:
        if posixpath.isabs(path):
            return self.findings.reporting.from_root(path)
        path = posixpath.normpath(path)
        candidates = [file for file in self.by_stem.get(_stem(path), []) if f"/{file}".endswith(f"/{path}")]
        return max(candidates, key=lambda file: (_nearness(file, report), -len(file)), default="")

    def file_of(self, qualified: str, report: str) -> str:
        """For `shop.CartTest$Inner`, `Tests\\CartTest`, `tests.test_cart.TestTotal` or `shop::cart::tests`."""
        words = re.split(r"::|[.\\/$]", qualified)[-20:]
        best, best_score = "", (0, 0)
        for end, word in enumerate(words, 1):
            for file in self.by_stem.get(word, []):
                parts = [*file.split("/")[:-1], word]
                matching = _in_common(parts[::-1], words[:end][::-1])
                score = (matching, _nearness(file, report))
                if file.endswith(_SOURCES) and score >= best_score:
                    best, best_score = file, score
        return best

    def definition(self, file: str, name: str) -> int | None:
        if not file or not name.isidentifier():
            return None
        if file not in self.texts:
            self.texts[file] = read_source(self.findings.reporting.root, file)
        found = re.search(rf"\b(?:void|fun|fn|def|function|func|Task) +{name}\b", self.texts[file])
        return self.texts[file].count("\n", 0, found.start()) + 1 if found else None


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(file))[0]


def _nearness(file: str, report: str) -> int:
    """In a build of several modules, a report lies in the module of its tests."""
    return _in_common(file.split("/"), report.split("/"))


def _in_common(one: list[str], other: list[str]) -> int:
    shared = 0
    while shared < min(len(one), len(other)) and one[shared] == other[shared]:
        shared += 1
    return shared


def _read_suite(findings: Findings, sources: _Sources, suite: "Element", report: str, path: str) -> None:
    path = suite.get("file") or path
    for element in suite:
        if element.tag == "testsuite":
            _read_suite(findings, sources, element, report, path)
        elif element.tag == "testcase":
            findings.add(_case(sources, element, report, element.get("file") or path))


def _case(sources: _Sources, testcase: "Element", report: str, path: str) -> Case:
    group, title = testcase.get("classname", "")[:1000], testcase.get("name", "")[:1000]
    outcome, message, trace = ending(testcase)
    bare_title = _PARAMETERS.sub("", title)
    modules, _, name = bare_title.rpartition("::")
    file = sources.file_named(path or group, report) or sources.file_of(f"{group}::{modules}", report)
    if message in ("collection failure", "collection skipped"):  # pytest
        outcome = Outcome.ERROR if outcome.is_red else outcome
        return whole_file(sources.file_of(title, report) or title, outcome, trace.strip().rpartition("\nE ")[2])
    if not title:  # Surefire's, for a class whose set-up failed
        return whole_file(file or group or "(junit)", Outcome.ERROR if outcome.is_red else outcome, message)
    prefix = "".join(f"{part}::" for part in dict.fromkeys([file, group]) if part)
    if title.startswith("["):  # Gradle names a case by its parameters alone
        bare_title = ""
    return Case(
        id=prefix + title,
        file=file,
        name=name or title,
        family=prefix + bare_title,
        outcome=outcome,
        line=line_of(testcase) or sources.definition(file, name),
        cause=(message,),
        failed_at=line_in(trace, file),
        is_inline=file.endswith(".rs") and "src" in file.split("/"),
    )
