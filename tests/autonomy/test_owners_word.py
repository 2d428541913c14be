"""What the owner has said stands: a rejection, what an approval was for, and the review before a promotion."""

from dataclasses import replace

import pytest

from mcp_setpoint.autonomy.oversight import awaiting_review
from mcp_setpoint.autonomy.promotion import UnreviewedError
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import related
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.owner.policy import compare_with_ledger
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.standing import Grade
from tests.autonomy.desk import ACTIONS, ACTUATED, ADA

pytestmark = pytest.mark.anyio
PROMOTED = "[promoted.pause]\ndaily_cap = 99"
EASY = "[eligibility]\nmin_decisions = 2\nmin_grades = 2\n"
WITH_SUBJECT = '[actions.pause]\neffects = []\nsubject = ["campaign"]'


def rules(prediction):
    return [reason.rule for reason in prediction.reasons]


async def test_a_request_that_was_rejected_over_the_cap_goes_back_to_the_owner_the_next_day(desk):
    await desk.apply(autonomy="[promoted.pause]\ndaily_cap = 1")
    await desk.file(campaign="a")
    await desk.reject((await desk.file(campaign="b")).id)
    desk.wait(days=1)
    again = await desk.file(campaign="b")
    assert (rules(again), "not now" in again.reasons[0].text) == (["rejected_before"], True)
    by_another = await desk.file(campaign="b", filer=replace(ADA, agent="bo"))
    assert (rules(by_another), "not now" in by_another.reasons[0].text) == (["rejected_before"], False)

    await desk.approve(again.id)
    desk.wait(days=4)
    assert (await desk.file(campaign="b")).state == "cleared"


@pytest.mark.parametrize(
    ("actions", "arguments", "state"),
    [
        (ACTIONS, {"campaign": "spring", "hours": 24, "please": True}, "pending"),
        (ACTIONS, {"campaign": "Spring ", "hours": 24.0}, "pending"),
        (ACTIONS, {"campaign": "spring"}, "pending"),
        (ACTIONS, {"campaign": "summer", "hours": 24}, "cleared"),
        (WITH_SUBJECT, {"campaign": "spring", "hours": 23}, "pending"),
        (WITH_SUBJECT, {"campaign": "summer", "hours": 24}, "cleared"),
    ],
)
async def test_a_small_change_is_no_way_round_a_rejection(desk, actions, arguments, state):
    await desk.apply(actions, autonomy=PROMOTED)
    await desk.reject((await desk.file(campaign="spring", hours=24)).id)
    assert (await desk.file(**arguments)).state == state


@pytest.mark.parametrize(
    ("arguments", "state"),
    [
        ({"version": 2, "x": 1}, "pending"),
        ({"version": 2, "why": "It is mended"}, "pending"),
        ({"version": 4}, "cleared"),
    ],
)
async def test_nor_is_another_reason(desk, arguments, state):
    await desk.apply(autonomy=PROMOTED)
    await desk.reject((await desk.file(campaign="spring", version=2, why="It is ready")).id)
    assert (await desk.file(campaign="spring", **arguments)).state == state


async def test_approving_another_request_frees_the_subject_but_not_what_was_rejected(desk):
    await desk.apply(WITH_SUBJECT, autonomy=PROMOTED)
    await desk.reject((await desk.file(campaign="spring", hours=24)).id)
    await desk.approve((await desk.file(campaign="spring", hours=2)).id)
    asked = [{"hours": 3}, {"hours": 24}, {"hours": 24, "again": 1}]
    assert [(await desk.file(campaign="spring", **each)).state for each in asked] == ["cleared", "pending", "pending"]


async def test_a_rejection_outlasts_any_number_of_other_decisions(desk):
    await desk.apply()
    await desk.reject((await desk.file(campaign="spring")).id)
    for number in range(related.LOOK_BACK):
        await desk.approve((await desk.file(campaign=number)).id)
    await desk.promote()
    assert rules(await desk.file(campaign="spring")) == ["rejected_before"]


async def test_a_rejection_stops_autonomys_clearance_for_the_same_elsewhere(desk):
    await desk.apply()
    asked = await desk.file(filer=replace(ADA, workspace="/other"))
    await desk.promote()
    cleared = await desk.file()
    await desk.reject(asked.id)
    with pytest.raises(SetpointError, match="The owner rejected"):
        await desk.take(cleared.id)


@pytest.mark.parametrize(("how", "state", "approval_rate"), [("reject", "rejected", 0), ("void", "void", None)])
@pytest.mark.parametrize("by", ["owner", "autonomy"])
async def test_a_clearance_can_be_taken_back_until_it_is_used(desk, by, how, state, approval_rate):
    await desk.apply(autonomy=PROMOTED * (by == "autonomy"))
    id = (await desk.file()).id
    if by == "owner":
        await desk.approve(id)
    assert (await getattr(desk, how)(id)).state == state
    with pytest.raises(SetpointError, match=f"is {state}; nothing was done"):
        await desk.take(id)
    await desk.promote()
    assert rules(await desk.file()) == ["rejected_before"]
    assert ((await desk.standing()).approval_rate, (await verify_ledger(desk.ledger)).fault) == (approval_rate, None)


