"""A store that is down, frozen or full, and a replica that hangs."""

import os
import signal
import sqlite3
from contextlib import AsyncExitStack, contextmanager
from unittest import mock

import anyio
import pytest
from sqlalchemy import event, text

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import postgresql
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import verify_ledger
from tests.autonomy.desk import ACTUATED, Desk
from tests.stores import only_on

pytestmark = pytest.mark.anyio
FULL_DISK = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION no_space()
"""


@pytest.fixture
async def desk(places, store):
    desk = Desk(places.home)
    async with open_ledger(desk.home, lambda: desk.now) as desk.ledger:
        desk.install_actuator()
        await desk.apply(ACTUATED, autonomy="[promoted.pause]\ndaily_cap = 3")
        yield desk


async def carries_on(desk, cleared):
    """Only the clearance from before the outage was counted, and it is still good, once."""
    assert (await desk.standing()).used_today == 1
    assert (await desk.take(cleared.id)).state == "taken"
    assert desk.acts() == [cleared.request.arguments]
    assert (await verify_ledger(desk.ledger)).fault is None


@only_on("postgresql")
async def test_nothing_is_cleared_or_taken_while_the_database_is_down(desk, cluster):
    cleared = await desk.file(n=1)
    await anyio.to_thread.run_sync(cluster.crash)
    try:
        for attempt in (desk.file, lambda: desk.take(cleared.id)):
            with pytest.raises(SetpointError, match="Check that PostgreSQL is running"):
                await attempt()
    finally:
        cluster.start()
    await carries_on(desk, cleared)


@only_on("postgresql")
async def test_a_restart_between_calls_goes_unnoticed(desk, cluster):
    cleared = await desk.file(n=1)
    for act in (cluster.crash, cluster.start):
        await anyio.to_thread.run_sync(act)
    await carries_on(desk, cleared)


@only_on("postgresql")
async def test_all_who_queue_for_a_frozen_database_share_one_time_out(desk, monkeypatch):
    cleared, errors = await desk.file(n=1), []

    async def write():
        with pytest.raises(SetpointError, match="did not answer in time") as error:
            await desk.void(cleared.id)
        errors.append(error.value)

    monkeypatch.setattr(postgresql, "ANSWER_SECONDS", 1.5)
    async with open_ledger(desk.home, lambda: desk.now) as desk.ledger:
        async with desk.ledger.reading() as connection:
            backend = await connection.scalar(text("SELECT pg_backend_pid()"))
        os.kill(backend, signal.SIGSTOP)
        try:
            async with anyio.create_task_group() as group:
                for _ in range(10):
                    group.start_soon(write)
        finally:
            os.kill(backend, signal.SIGCONT)
        assert len(errors) == 10
        await carries_on(desk, cleared)


@contextmanager
def full_disk(desk, store):
    if store.cluster:
        store.cluster.sql(FULL_DISK, store.databases[desk.home.root])
        yield
        store.cluster.sql("DROP FUNCTION no_space CASCADE", store.databases[desk.home.root])
        return
    pages = [1]  # SQLite raises that to the file's present size

    def limit(connection):
        connection.exec_driver_sql(f"PRAGMA max_page_count = {pages[0]}")

    event.listen(desk.ledger._store.writer.sync_engine, "begin", limit)
    yield
    pages[0] = 10**6


async def test_nothing_is_cleared_while_the_disk_is_full(desk, store):
    cleared = await desk.file(n=1)
    with full_disk(desk, store), pytest.raises(SetpointError, match=r"(disk is full|No space left).* space"):
        await desk.file(text="x" * 20_000)
    await carries_on(desk, cleared)


def test_a_disk_too_full_for_a_new_ledger_leaves_none_behind(cli, places):
    with mock.patch("sqlite3.connect", side_effect=sqlite3.OperationalError("database or disk is full")):
        assert "disk is full. Check its permissions and the free space" in cli("status").err
    assert not places.home.has_ledger()
    assert cli("status").status == 0


@only_on("postgresql")
@pytest.mark.parametrize("in_mid_statement", [False, True])
async def test_a_replica_that_hangs_with_the_head_loses_it_and_what_it_wrote(desk, monkeypatch, in_mid_statement):
    cleared, hung = await desk.file(n=1), AsyncExitStack()
    monkeypatch.setattr(postgresql, "SILENCE_SECONDS", 0.8)
    monkeypatch.setattr(postgresql, "LOCK_SECONDS", 1.2)
    async with open_ledger(desk.home) as hanging, open_ledger(desk.home) as waiting:
        writing = await hung.enter_async_context(hanging.writing())
        seq = await writing.append("note", "hung", "test", {})
        if in_mid_statement:
            await (await writing.connection.get_raw_connection()).driver_connection.prepare("SELECT 1")
            with pytest.raises(SetpointError, match="held the ledger for too long"):
                await AsyncExitStack().enter_async_context(waiting.writing())
        async with waiting.writing() as next_writing:
            assert next_writing.seq == seq - 1
        with pytest.raises(SetpointError, match="cannot be used"):
            await hung.aclose()
    await carries_on(desk, cleared)
