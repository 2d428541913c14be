"""`go test`: a shim adds `-json`. Its events name packages, so the files and lines are found in the sources."""

import contextlib
import os
import posixpath
import re
from collections import defaultdict
from typing import Any

from mcp_setpoint.reporters import injecting
from mcp_setpoint.reporters.findings import WAS_RUNNING, Findings, line_in, whole_file
from mcp_setpoint.reporters.run import Reporting
from mcp_setpoint.reporters.untrusted import (
    MOST_BYTES,
    UnreadableError,
    json_lines,
    read_report,
    read_source,
    read_start,
    reports_in,
    text_of,
)
from mcp_setpoint.rules.verify.results import NO_TEST_RAN, Case, Outcome, Selection
from mcp_setpoint.workspace.files import open_below

_OUTCOMES = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED}
_DEFINITION = re.compile(r"func ((?:Test|Example|Fuzz)\w*)\(")
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_FRAMING = re.compile(r"\s*(?:=== [A-Z]+ |--- [A-Z]+: |(?:PASS|FAIL)$|(?:ok|FAIL)\s*\t|exit status \d|# )")
_ENDED = re.compile(rb'"Action":"(?:pass|fail|skip)","Package":"[^"]*","Test":"(?!Test_planted)')
_PLANTED = """\
package {package}

import "testing"

func Test_{name}(t *testing.T) {{
\tt.Error("this test must fail")
}}
"""


def attach(reporting: Reporting, env: dict[str, str]) -> None:
    injecting.copy(reporting, "text.awk", "go")
    packages = set()
    for file in reporting.only.files if reporting.only else ():
        if file.endswith(".go"):
            packages.add(posixpath.dirname(f"{reporting.root_as_seen}/{file}") + "\n")
    injecting.write(reporting, "go-packages", "".join(packages))
    injecting.shim(reporting, env, "go", "go.sh", pattern=_pattern(reporting.only, reporting.planted), newline="\n")


def _pattern(only: Selection | None, planted: str | None) -> str:
    """For `-run`. Files alone give none, since a suite's methods may stand apart from the test that runs them."""
    names = set()
    for family in only.families if only else ():
        file, _, name = family.partition("::")
        if not file.endswith(".go"):
            continue
        if not name.isidentifier():
            return ""
        names.add(name)
    if names and planted:
        names.add(f"Test_{planted}")
    return f"^({'|'.join(sorted(names))})$" if names else ""


def plant(reporting: Reporting, test_files: list[str], name: str) -> None:
    """Not beside a TestMain, which may make checks of its own only after tests that all passed, as goleak does."""
    sources = {file: read_source(reporting.root, file) for file in test_files if file.endswith("_test.go")}
    with_main = {posixpath.dirname(file) for file, source in sources.items() if "func TestMain(" in source}
    for file, source in sources.items():
        if posixpath.dirname(file) in with_main or {"testdata", "vendor"}.intersection(file.split("/")):
            continue
        package = re.search(r"^package (\w+)", source, re.MULTILINE)
        if not package or re.search(r"^//(?:go:| \+)build ", source, re.MULTILINE):
            continue  # under a build constraint, it may not be of the package that is built
        beside = posixpath.join(posixpath.dirname(file), f"zz_{name}_test.go")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with contextlib.suppress(OSError), open(open_below(reporting.root, beside, flags), "wb") as opened:
            opened.write(_PLANTED.format(package=package[1], name=name).encode())


def count_ended(reporting: Reporting) -> int:
    ended = 0
    for run in _runs(reporting):
        ended += len(_ENDED.findall(read_start(reporting.folder, f"{run}/events", MOST_BYTES)))
    return ended


def _runs(reporting: Reporting) -> list[str]:
    return [run for run in reports_in(reporting.folder, "go", "") if posixpath.basename(run).isdigit()]


def read(findings: Findings) -> None:
    for folder in _runs(findings.reporting):
        findings.saw("go")
        run = _Run(findings, folder)
        try:
            run.read()
        except UnreadableError as error:
            findings.cut_short(f"The report of go could not be read: {error}.")
        run.report()


class _Package:
    def __init__(self) -> None:
        self.output: defaultdict[str, list[str]] = defaultdict(list)  # by test; the package's own has no name
        self.running: dict[str, bool] = {}  # false while a parallel test waits for its turn
        self.ended: list[tuple[str, Outcome, str]] = []
        self.outcome: Outcome | None = None
        self.reached_its_end = False
        self.failed_build: str | None = None

    def take(self, event: dict[str, Any]) -> None:
        action, test, output = text_of(event, "Action"), text_of(event, "Test"), text_of(event, "Output")
        if output in ("PASS\n", "FAIL\n"):
            self.reached_its_end = True
        elif output:
            self.output[test].append(output)
        elif not test:
            self.outcome = _OUTCOMES.get(action)
            self.failed_build = text_of(event, "FailedBuild") or self.failed_build
        elif action in _OUTCOMES:
            self.running.pop(test, None)
            self.ended.append((test, _OUTCOMES[action], "".join(self.output.pop(test, []))))
        elif action in ("run", "cont", "pause") and not test.startswith("Benchmark"):
            self.running[test] = action != "pause"


