"""A run as JUnit XML, for CI systems."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree import ElementTree

from mcp_setpoint.evals.results import Assessment
from mcp_setpoint.rules.evals.run import Result, Run, State, Verdict
from mcp_setpoint.text import inert

_OUTCOMES = {
    **dict.fromkeys((Verdict.FAIL, Verdict.TIMEOUT, Verdict.UPASS), "failure"),
    **dict.fromkeys((Verdict.ERROR, Verdict.UNKNOWN), "error"),
    **dict.fromkeys((Verdict.SKIP, Verdict.XFAIL), "skipped"),
}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(assessment: Assessment) -> bytes:
    """Whatever makes `run` fail is a failure here too: an eval that never ran, a changed one, a skip under --strict."""
    assert assessment.run
    outcomes = dict(_OUTCOMES)
    if assessment.run.terms.strict:
        outcomes[Verdict.SKIP] = "failure"
    root = ElementTree.Element("testsuites", name="mcp-setpoint", time=f"{assessment.seconds:.3f}")
    for suite, members in groupby(_all_results(assessment.run, assessment), _suite_of):
        results = list(members)
        seconds = sum(result.seconds or 0.0 for result in results)
        element = ElementTree.SubElement(root, "testsuite", name=suite, time=f"{seconds:.3f}")
        for result in results:
            element.append(_case(result, suite, outcomes.get(result.verdict)))
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # the schema, junit-10.xsd, has it only for a suite
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _all_results(run: Run, assessment: Assessment) -> Iterator[Result]:
    ended = {result.path: result for result in assessment.results}
    for path, name in run.terms.evals.items():
        yield ended.get(path) or Result(path, name, Verdict.UNKNOWN, 0, "", ("It did not run.",))
    yield from assessment.later
    for path, what in assessment.changes:
        yield Result("lock/", path, Verdict.FAIL, 0, "", (f"This locked file was {what}.",))
    if run.fault:
        yield Result("run/", run.id, Verdict.FAIL, 0, "", (run.fault,))
    elif reason := _other_failure(run, assessment):
        yield Result("run/", run.id, Verdict.FAIL, 0, "", (reason,))


def _other_failure(run: Run, assessment: Assessment) -> str | None:
    """Why a run in which no eval failed is not green."""
    if assessment.green or any(verdict.is_red for verdict in (*assessment.counts, *assessment.verdicts.values())):
        return None
    if not run.terms.evals:
        return "There were no evals to run."
    if run.state is not State.FINISHED:
        return f"The run is {run.state}."
    return None if assessment.counts[Verdict.PASS] else "No eval passed."


def _suite_of(result: Result) -> str:
    folder, _, _ = result.path.rpartition("/")
    return _text(folder)


def _case(result: Result, suite: str, outcome: str | None) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=suite, name=_text(result.name), time=f"{result.seconds:.3f}")
    if outcome:
        cause = [_text(line) for line in result.cause]
        detail = ElementTree.SubElement(case, outcome, type=result.verdict, message=cause[0] if cause else "")
        detail.text = "\n".join(cause)
    return case


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", inert(text))  # XML forbids these two as well as control characters
