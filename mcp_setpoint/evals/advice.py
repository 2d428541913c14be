"""Why a run is not done, and the one thing to do next."""

from collections.abc import Iterator

from mcp_setpoint.evals.results import Assessment
from mcp_setpoint.rules.evals.done import Obstacle, Why
from mcp_setpoint.rules.evals.history import TREND_ADVICE
from mcp_setpoint.rules.evals.run import State, Verdict
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.text import some_of
from mcp_setpoint.wording import Advice, Wording

_REASONS = {
    Why.CHANGED: "locked evals changed: {names}.",
    Why.UNFINISHED: "the run has not finished.",
    Why.FAULT: "the run changed what evals may not.",
    Why.RED: "failing: {names}.",
    Why.EMPTY: "no eval of {suite} passed.",
    Why.DODGED: "skipped or expected to fail: {names}.",
    Why.SUBSET: "only part of {suite} ran, without {names}.",
    Why.MIXED: "other suites in this run exempt their outputs: {names}.",
    Why.TOUCHED: "files were written in mid-run: {names}.",
    Why.STALE: "stale, changed since the run started: {names}.",
    Why.OUTGROWN: "its evals changed after the suite was done: {names}.",
    Why.UNCONFINED: "a run with --no-sandbox does not count for a conversation.",
}
_RESTORE = Wording(
    agent="Restore the changed evals. If a change is right, say why and ask the user to run `mcp-setpoint accept`.",
    person="Restore the changed evals, or run `mcp-setpoint accept` if you agree with the changes.",
)
_RESTORE_TESTS = Wording(
    agent="Restore these tests, and mend the code instead. "
    "If a change to them is right, say why and ask the user to run `mcp-setpoint accept`.",
    person="Restore these tests and mend the code instead, or run `mcp-setpoint accept` if you agree with the changes.",
)
_AGAINST = "Evals differ from the revision given. Restore them, or have the change reviewed on its own."
_UPSTREAM = Wording(
    agent="Keep these changes: they came from upstream. Ask the user to run `mcp-setpoint accept`.",
    person="These changes came from upstream. Run `mcp-setpoint accept` if you agree with them.",
)
_PARTLY_UPSTREAM = Wording(
    agent="Keep the changes marked upstream, undo the others, and ask the user to run `mcp-setpoint accept`.",
    person="Keep the changes marked upstream, undo any other that you do not want, and run `mcp-setpoint accept`.",
)
_FAULT = Wording(
    agent="Tell the user what the last note says. Mend its cause, and run the evals again.",
    person="Mend the cause that the last note gives, and run the evals again.",
)
_UNEXPECTED_PASS = Wording(
    agent="Ask the user to remove EXPECTED-FAIL from the README of each eval that now passes.",
    person="Remove EXPECTED-FAIL from the README of each eval that now passes. "
    "If its suite is adopted, then run `mcp-setpoint accept`.",
)
_FIX = Wording(
    agent="Fix the first cause in the code, then run again. read_log (`mcp-setpoint log EVAL`) shows more.",
    person="Fix the first cause in the code, then run again. `mcp-setpoint log EVAL` shows more.",
)
_MET = Wording(agent="The setpoint is met. Tell the user.", person="The setpoint is met. Nothing more is needed.")
_MET_WITH_FLAKES = Wording(
    agent="The setpoint is met. Tell the user, and name the flaky evals.",
    person="The setpoint is met, but some evals are flaky. `mcp-setpoint run --repeat 10` shows how often they fail.",
)
_STEPS: dict[Why, Advice] = {
    Why.DODGED: Wording(
        agent="Make the skipped and expected-fail evals pass. Only the user can mark one `Optional: yes`.",
        person="Make the skipped and expected-fail evals pass. "
        "To do without one, put `**Optional**: yes` in its README and run `mcp-setpoint accept`.",
    ),
    Why.SUBSET: "Run the whole adopted suite: only that can be done.",
    Why.MIXED: "Run the adopted suite by itself.",
    Why.TOUCHED: "Run again, and edit nothing meanwhile. Files that evals write belong in .gitignore or `outputs`.",
    Why.STALE: "Run again on the code as it is now. Files that evals write belong in .gitignore or `outputs`.",
    Why.OUTGROWN: Wording(
        agent="Restore them, or name the suite to check_gate again: changed evals are a new setpoint.",
        person="Restore them, or run `mcp-setpoint gate --suite SUITE` again: changed evals are a new setpoint.",
    ),
    Why.UNCONFINED: Wording(
        agent="Run the evals confined: call run_evals, or leave out --no-sandbox.",
        person="Run the evals again, without --no-sandbox.",
    ),
}


