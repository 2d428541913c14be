"""Several homes on one database."""

import shutil
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest

from benchmarks.cluster import INITDB
from benchmarks.replicas import outside_service, two_replicas
from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.database import remembered
from mcp_setpoint.ledger.fleet import latest_frames
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.policy import compare_with_ledger
from mcp_setpoint.owner.tokens import add_token
from mcp_setpoint.rules.autonomy.policy import Check
from mcp_setpoint.setup.database import join
from tests.autonomy.desk import ACTUATED, Desk
from tests.stores import only_on
from tests.suites import eventually, installed

pytestmark = pytest.mark.anyio
PROMOTED = "[promoted.pause]\ndaily_cap = 3"
SENSED = f'{ACTUATED}[sensors.rate]\nrun = ["tools/rate"]'


async def catch_up(second, first):
    for name in ("policies", "tools"):
        shutil.copytree(first.home.root / name, second.home.root / name, dirs_exist_ok=True)
    assert await join(second.ledger, second.home, Owner(), remembered(first.home)) == []


@pytest.fixture
async def pair(places, store):
    first, second = Desk(places.home), Desk(Home(places.home.root.with_name("second")))
    async with (
        open_ledger(first.home, lambda: first.now) as first.ledger,
        open_ledger(second.home, lambda: second.now, database=remembered(first.home)) as second.ledger,
    ):
        first.install_actuator()
        first.install("rate", "echo 1")
        await first.apply(SENSED, autonomy=PROMOTED)
        await catch_up(second, first)
        yield first, second


@only_on("postgresql")
async def test_a_replica_with_edited_files_clears_nothing_and_runs_approved_actions_as_applied(pair):
    first, second = pair
    second.install("act", "exit 1")
    held, unattended = await second.file(n=1), await first.file(n=2)
    assert ([reason.rule for reason in held.reasons], unattended.state) == (["policy_unapplied"], "cleared")
    with pytest.raises(SetpointError, match="no longer holds"):
        await second.take(unattended.id)
    assert (await second.take((await first.approve(held.id)).id)).state == "taken"
    assert first.acts() == [{"n": 1}]


@only_on("postgresql")
async def test_a_replica_that_lacks_a_new_policy_obeys_its_interlocks_and_leaves_its_toolbelt_to_others(pair):
    first, second = pair
    await first.apply(SENSED, interlocks='forbid = ["pay"]')
    assert (await second.file("pay")).state == "refused"
    held = await second.file(n=1)
    assert "lacks the policy in force" in held.reasons[0].text
    await first.approve(held.id)
    with pytest.raises(SetpointError, match="lacks the policy in force; nothing was done"):
        await second.take(held.id)
    assert ((await first.take(held.id)).state, first.acts()) == ("taken", [{"n": 1}])

    sensed = await first.file(None, "1s", check=Check("rate", op="==", value=1))
    second.wait(seconds=2)
    await read_due_sensors(second.ledger, second.home)
    assert await first.find(sensed.id) == sensed
    await catch_up(second, first)
    await read_due_sensors(second.ledger, second.home)
    assert ((await first.find(sensed.id)).grade, (await second.file(n=2)).state) == ("hit", "cleared")


@only_on("postgresql")
@pytest.mark.parametrize("damaged", [False, True])
async def test_a_replica_that_lacks_a_new_policy_shows_what_it_would_undo_and_needs_force(pair, damaged):
    first, second = pair
    await first.apply(SENSED, interlocks='forbid = ["pay"]')
    with pytest.raises(SetpointError, match="from the home that applied it"):
        await second.demote()
    await first.demote()
    if damaged:
        second.home.snapshot.write_text("[]")
    difference = (await compare_with_ledger(second.ledger, second.home)).difference
    assert {'-forbid = ["pay"]', "+promoted.pause.daily_cap = 3"} <= set(difference)
    with pytest.raises(SetpointError, match="could undo another home's changes"):
        await second.apply(SENSED)
    assert (await second.file("pay")).state == "refused"
    await second.apply(SENSED, force=True)
    assert (await second.file()).state == "cleared"


@only_on("postgresql")
async def test_clocks_on_either_side_of_midnight_give_no_day_more_than_its_cap(pair):
    behind, ahead = pair
    behind.wait(hours=12, seconds=-5)
    ahead.wait(hours=12, seconds=5)
    for number, (filer, taker) in enumerate([(behind, ahead), (ahead, behind)] * 5):
        if (filed := await filer.file(n=number)).state == "cleared":
            assert (await taker.take(filed.id)).state == "taken"
    days = Counter(each.cleared_at.day for each in await ahead.predictions() if each.cleared_at)
    assert (max(days.values()), len(days), len(behind.acts())) == (3, 2, days.total())
    assert (await verify_ledger(ahead.ledger)).fault is None


async def test_two_servers_read_each_sensor_once_and_make_one_frame_a_slot(tmp_path, cluster, new_database):
    database, readings = new_database("migrated"), []

    async def work(replica, token, name):
        async with replica.client(token) as client:
            for number in range(10):
                forecast = {"outcome": "It is seen", "due": "0.2s", "probability": 0.9}
                sensed = {"arguments": {"n": f"{name}{number}"}, "check": {"sensor": "seen", "op": "==", "value": 1}}
                assert not (await client.call_tool("file_prediction", forecast | sensed)).is_error
                report = {"agent": name, "channel": "a", "self_referential": False}
                assert not (await client.call_tool("report_activity", report)).is_error
                assert not (await client.call_tool("get_steering", {})).is_error

    with outside_service(lambda path, _: readings.append(path)) as service:
        actions = f'[sensors.seen]\nurl = "{service}/{{n}}"\npath = "seen"'
        fleet = 'channels = ["a", "b"]\nframe = "1s"'
        with two_replicas(tmp_path, cluster.url(database), actions=actions, fleet=fleet) as replicas:
            async with open_ledger(replicas[0].home) as ledger:
                token = await add_token(ledger, Owner(), "ada")
                eventually(lambda: all("Serving MCP" in replica.log.read_text() for replica in replicas))
                async with anyio.create_task_group() as group:
                    for name, replica in zip("wxyz", replicas * 2, strict=True):
                        group.start_soon(work, replica, token, name)
                eventually(lambda: cluster.sql("SELECT count(*) FROM readings", database) == "0")
                time.sleep(1)
                async with ledger.reading() as connection:
                    frames = await latest_frames(connection, datetime.now(UTC), 1000)
                assert (await verify_ledger(ledger)).fault is None
    assert sorted(readings) == [f"/{name}{number}" for name in "wxyz" for number in range(10)]
    assert cluster.sql("SELECT count(*) FROM events WHERE kind = 'prediction.graded'", database) == "40"
    assert cluster.sql("SELECT count(*) FROM activity", database) == "40"
    assert len({int(frame.at.timestamp()) for frame in frames}) == len(frames) > 1


def test_a_small_load_survives_a_killed_replica_and_a_crashed_database():
    installed(*INITDB)
    load = Path(__file__).parents[3] / "benchmarks" / "service_load.py"
    ran = subprocess.run([sys.executable, load, "60", "6"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ("1 replicas killed" in ran.stdout, "1 database crashes" in ran.stdout) == (True, True)
