"""The corners of the breaker, of regrading and of using a clearance."""

from dataclasses import replace

import pytest

from mcp_setpoint.autonomy.oversight import awaiting_review
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.rules.autonomy.policy import Check
from tests.autonomy.desk import ADA

pytestmark = pytest.mark.anyio
PROMOTED = "[promoted.pause]\ndaily_cap = 9"


@pytest.mark.parametrize("grade", ["miss", "partial"])
async def test_regrading_a_dispute_that_the_owner_had_seen_does_not_trip_again(desk, grade):
    await desk.apply(autonomy=PROMOTED)
    disputed = await desk.dispute((await desk.live("hit")).id)
    await desk.reset()
    await desk.grade(disputed.id, grade)
    await desk.demote()
    await desk.promote()
    assert not (await desk.standing()).tripped


@pytest.mark.parametrize("demoted", [False, True])
async def test_a_dispute_after_the_reset_trips_even_on_a_miss_that_was_seen(desk, demoted):
    await desk.apply(autonomy=PROMOTED)
    missed = await desk.live("miss")
    await desk.reset()
    if demoted:
        await desk.demote()
    await desk.dispute(missed.id)
    await desk.promote()
    verdict = await verify_ledger(desk.ledger)
    assert ((await desk.standing()).tripped, verdict.fault) == (True, None)


@pytest.mark.parametrize(("hits_since", "trips"), [(2, True), (3, False)])
async def test_promoting_trips_on_a_miss_among_the_last_3_grades(desk, hits_since, trips):
    await desk.apply()
    for grade in ["miss"] + ["hit"] * hits_since:
        await desk.live(grade)
    await desk.promote()
    assert (await desk.standing()).tripped == trips


async def test_an_interlock_withdraws_even_the_owners_clearance(desk):
    await desk.apply()
    cleared = await desk.approve((await desk.file()).id)
    await desk.apply(interlocks='forbid = ["pause"]')
    with pytest.raises(SetpointError, match="An interlock forbids"):
        await desk.take(cleared.id)
    assert (await desk.find(cleared.id)).state == "expired"


@pytest.mark.parametrize(("grade", "trips"), [("miss", True), ("partial", True), ("hit", False)])
async def test_a_regrade_after_promotion_trips_like_a_first_grade(desk, grade, trips):
    await desk.apply()
    disputed = await desk.dispute((await desk.live("hit", campaign="old")).id)
    for _ in range(3):
        await desk.live("partial")
    await desk.promote()
    assert not (await desk.standing()).tripped
    await desk.grade(disputed.id, grade)
    assert (await desk.standing()).tripped == trips


async def test_a_regrade_is_not_overdue_before_the_prediction_is_due(desk):
    await desk.apply()
    forecast = await desk.file(None, "10d")
    await desk.grade(forecast.id, "miss")
    await desk.dispute(forecast.id)
    desk.wait(days=13)
    assert (await desk.standing("forecast")).overdue == 0
    desk.wait(seconds=1)
    assert (await desk.standing("forecast")).overdue == 1


async def test_autonomy_does_not_repeat_an_action_that_was_taken_since_it_was_cleared(desk):
    await desk.apply()
    elsewhere = replace(ADA, workspace="/other")
    asked = await desk.file(filer=elsewhere)
    await desk.promote()
    cleared = await desk.file()
    await desk.take((await desk.approve(asked.id)).id, elsewhere)
    with pytest.raises(SetpointError, match=f"It repeats {asked.id}"):
        await desk.take(cleared.id)


async def test_a_clearance_that_was_called_expired_stays_so_when_the_clock_is_set_back(desk):
    await desk.apply(autonomy=PROMOTED)
    cleared = await desk.file()
    for minutes in (11, -11):
        desk.wait(minutes=minutes)
        with pytest.raises(SetpointError, match="is expired"):
            await desk.take(cleared.id)


async def test_the_review_stays_due_until_the_owner_has_been_through_it(desk):
    await desk.apply()
    first, second = [await desk.live("hit", n=number) for number in range(2)]
    desk.wait(days=8)
    await desk.dispute(first.id)
    assert (await awaiting_review(desk.ledger)).due
    await desk.live("hit", n="meanwhile")
    await desk.confirm(second.id)
    assert not (await awaiting_review(desk.ledger)).due


async def test_a_forecast_must_be_gradable_even_when_every_action_is_forbidden(desk):
    await desk.apply(interlocks='forbid = ["*"]')
    with pytest.raises(SetpointError, match="Unknown sensor"):
        await desk.file(None, check=Check("absent", "<", 1))


async def test_a_promotion_needs_a_daily_cap_of_one_or_more(desk):
    await desk.apply()
    with pytest.raises(SetpointError, match="1 or more"):
        await desk.promote(daily_cap=0)
