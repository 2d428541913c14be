"""`bun test`: a shim asks it for JUnit XML, which it writes at its end."""

import posixpath
from typing import TYPE_CHECKING

from mcp_setpoint.reporters import injecting, javascript, junit
from mcp_setpoint.reporters.findings import Findings, line_in, masked, whole_file
from mcp_setpoint.reporters.run import Reporting
from mcp_setpoint.reporters.untrusted import UnreadableError, read_report, read_source, reports_in
from mcp_setpoint.rules.verify.results import Case, Outcome

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OUTSIDE_TESTS = {"(unhandled error)": Outcome.ERROR, "(unnamed)": Outcome.FAILED}  # the second is a hook


def attach(reporting: Reporting, env: dict[str, str]) -> None:
    (reporting.folder / "bun").mkdir(exist_ok=True)
    files = []
    for file in reporting.only.files if reporting.only else ():
        if file.endswith(javascript.SUFFIXES):
            files.append(f"{reporting.root_as_seen}/{file}\n")
    injecting.write(reporting, "bun-files", "".join(files))
    injecting.shim(reporting, env, "bun", "bun.sh")


def read(findings: Findings) -> None:
    top = findings.reporting.folder
    for run in reports_in(top, "bun", ""):
        findings.saw("bun")
        status = read_source(top, f"{run}/status").strip()
        cwd = read_source(top, f"{run}/cwd").removesuffix("\n")
        try:
            report = junit.parse(read_report(top, f"{run}/report.xml"))
        except UnreadableError as error:
            findings.cut_short(f"bun stopped before its end. Its report could not be read: {error}.")
            continue
        for suite in report.findall("testsuite"):
            file = findings.reporting.from_root(posixpath.join(cwd, suite.get("file") or suite.get("name", "")))
            _read_suite(findings, suite, file, [])
        if status != "0" and report.find(".//failure") is None:
            findings.cut_short("bun failed, and its report does not say why.")


def _read_suite(findings: Findings, suite: "Element", file: str, titles: list[str]) -> None:
    for element in suite:
        name = element.get("name") or "(no title)"
        if element.tag == "testsuite":
            _read_suite(findings, element, file, [*titles, name])
        if element.tag != "testcase":
            continue
        outcome, message, trace = junit.ending(element)
        failed_at = line_in(trace, file)
        if name in _OUTSIDE_TESTS and outcome.is_red:
            findings.add(whole_file(file, _OUTSIDE_TESTS[name], message, failed_at))
            continue
        title = " > ".join([*titles, name])
        line = junit.line_of(element)
        findings.add(
            Case(f"{file}::{title}", file, name, f"{file}::{masked(title)}", outcome, line, (message,), failed_at)
        )
