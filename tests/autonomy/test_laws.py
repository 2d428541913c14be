"""What must hold whatever happens."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo, available_timezones

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.decision import decide
from mcp_setpoint.rules.autonomy.due import start_of_day
from mcp_setpoint.rules.autonomy.policy import Action, Effect, Policy, Promotion
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.standing import Grade, Mark, Record, Standing, Tally, assess
from tests.autonomy.desk import ACTUATED, ADA

pytestmark = pytest.mark.anyio
PROMOTED = "[promoted.pause]\ndaily_cap = {}"
on_a_ledger = partial(settings, suppress_health_check=[HealthCheck.function_scoped_fixture])  # each opens its own


def rules(prediction):
    return [reason.rule for reason in prediction.reasons]


FREE = Policy(actions={"pause": Action()}, promoted={"pause": Promotion(3)})
INTERLOCKED = [
    *(replace(FREE, actions={"pause": Action(effects=(effect,))}) for effect in Effect),
    *(replace(FREE, **{key: (pattern,)}) for key in ("never_promote", "forbid") for pattern in ("pause", "p*")),
]


@given(st.sampled_from(INTERLOCKED), st.integers(10, 100_000), st.floats(0, 1))
def test_an_interlock_beats_any_score(policy, hits, said):
    window = min(hits, 20)
    record = Record((True,) * window, (Mark(said, Grade.HIT),) * window, (Tally(9, hits, hits, said * hits),))
    standing, request = Standing("pause", record), Request("pause", {}, "calm", said, timedelta(hours=1))
    assert (decide(FREE, standing, request).state, assess(FREE, standing).eligible) == ("cleared", True)
    assert decide(policy, standing, request).state == ("refused" if policy.forbid else "pending")
    assert not assess(policy, standing).eligible


async def test_a_spending_type_stays_manual_on_the_record_that_promotes_another(desk):
    await desk.apply(autonomy="[eligibility]\nmin_decisions = 2\nmin_grades = 2")
    for action_type in ("pause", "pay") * 2:
        await desk.confirm((await desk.live("hit", action_type)).id)
    await desk.promote("pause", force=False)
    with pytest.raises(SetpointError, match="never promotable"):
        await desk.promote("pay", force=True)
    assert [(await desk.file(name)).state for name in ("pause", "pay")] == ["cleared", "pending"]


async def regrade(desk, id):
    await desk.dispute(id)
    await desk.grade(id, "hit")


async def promote_afresh(desk, id):
    await desk.demote()
    await desk.promote()


async def wait_a_year(desk, id):
    desk.wait(days=365)


NO_RESETS = {
    "a hit": lambda desk, id: desk.live("hit"),
    "a regrade": regrade,
    "a higher cap": lambda desk, id: desk.promote(daily_cap=99),
    "promoting afresh": promote_afresh,
    "a new policy": lambda desk, id: desk.apply(autonomy=PROMOTED.format(50)),
    "time": wait_a_year,
}


@on_a_ledger(max_examples=4)
@given(st.permutations([*NO_RESETS, "a hit", "a hit"]), st.sampled_from(["miss", "partial"]))
def test_a_tripped_breaker_stays_tripped_without_a_reset(open_desk, events, grade):
    async def history():
        async with open_desk() as desk:
            await desk.apply(autonomy=PROMOTED.format(9))
            cause = (await desk.live(grade)).id
            for event in events:
                await NO_RESETS[event](desk, cause)
                assert rules(await desk.file(after=event)) == ["tripped"], event
            await desk.void(cause)
        async with open_desk(desk.home) as restarted:
            assert rules(await restarted.file(after="a restart")) == ["tripped"]
            await restarted.reset()
            assert (await restarted.file(after="a reset")).state == "cleared"

    anyio.run(history)


# Nights on which the clocks change: by an hour, by half of one, over midnight, and back on to midnight.
NIGHTS = [
    ("Europe/Berlin", datetime(2024, 10, 27, 1, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2024, 4, 6, 15, tzinfo=UTC)),
    ("America/Santiago", datetime(2024, 9, 8, 4, tzinfo=UTC)),
    ("America/Santiago", datetime(2024, 4, 7, 3, tzinfo=UTC)),
    ("America/Havana", datetime(2024, 11, 3, 5, tzinfo=UTC)),
]


@pytest.mark.parametrize(("zone", "change"), NIGHTS)
async def test_each_day_around_daylight_saving_has_exactly_its_cap(desk, zone, change):
    await desk.apply(autonomy=f'timezone = "{zone}"\n{PROMOTED.format(1)}')
    days = Counter()
    for minutes in (-1500, -181, -61, -30, -1, 0, 30, 59, 61, 1319, 1379, 1381, 1439, 1441):
        desk.now = change + timedelta(minutes=minutes)
        days[desk.now.astimezone(ZoneInfo(zone)).date()] += (await desk.file(at=minutes)).state == "cleared"
    assert set(days.values()) == {1}


@given(st.sampled_from(sorted(available_timezones())), st.integers(0, 366 * 48))
def test_a_day_begins_at_its_first_moment_in_every_zone(name, half_hours):
    zone, now = ZoneInfo(name), datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=30 * half_hours)
    start = start_of_day(now, zone)
    assert (start - timedelta.resolution).astimezone(zone).date() < start.astimezone(zone).date()
    assert start.astimezone(zone).date() == now.astimezone(zone).date()


ZONES = st.sampled_from(["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu"])


@on_a_ledger(max_examples=6)
@given(st.lists(st.tuples(st.integers(-30, 30), ZONES), min_size=6, max_size=6))
def test_no_day_exceeds_the_cap_when_the_clock_is_set_or_the_zone_changed(open_desk, changes):
    """A day is a date in the zone that is in force."""

    async def history():
        async with open_desk() as desk:
            cleared = []
            for step, (hours, zone) in enumerate(changes):
                desk.wait(hours=hours)
                await desk.apply(autonomy=f'timezone = "{zone}"\n{PROMOTED.format(2)}')
                for attempt in range(2):
                    if (await desk.file(step=step, attempt=attempt)).state == "cleared":
                        cleared.append(desk.now)
                        dates = [moment.astimezone(ZoneInfo(zone)).date() for moment in cleared]
                        assert dates.count(dates[-1]) <= 2
            assert len(cleared) >= 2

    anyio.run(history)


@on_a_ledger(max_examples=5)
@given(
    st.lists(st.sampled_from([1, True, "1", 1.5, [1], None, "fail", "crash"]), min_size=3, max_size=3, unique_by=repr),
    st.permutations([0, 1, 2] * 3),
)
def test_no_clearance_is_used_twice_or_for_other_arguments(open_desk, campaigns, takes):
    async def history():
        async with open_desk() as desk:
            desk.install_actuator()
            await desk.apply(ACTUATED)
            ids = [(await desk.file(campaign=campaign)).id for campaign in campaigns]
            assert len(set(ids)) == 3
            unused, used = {(await desk.approve(id)).id for id in ids[:2]}, []
            for index in takes:
                for stranger in (replace(ADA, workspace="/other"), replace(ADA, agent="bob")):
                    with pytest.raises(SetpointError):
                        await desk.take(ids[index], stranger)
                if ids[index] in unused:
                    unused.remove((await desk.take(ids[index])).id)
                    used.append({"campaign": campaigns[index]})
                with pytest.raises(SetpointError, match="nothing was done"):
                    await desk.take(ids[index])
            assert repr(desk.acts()) == repr(used)  # as text, since True == 1

    anyio.run(history)
