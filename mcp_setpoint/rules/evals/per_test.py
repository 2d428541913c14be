"""Judging an eval that wraps a test command by its tests: by what they did in its run, and then against a base."""

from collections.abc import Iterable, Sequence

from mcp_setpoint.rules.evals.run import Attention, Result, Review, Tests, Verdict
from mcp_setpoint.rules.verify.results import Case, Outcome, Results
from mcp_setpoint.rules.verify.verdict import Judgement, Kind, Unknown
from mcp_setpoint.text import count, one_line

_CAUSE_LINES = 3
_MOST_FAILURES = 200  # that are kept with their causes
_FOR_REVIEW = (Kind.REWRITTEN, Kind.DROPPED, Kind.SUSPECT)
OPT_OUT = (
    "If its tests cannot be judged in a copy, it takes `**Judged by**: exit status` in the eval's README, "
    "a lock on them in suite.toml, and a person's yes to both, with `mcp-setpoint accept`."
)


def of_the_workspace(results: Results) -> Results:
    """Without the tests that lie elsewhere, such as those that an eval wrote into a temporary folder."""
    elsewhere = ("::", *(f"({runner})" for runner in results.runners))
    own = {id: case for id, case in results.cases.items() if case.file or not id.startswith(elsewhere)}
    if results.cases and not own:
        return Results({})
    return results._replace(cases=own)


def runner_failed(results: Results) -> bool:
    """As far as its results tell, it did not exit with 0."""
    return bool(results.runners) and bool(results.cut_short or _failures(results) or not results.cases)


def with_results(result: Result, results: Results) -> Result:
    """A pass stands only if the tests ran to their end, some passed and none failed."""
    if not results.runners:
        return result
    failures = _failures(results)
    result = result._replace(tests=_tests_of(results))
    named = _lines(map(_as_failed, failures[:_CAUSE_LINES]))
    if result.verdict is Verdict.PASS:
        if why := _why_no_pass(results):
            return _failed(result, [why, *named])
    elif failures and result.verdict is Verdict.FAIL:
        return _failed(result, named)
    elif failures and result.verdict is Verdict.TIMEOUT:
        return result._replace(cause=(*result.cause[:1], *_lines([_as_failed(failures[-1])])))
    return result


def _why_no_pass(results: Results) -> str | None:
    if results.cut_short:
        return f"It exited 0, but {results.cut_short}"
    if failures := _failures(results):
        return f"It exited 0, but {count(len(failures), 'test')} failed."
    if not results.cases:
        return "It exited 0, but no test was collected."
    if not results.counts[Outcome.PASSED]:
        first = next(iter(results.cases.values()))
        why = " ".join([f"{first.id}:", *first.cause[:1]]).rstrip(":")
        return f"It exited 0, but every test was skipped or expected to fail, such as {why}"
    return None


def with_judgement(result: Result, judgement: Judgement, in_copy: Results, review: Review) -> Result:
    """For an eval that has passed so far. `review` is what the user's yes would do, if that is all that it needs."""
    attention = []
    for kind in (Kind.BROKEN, *_FOR_REVIEW):
        for each in judgement.findings[kind]:
            attention.append(Attention(str(kind), each.id, each.file, each.line, each.cause, each.diff))
    unknown = judgement.unknown or _fails_only_in_copy(judgement)
    if not attention and unknown:
        return unmeasured(result, unknown)
    if not attention:
        return result if result.tests else with_results(result, in_copy)
    tests = result.tests or _tests_of(in_copy)
    tests = tests._replace(attention=tuple(attention), failing=tuple(each.id for each in attention))
    if unknown:
        result = result._replace(hint=f"{result.name}: {unknown.reason} {unknown.remedy}")
    elif not judgement.findings[Kind.BROKEN]:
        tests = tests._replace(review=review)
    return _failed(result._replace(tests=tests), _lines(attention[:_CAUSE_LINES]))


def _fails_only_in_copy(judgement: Judgement) -> Unknown | None:
    """What made it pass in the workspace is then something that the comparison cannot see."""
    for finding in judgement.findings[Kind.FAILING_BEFORE]:
        reason = f"{finding.id} fails in a copy of the workspace: {finding.cause or 'it gives no reason.'}"
        return Unknown(reason, "Make it pass when it is run again, and without build output that git ignores.")
    return None


def unmeasured(result: Result, why: Unknown) -> Result:
    cause = ["Its tests could not be compared with those of the adopted suite.", why.reason, why.remedy]
    return _failed(result, cause)._replace(hint=OPT_OUT)


def without_runner(result: Result) -> Result:
    return _failed(result, ["It exited 0, but its command no longer starts the test runner. Restore the command."])


def _failures(results: Results) -> list[Case]:
    return [case for case in results.cases.values() if case.outcome.is_red]


def _as_failed(case: Case) -> Attention:
    return Attention("failed", case.id, case.file, case.failed_at or case.line, "\n".join(case.cause) or None)


def _tests_of(results: Results) -> Tests:
    counts, failures = results.counts, _failures(results)
    return Tests(
        passed=counts[Outcome.PASSED],
        failed=len(failures),
        skipped=counts[Outcome.SKIPPED],
        attention=tuple(map(_as_failed, failures[:_MOST_FAILURES])),
        failing=tuple(case.id for case in failures),
    )


def _lines(attention: Iterable[Attention]) -> list[str]:
    lines = []
    for each in attention:
        name = one_line(each.id, 120)
        if each.kind != "failed":
            name += f" is {each.kind}"
        lines.append(f"{name}: {each.cause}" if each.cause else name)
    return lines


def _failed(result: Result, cause: Sequence[str]) -> Result:
    return result._replace(verdict=Verdict.FAIL, cause=tuple(map(one_line, cause[:_CAUSE_LINES])))
