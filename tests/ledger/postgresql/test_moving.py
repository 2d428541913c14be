"""`ledger move`."""

from dataclasses import replace

import anyio
import pytest
from sqlalchemy import insert, select, text

from mcp_setpoint.autonomy.lapses import this_process
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import breakers, copying, predictions, tables
from mcp_setpoint.ledger.database import read_url
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import add_token
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.setup.database import move_ledger
from tests.autonomy.desk import Desk
from tests.suites import PASSPHRASE, set_policy

pytestmark = pytest.mark.anyio


@pytest.fixture
async def desk(places, monkeypatch):
    """On SQLite, with rows in every table."""
    monkeypatch.setattr(copying, "PAGE", 2)
    desk = Desk(places.home)
    async with open_ledger(desk.home, lambda: desk.now) as desk.ledger:
        await desk.apply()
        missed = await desk.live("miss", text="é字\n", big=10**30, share=0.1)
        await desk.file(campaign="waits")
        await add_token(desk.ledger, Owner(), "ada")
        async with desk.ledger.writing() as writing:
            await breakers.trip(writing, "pause", missed.id)
            samples = {"Text": "x", "Moment": desk.now, "JSON": [{"a": 0.1}], "Boolean": True}
            for table in tables.metadata.sorted_tables:
                if not (await writing.connection.execute(select(table))).first():
                    row = {each.name: samples.get(type(each.type).__name__, 1) for each in table.c}
                    await writing.connection.execute(insert(table), row)
        yield desk


@pytest.fixture
def target(cluster, new_database):
    return read_url(cluster.url(new_database("migrated")))


async def contents(home, database=None):
    async with open_ledger(home, database=database) as ledger, ledger.reading() as connection:
        return {
            name: sorted(map(repr, await connection.execute(select(table))))
            for name, table in tables.metadata.tables.items()
        }


async def test_every_table_arrives_and_the_old_file_takes_no_more_writes(desk, target):
    before = await contents(desk.home)
    await move_ledger(desk.ledger, desk.home, Owner(), target)
    assert await contents(desk.home) == await contents(desk.home, target) == before
    for use in (desk.file, desk.predictions):
        with pytest.raises(SetpointError, match="has moved"):
            await use()
    desk.home.database.unlink()
    with pytest.raises(SetpointError, match="URL back"):
        await desk.file()


async def test_a_write_that_races_the_move_is_in_the_copy_or_refused(desk, target):
    acknowledged, filing = [], anyio.Event()

    async def keep_filing(other):
        with pytest.raises(SetpointError, match="has moved"):  # noqa: PT012
            while True:
                acknowledged.append((await other.file(n=len(acknowledged))).id)
                filing.set()
                await anyio.sleep(0.02)  # SQLite's lock is not fair

    other = Desk(desk.home)
    async with open_ledger(desk.home, lambda: desk.now) as other.ledger, anyio.create_task_group() as group:
        group.start_soon(keep_filing, other)
        await filing.wait()
        await move_ledger(desk.ledger, desk.home, Owner(), target)
    async with open_ledger(desk.home, lambda: desk.now) as other.ledger:
        assert [prediction.id for prediction in await other.predictions()][2:] == acknowledged


@pytest.mark.parametrize(
    ("side", "statement", "said"),
    [
        ("target", "INSERT INTO marks VALUES ('visit', now())", "already holds a ledger"),
        ("target", "CREATE RULE lossy AS ON INSERT TO frames DO INSTEAD NOTHING", "frames reads back differently"),
        ("source", "DELETE FROM events WHERE seq = 3", "Event 3 is missing"),
    ],
)
async def test_a_move_that_is_refused_leaves_both_sides_as_they_were(desk, target, side, statement, said):
    async with open_ledger(desk.home, database=target if side == "target" else None) as it, it.writing() as writing:
        await writing.connection.execute(text(statement))
    before = await contents(desk.home), await contents(desk.home, target)
    with pytest.raises(SetpointError, match=said):
        await move_ledger(desk.ledger, desk.home, Owner(), target)
    assert (await contents(desk.home), await contents(desk.home, target)) == before
    assert ((await desk.file()).state, desk.home.has_database()) == ("pending", False)


async def test_nothing_moves_while_an_actuator_runs(desk, target):
    cleared = await desk.approve((await desk.file()).id)
    started = replace(cleared.moved(Move.START, desk.now), acting_in=this_process(), acting_until=desk.now)
    async with desk.ledger.writing() as writing:
        await predictions.record_move(writing, Move.START, cleared, started, "test")
    with pytest.raises(SetpointError, match="is running"):
        await move_ledger(desk.ledger, desk.home, Owner(), target)


def test_the_command_needs_the_passphrase_and_keeps_the_head(cli, places, cluster, new_database):
    move = ("ledger", "move", "--database", cluster.url(new_database()), "--passphrase-stdin", "--json")
    set_policy(cli, places.home.root)
    assert ("Wrong passphrase" in cli(*move, stdin="a guess").err, places.home.has_database()) == (True, False)
    head = cli("audit", "verify", "--json").json["head"]
    assert cli(*move, stdin=PASSPHRASE).json["head"] == head
    places.home.ledger.unlink()
    assert cli("audit", "verify", "--json").json["head"] == head
    assert "already on PostgreSQL" in cli(*move, stdin=PASSPHRASE).err