class _Run:
    def __init__(self, findings: Findings, folder: str) -> None:
        self.findings = findings
        top = findings.reporting.folder
        self.folder = folder
        self.errors = read_source(top, f"{folder}/errors")
        self.status = read_source(top, f"{folder}/status").strip()
        self.cwd = findings.reporting.from_root(read_source(top, f"{folder}/cwd").removesuffix("\n"))
        self.packages: defaultdict[str, _Package] = defaultdict(_Package)
        self.build_output: defaultdict[str, list[str]] = defaultdict(list)
        self.modules: dict[str, str] = {}
        self.test_files: defaultdict[str, list[str]] = defaultdict(list)
        for file in sorted(findings.files):
            self._note(file)

    def _note(self, file: str) -> None:
        folder, name = posixpath.split(file)
        if name.endswith("_test.go") and not self.findings.is_planted(name):
            self.test_files[folder or "."].append(file)
        if name == "go.mod":
            module = re.search(r'^module\s+"?([^\s"]+)', read_source(self.findings.reporting.root, file), re.MULTILINE)
            if module and (module[1] not in self.modules or folder == self.cwd):
                self.modules[module[1]] = folder

    def read(self) -> None:
        for line in read_report(self.findings.reporting.folder, f"{self.folder}/events").splitlines():
            if line.startswith(b"{"):
                self._take(next(json_lines(line)))
            elif not_built := _NOT_BUILT.match(line.decode(errors="replace")):  # before Go 1.24
                self.packages[not_built[1]].failed_build = not_built[1]

    def _take(self, event: dict[str, Any]) -> None:
        output = text_of(event, "Output")
        if name := text_of(event, "Package"):
            self.packages[name].take(event)
            if not event.get("Test") and _NOT_BUILT.match(output):
                self.packages[name].failed_build = name
        else:
            self.build_output[text_of(event, "ImportPath")].append(output)

    def report(self) -> None:
        for name, package in sorted(self.packages.items()):
            self._report_package(name, package)
        explained = any(each.failed_build or each.outcome is Outcome.FAILED for each in self.packages.values())
        if not self.status or (self.status != "0" and not explained):
            self.findings.cut_short(f"go stopped before its end. {_message(self.errors)}")

    def _report_package(self, name: str, package: _Package) -> None:
        files = self.test_files.get(self._folder_of(name), [])
        if package.failed_build:
            self._report_files(files or [name], Outcome.ERROR, self._build_error(package.failed_build))
            return
        definitions = self._definitions(files)
        own_output = "".join(package.output[""])
        for test, outcome, output in package.ended:
            self._report_test(definitions, name, test, outcome, output)
        for test, is_running in package.running.items():
            if is_running:
                output = f"{WAS_RUNNING}\n{''.join(package.output[test])}"
                self._report_test(definitions, name, test, Outcome.FAILED, output)
        has_started = bool(package.ended or package.running)
        has_failures = any(outcome.is_red for _, outcome, _ in package.ended)
        if package.running or package.outcome is None or (has_started and not package.reached_its_end):
            self.findings.cut_short(f"The tests of {name} panicked or stopped before their end.")
        elif package.outcome is Outcome.FAILED and not has_failures:
            self._report_files(files or [name], Outcome.FAILED if has_started else Outcome.ERROR, own_output)
        elif package.outcome is Outcome.PASSED and not package.reached_its_end:
            self._report_files(files, Outcome.SKIPPED, NO_TEST_RAN)

    def _folder_of(self, package: str) -> str:
        """The import path itself, if no module of the project has it."""
        if package == "command-line-arguments":
            return self.cwd
        for module in sorted(self.modules, key=len, reverse=True):
            if f"{package}/".startswith(f"{module}/"):
                return posixpath.normpath(posixpath.join(self.modules[module], package[len(module) + 1 :]))
        return package

    def _definitions(self, files: list[str]) -> dict[str, tuple[str, int]]:
        definitions: dict[str, tuple[str, int]] = {}
        for file in files:
            for number, line in enumerate(read_source(self.findings.reporting.root, file).split("\n"), 1):
                if found := _DEFINITION.match(line):
                    definitions.setdefault(found[1], (file, number))
        return definitions

    def _build_error(self, culprit: str) -> str:
        """Before Go 1.24 it is on stderr, under a heading for the package at fault, perhaps an imported one."""
        if culprit in self.build_output:
            return "".join(self.build_output[culprit])
        heading = re.search(rf"^# {re.escape(culprit)}(?:_test)?(?: .*)?$", self.errors, re.MULTILINE)
        if heading:
            return self.errors[heading.end() :].partition("\n# ")[0]
        return self.errors

    def _report_files(self, files: list[str], outcome: Outcome, output: str) -> None:
        for file in files:
            self.findings.add(whole_file(file, outcome, _message(output), line_in(output, file)))

    def _report_test(
        self, definitions: dict[str, tuple[str, int]], package: str, test: str, outcome: Outcome, output: str
    ) -> None:
        name = test.partition("/")[0]
        file, line = definitions.get(name, ("", None))
        if self.findings.is_planted(name) and definitions:
            file = min(definitions.values())[0]
        place = file or package
        case = Case(f"{place}::{test}", file, name, f"{place}::{name}", outcome, line)
        if outcome is not Outcome.PASSED:
            case = case._replace(cause=(_message(output),))
        if outcome.is_red:
            case = case._replace(failed_at=line_in(output, file))
        self.findings.add(case)


def _message(output: str) -> str:
    lines = []
    for line in output[:20_000].partition("\ngoroutine ")[0].splitlines():
        if not _FRAMING.match(line) and not line.strip().startswith("Error Trace:"):
            lines.append(re.sub(r"^\s+\S+\.go:\d+: ?", "", line))
    return "\n".join(lines)