async def test_an_action_that_was_taken_cannot_be_rejected(desk):
    await desk.apply(autonomy=PROMOTED)
    with pytest.raises(SetpointError, match="is taken, so it cannot be rejected"):
        await desk.reject((await desk.take((await desk.file()).id)).id)


OTHER = '[sensors.other]\nrun = ["tools/other"]\n'


@pytest.mark.parametrize(
    ("before", "after", "edited", "holds"),
    [
        (ACTIONS, ACTUATED, None, False),
        ("", ACTUATED, None, False),
        (ACTUATED, ACTIONS, None, False),
        (ACTUATED, ACTUATED.replace('"tools/act"', '"tools/act", "--prod"'), None, False),
        (ACTUATED, ACTUATED, "act", False),
        (ACTUATED, ACTUATED, "helper", False),
        (ACTUATED + OTHER, ACTUATED + OTHER, "other", True),
        (ACTUATED, ACTUATED.replace("48", "24").replace("run =", 'description = "Pause"\nrun ='), None, True),
    ],
    ids=["actuator", "declared", "none", "words", "program", "helper", "another's program", "bounds and words"],
)
async def test_an_approval_is_for_the_action_as_it_was_defined(desk, before, after, edited, holds):
    desk.install_actuator()
    desk.install("other", "echo 1")
    await desk.apply(before)
    cleared = await desk.approve((await desk.file(campaign="a")).id)
    if edited:
        desk.install(edited, "echo changed")
    await desk.apply(after)
    if holds:
        assert (await desk.take(cleared.id)).state == "taken"
    else:
        with pytest.raises(SetpointError, match="has redefined pause"):
            await desk.take(cleared.id)
        assert ((await desk.file(campaign="a")).state, desk.acts()) == ("pending", [])


async def test_a_retry_after_a_program_has_started_goes_to_the_owner_each_time(desk):
    desk.install_actuator()
    await desk.apply(ACTUATED, autonomy=PROMOTED)
    assert (await desk.take((await desk.file(campaign="fail")).id)).state == "failed"
    for _ in range(2):
        desk.wait(days=2)
        retry = await desk.file(campaign="fail")
        assert rules(retry) == rules(await desk.file(campaign="fail", attempt=2)) == ["retry"]
        await desk.take((await desk.approve(retry.id)).id)
    assert (len(desk.acts()), (await desk.file(campaign="other")).state) == (3, "cleared")


async def test_a_retry_after_nothing_started_needs_nobody(desk):
    await desk.apply('[actions.pause]\neffects = []\nrun = ["no-such-program"]', autonomy=PROMOTED)
    assert (await desk.take((await desk.file()).id)).state == "failed"
    assert (await desk.file()).state == "cleared"


async def test_a_clock_that_was_a_year_ahead_fills_no_other_days_cap_and_puts_off_no_review(desk):
    await desk.apply(autonomy="[promoted.pause]\ndaily_cap = 2")
    desk.wait(days=365)
    await desk.confirm((await desk.live("hit", n=1)).id)
    early = await desk.file(n=2)
    desk.wait(days=-365)
    with pytest.raises(SetpointError, match="while the clock was ahead"):
        await desk.take(early.id)
    assert (await desk.live("hit", n=3)).cleared_by == "autonomy"
    assert (await desk.standing()).used_today == 1
    desk.wait(days=8)
    assert (await awaiting_review(desk.ledger)).due


async def test_a_promotion_waits_for_the_review_of_its_own_types_grades(desk):
    await desk.apply(autonomy=EASY)
    own = [(await desk.live("hit", n=number)).id for number in range(2)]
    await desk.live("hit", "pay")
    with pytest.raises(UnreviewedError) as refusal:
        await desk.promote(force=False)
    assert ([graded.id for graded in refusal.value.review.grades], (await desk.standing()).promoted) == (own, False)
    for id in own:
        await desk.confirm(id)
    assert "weak evidence" in (await desk.promote(force=False)).appraisals[0]


async def test_a_promotion_waits_for_the_review_of_what_release_0_1_0_confirmed_at_the_agents_time(desk):
    desk.install("one", "echo 1")
    check = 'check = { sensor = "one", op = "==", value = 1 }\n[sensors.one]\nrun = ["tools/one"]'
    await desk.apply(f"[actions.pause]\neffects = []\n{check}", autonomy=EASY)
    for number in range(2):
        taken = await desk.take((await desk.approve((await desk.file(n=number)).id)).id)
        await desk.move(taken, Move.GRADE, grade=Grade.HIT, confirmed=True)
    with pytest.raises(UnreviewedError) as refusal:
        await desk.promote(force=False)
    assert (await desk.standing()).unconfirmed == 2
    for graded in refusal.value.review.grades:
        await desk.confirm(graded.id)
    await desk.promote(force=False)


async def test_a_promotion_that_is_forced_or_written_by_hand_says_what_its_record_lacks(desk):
    await desk.apply(autonomy=EASY)
    await desk.live("hit")
    said = "The record of pause lacks owner decisions (1 of 2); grades (1 of 2). You have not reviewed 1 of its grades."
    (desk.home.policies / "autonomy.toml").write_text(EASY + PROMOTED)
    assert (await compare_with_ledger(desk.ledger, desk.home)).appraisals == (said,)
    assert (await desk.promote(daily_cap=99)).appraisals == [said]
    assert (await compare_with_ledger(desk.ledger, desk.home)).appraisals == ()
