"""A run as JUnit XML, for CI systems."""

import re
from itertools import groupby
from xml.etree import ElementTree

from mcp_setpoint.evals.results import Assessment
from mcp_setpoint.rules.evals.run import Result, Verdict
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
    terms, ended = assessment.run.terms, {result.path: result for result in assessment.results}
    outcomes = _OUTCOMES | ({Verdict.SKIP: "failure"} if terms.strict else {})
    results = [
        *(
            ended.get(p) or Result(p, name, Verdict.UNKNOWN, 0, "", ("It did not run.",))
            for p, name in terms.evals.items()
        ),
        *(
            Result("lock/", path, Verdict.FAIL, 0, "", (f"This locked file was {what}.",))
            for path, what in assessment.changes
        ),
    ]
    if assessment.run.fault:
        results.append(Result("run/", assessment.run.id, Verdict.FAIL, 0, "", (assessment.run.fault,)))
    root = ElementTree.Element("testsuites", name="mcp-setpoint", time=f"{assessment.seconds:.3f}")
    for suite, members in groupby(results, lambda result: _text(result.path.rpartition("/")[0])):
        element = ElementTree.SubElement(root, "testsuite", name=suite)
        element.extend([_case(result, suite, outcomes.get(result.verdict)) for result in members])
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _case(result: Result, suite: str, outcome: str | None) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=suite, name=_text(result.name), time=f"{result.seconds:.3f}")
    if outcome:
        cause = [_text(line) for line in result.cause]
        detail = ElementTree.SubElement(case, outcome, type=result.verdict, message=cause[0] if cause else "")
        detail.text = "\n".join(cause)
    return case


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", inert(text))  # XML forbids these two as well as control characters
