import re
import subprocess

import anyio
import pytest
from argon2 import PasswordHasher

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import credentials, sign_ins
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import recent_events, verify_ledger
from mcp_setpoint.owner.passphrase import OWNER, Owner, sign_in
from tests.doors import PROGRAM

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
async def passphrase(desk):
    cheap = PasswordHasher(time_cost=1, memory_cost=8192, parallelism=1)
    async with desk.ledger.writing() as writing:
        await credentials.add(writing, "passphrase", OWNER, cheap.hash("right"), OWNER)


async def attempt(ledger, words):
    try:
        return await sign_in(ledger, words)
    except SetpointError as error:
        return str(error)


async def all_at_once(desk, words, number):
    """Each on a ledger of its own, as separate processes are."""
    outcomes = []

    async def one():
        async with open_ledger(desk.home, lambda: desk.now) as ledger:
            outcomes.append(await attempt(ledger, words))

    async with anyio.create_task_group() as group:
        for _ in range(number):
            group.start_soon(one)
    return outcomes


async def test_the_wait_doubles_to_a_ceiling_and_a_right_passphrase_clears_it(desk):
    waits = []
    for _ in range(14):
        said = re.search(r"Wait (\d+) s", await attempt(desk.ledger, "wrong"))
        waits.append(int(said[1]) if said else 0)
        desk.wait(seconds=waits[-1])
    assert waits == [0, 0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert [(await sign_in(desk.ledger, "right")).wrong_attempts for _ in range(2)] == [14, 0]
    assert "Wait" not in await attempt(desk.ledger, "wrong")
    assert (await verify_ledger(desk.ledger)).fault is None


async def test_parallel_guesses_get_no_more_checks_and_are_recorded(desk):
    outcomes = await all_at_once(desk, "wrong", 12)
    assert sum(outcome.startswith("Wrong") for outcome in outcomes) == 5
    assert [event.kind for event in (await recent_events(desk.ledger)).events].count("passphrase.refused") == 5


async def test_during_a_wait_right_and_wrong_get_one_answer_and_do_not_lengthen_it(desk):
    await all_at_once(desk, "wrong", 5)
    desk.wait(seconds=1)
    [answer] = {await attempt(desk.ledger, words) for words in ("right", "wrong")}
    assert "Wait 1 s" in answer
    desk.wait(seconds=1)
    assert (await attempt(desk.ledger, "right")).wrong_attempts == 5


async def test_parallel_right_passphrases_all_sign_in(desk):
    assert [owner.wrong_attempts for owner in await all_at_once(desk, "right", 12)] == [0] * 12


async def test_attempts_whose_process_died_still_count(desk):
    async with desk.ledger.writing() as writing:
        for _ in range(10):
            await sign_ins.begin(writing)
    desk.wait(seconds=40)
    assert "Wait 24 s" in await attempt(desk.ledger, "right")


async def test_setting_the_clock_back_does_not_lengthen_the_wait(desk):
    await all_at_once(desk, "wrong", 5)
    desk.wait(days=-1)
    assert "Wait 2 s" in await attempt(desk.ledger, "right")
    desk.wait(seconds=2)
    assert isinstance(await attempt(desk.ledger, "right"), Owner)


async def test_the_owner_is_told_of_guesses_made_in_another_process(desk, workspace):
    await all_at_once(desk, "wrong", 2)
    command = [*PROGRAM, "token", "add", "ada", "--passphrase-stdin"]
    done = await anyio.run_process(command, input=b"right\n", cwd=workspace, stderr=subprocess.PIPE)
    assert b"2 wrong passphrases since the last right one" in done.stderr