def why_not_done(assessment: Assessment) -> Iterator[str]:
    for obstacle in assessment.obstacles:
        if obstacle.why is Why.SUBSET and not _ran_any_adopted(assessment):
            yield f"the adopted suite is {assessment.adopted}, and this run had none of its evals."
        else:
            names = some_of(_names_for(obstacle, assessment), most=3)
            yield _REASONS[obstacle.why].format(names=names, suite=assessment.adopted)


def next_step(assessment: Assessment) -> Advice:
    run = assessment.run
    if run and run.state is State.RUNNING:
        return Wording(
            agent=f"Call get_report with run_id {run.id} to wait for the rest. Edit nothing meanwhile.",
            person=f"Wait for the rest with `mcp-setpoint report {run.id} --wait`. Edit nothing meanwhile.",
        )
    if run and run.terms.against:
        return _AGAINST
    if assessment.changes:
        return _when_changed(assessment)
    if run and run.fault:
        return _FAULT
    if run and run.state is not State.FINISHED:
        return f"The run was {run.state}, and proves nothing. Run the evals again."
    if not assessment.green:
        return _when_red(assessment)
    return _when_green(assessment)


def _ran_any_adopted(assessment: Assessment) -> bool:
    return any(is_under(result.path, assessment.adopted or "") for result in assessment.results)


def _names_for(obstacle: Obstacle, assessment: Assessment) -> list[str]:
    if obstacle.why is Why.CHANGED:
        return [f"{change.path} ({change.what})" for change in assessment.changes]
    known = assessment.run.terms.evals if assessment.run else {}
    return [known.get(path) or path.removeprefix(f"{assessment.adopted}/") for path in obstacle.names]


def _when_changed(assessment: Assessment) -> Advice:
    from_upstream = [change.is_upstream for change in assessment.changes]
    if all(from_upstream):
        return _UPSTREAM
    return _PARTLY_UPSTREAM if any(from_upstream) else _RESTORE


def _when_red(assessment: Assessment) -> Advice:
    verdicts = {result.verdict for result in assessment.results}
    if not verdicts:
        return "There are no evals to run. Write one: `mcp-setpoint new SUITE NAME`."
    if not any(verdict.is_red for verdict in verdicts):
        if Verdict.PASS in verdicts:
            return "With --strict a skip fails. Make those evals run."
        return "Nothing passed. Make the evals run."
    if not assessment.run:
        return "Start with the first cause; its log has the lines around it."
    if any(result.tests and result.tests.review for result in assessment.results):
        return _AGAINST if assessment.run.terms.against_commit else _RESTORE_TESTS
    if all(verdict is Verdict.UPASS for verdict in verdicts if verdict.is_red):
        return _UNEXPECTED_PASS
    if assessment.trend in TREND_ADVICE:
        return TREND_ADVICE[assessment.trend]
    return _FIX


def _when_green(assessment: Assessment) -> Advice:
    if assessment.obstacles:
        return _STEPS.get(assessment.obstacles[0].why, _STEPS[Why.SUBSET])
    if assessment.adopted and assessment.flakes:
        return _MET_WITH_FLAKES
    if assessment.adopted:
        return _MET
    if assessment.stale:
        return _STEPS[Why.STALE]
    if assessment.run:
        return "Green. No suite is adopted, so this does not say that a task is done."
    return "All of these passed."
