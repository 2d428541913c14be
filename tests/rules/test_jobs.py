"""When a job goes on, and which prompts take one up."""

import pytest

from mcp_setpoint.rules.jobs.job import PASSED, Outcome, Scores
from mcp_setpoint.rules.jobs.starts import Start, after
from mcp_setpoint.rules.jobs.words import asks_to_go_on

FAILED = Start(1, 0.1, "exited with status 1", "", [], 0, "code", "failing", "", got_further=False)
WORKED = FAILED._replace(seconds=3600, fault=None, changed=["app"], got_further=True)


def pauses_after(*earlier):
    starts, pauses = [*earlier, FAILED], []
    while not (step := after(starts)).outcome:
        pauses.append(step.pause)
        starts.append(FAILED)
    assert step.outcome is Outcome.BLOCKED
    return pauses


def test_a_client_that_has_never_worked_gets_a_growing_pause_and_few_tries():
    assert pauses_after() == [1, 2, 4, 8]


def test_a_client_that_has_worked_is_waited_for_as_its_quota_may_come_back():
    assert 2 * 3600 <= sum(pauses_after(WORKED)) < 2.5 * 3600
    assert (max(pauses := pauses_after(*[WORKED] * 20)), len(pauses)) == (900, 33)


def test_a_client_that_fails_after_getting_further_is_started_again_at_once():
    assert after([WORKED._replace(fault="exited with status 1")]) == (None, 0, "")


def test_failures_of_the_client_neither_count_as_fruitless_starts_nor_hide_them():
    idle = WORKED._replace(got_further=False)
    assert after([idle, FAILED, FAILED, idle]).outcome is None
    assert after([idle, FAILED, idle, FAILED, idle]).outcome is Outcome.STALLED


def test_only_getting_further_than_ever_is_progress():
    runs = [(0, 0), (1, 0), (PASSED, 0), (0, PASSED), (PASSED, 3), (0, PASSED), (PASSED, PASSED)]
    scores, progress = Scores(), []
    for first, second in runs:
        earlier, scores = scores, scores.after({"a": first, "b": second, "new": PASSED}, counted="ab")
        progress.append(scores.is_ahead_of(earlier))
    assert progress == [False, True, True, True, False, False, True]


@pytest.mark.parametrize(
    ("prompt", "alone", "after_other_topic"),
    [
        ("continue", True, False),
        ("Good morning! Please pick up where you left off.", True, False),
        ("Can you keep going?", True, False),
        ("Continue the job", True, True),
        ("finish full-text-search", True, True),
        ("Should I continue?", False, False),
        ("Don't continue", False, False),
        ("continue with the login page", False, False),
        ("What does `continue` do in this loop", False, False),
    ],
)
def test_which_prompts_take_a_job_up(prompt, alone, after_other_topic):
    found = [asks_to_go_on(prompt, "setpoint-evals/full-text-search", has_other_topic=each) for each in (False, True)]
    assert found == [alone, after_other_topic]
