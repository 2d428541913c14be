import subprocess
import sys

import anyio
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from mcp_setpoint.autonomy.oversight import approve, reject
from mcp_setpoint.autonomy.status import find_prediction
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.chain import link
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.tables import events, metadata
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.standing import Grade
from tests.doors import PROGRAM

pytestmark = pytest.mark.anyio
PROMOTED = "[promoted.pause]\ndaily_cap = 3"


async def test_the_migrations_build_exactly_the_tables(desk):
    async with desk.ledger.reading() as connection:
        assert await connection.run_sync(lambda it: compare_metadata(MigrationContext.configure(it), metadata)) == []


async def test_a_newer_ledger_is_refused(desk):
    async with desk.ledger.writing() as writing:
        await writing.connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetpointError, match="newer mcp-setpoint"):
        async with open_ledger(desk.home):
            pass


def test_processes_racing_to_make_the_ledger_all_succeed(workspace):
    racers = [subprocess.Popen([*PROGRAM, "status"], cwd=workspace, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]


async def test_a_current_ledger_opens_without_alembic(desk, workspace):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "status"]
    imports = (await anyio.run_process(command, cwd=workspace)).stderr
    assert (b"sqlalchemy" in imports, b"alembic" in imports) == (True, False)


async def test_events_are_chained_and_name_their_actor_and_policy(desk):
    await desk.apply()
    await reject(desk.ledger, Owner(), (await desk.file()).id, "not now")
    async with desk.ledger.reading() as connection:
        chain = (await connection.execute(select(events).order_by("seq"))).mappings().all()
    hashes = [event.hash for event in chain]
    assert [link(*pair) for pair in zip(["0" * 64, *hashes], chain, strict=False)] == hashes
    assert [event.actor for event in chain] == ["owner", "agent:ada", "owner"]
    assert {event.policy for event in chain} == {chain[0].subject}


async def test_filers_racing_for_a_cap_get_exactly_the_cap_until_the_next_day(desk):
    await desk.apply(autonomy=f'timezone = "Asia/Tokyo"\n{PROMOTED}')
    states = []

    async def file(number):
        states.append((await desk.file(campaign=number)).state)

    async with anyio.create_task_group() as group:
        for number in range(8):
            group.start_soon(file, number)
    assert states.count("cleared") == 3
    desk.wait(hours=3)  # midnight in Tokyo
    assert (await desk.file(campaign="next")).state == "cleared"


async def test_the_same_request_is_returned_until_taken_and_then_held_as_a_repeat(desk):
    await desk.apply(autonomy=PROMOTED)
    first = await desk.file(campaign="a", hours=2)
    assert await desk.file("Pause", hours=2.0, campaign="a") == first
    await desk.move(first, Move.TAKE, taken_at=desk.now)
    assert [reason.rule for reason in (await desk.file(campaign="a", hours=2)).reasons] == ["repeat"]


@pytest.mark.parametrize("name", ["policies/autonomy.toml", "applied/policy.json"])
async def test_an_edited_or_damaged_home_clears_nothing_and_keeps_its_interlocks(desk, name):
    await desk.apply(autonomy=PROMOTED, interlocks='forbid = ["Delete-*"]')
    (desk.home.root / name).write_text("{")
    assert [reason.rule for reason in (await desk.file()).reasons] == ["policy_unapplied"]
    assert (await desk.file("delete customer")).state == "refused"


@pytest.mark.parametrize(("approved", "days"), [(False, 7), (True, 3)])
async def test_requests_and_clearances_lapse_on_time(desk, approved, days):
    id = (await desk.file()).id
    if approved:
        await approve(desk.ledger, desk.home, Owner(), [id])
    desk.wait(days=days, seconds=-1)
    assert (await find_prediction(desk.ledger, id)).state != "expired"
    desk.wait(seconds=1)
    with pytest.raises(SetpointError, match="is expired"):
        await approve(desk.ledger, desk.home, Owner(), [id])


async def test_approving_several_changes_all_or_none(desk):
    good, bad = await desk.file(campaign=1), await desk.file(campaign=2)
    await reject(desk.ledger, Owner(), bad.id, "no")
    with pytest.raises(SetpointError, match="is rejected"):
        await approve(desk.ledger, desk.home, Owner(), [good.id, bad.id])
    assert (await find_prediction(desk.ledger, good.id)).state == "pending"


async def test_scores_cover_the_window_and_tallies_all_counted_grades(desk):
    await desk.apply()
    for number, grade in enumerate([Grade.MISS] + [Grade.HIT] * 20):
        [cleared] = await approve(desk.ledger, desk.home, Owner(), [(await desk.file(campaign=number)).id])
        graded = await desk.move(await desk.move(cleared, Move.TAKE, taken_at=desk.now), Move.GRADE, grade=grade)
    standing = await desk.standing()
    assert (standing.decided, standing.hit_rate, standing.eligible, standing.evidence) == (20, 1, True, "weak")
    assert standing.calibration[0].graded == 21
    await desk.move(graded, Move.DISPUTE)
    standing = await desk.standing()
    assert (standing.hit_rate, standing.eligible, standing.calibration[0].graded) == (0.95, False, 20)
