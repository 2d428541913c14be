"""SIGKILL in the middle of filing, taking and grading."""

import random
import signal
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.audit import verify_ledger
from tests.autonomy.agents import start, work_until_killed
from tests.autonomy.desk import ACTUATED
from tests.stores import only_on
from tests.suites import Sleeper, eventually

pytestmark = pytest.mark.anyio
KILLS = {"sqlite": 200, "postgresql": 50}
STEPS = {"file": None, "take": "cleared", "grade": "taken"}  # each with the state that it begins from
ONWARDS = ["cleared", "unknown", "failed", "taken", "graded"]


def kill_after(seconds, home, step, id):
    """The step that the kill interrupted, if any, and what had been acknowledged."""
    process, heard = start(work_until_killed, home, step, id)
    with heard, suppress(EOFError):
        said = [heard.recv()]
        time.sleep(seconds)
        process.kill()
        process.join()
        while True:
            said.append(heard.recv())
    assert process.exitcode == -signal.SIGKILL
    return said[-1] if said[-1] in STEPS else None, [message for message in said if message not in STEPS]


async def test_kills_lose_nothing_that_was_acknowledged_and_leave_a_ledger_that_verifies(places, open_desk, store):
    async with open_desk(places.home) as desk:
        desk.install_actuator()
        await desk.apply(ACTUATED, autonomy="[promoted.pause]\ndaily_cap = 10000")
    dice, lasts = random.Random(0), dict.fromkeys(STEPS, 0.03)
    states, acknowledged, interrupted, in_mid_action = {}, {}, Counter(), 0
    wanted = KILLS[store.name]

    def fell_everywhere():
        return min(*(interrupted[step] for step in STEPS), in_mid_action, len(acknowledged)) >= wanted // 40

    for kills in range(4 * wanted):  # on a busy machine, they take longer to find each step
        if kills >= wanted and fell_everywhere():
            break
        ready = {state: id for id, state in states.items()} | {None: None}
        step = dice.choice([step for step, state in STEPS.items() if state in ready])
        inside, replies = kill_after(dice.uniform(0, 1.5) * lasts[step], places.home, step, ready[STEPS[step]])
        lasts[step] *= 0.9 if replies else 1.1  # follows this machine's speed, so kills fall all along the step
        interrupted[inside] += 1
        acknowledged.update(replies)
        async with open_desk(places.home) as desk:  # afresh, so that it has to recover
            states = {prediction.id: prediction.state for prediction in await desk.predictions()}
            assert all(ONWARDS.index(states[id]) >= ONWARDS.index(state) for id, state in acknowledged.items())
            for id in [id for id, state in states.items() if state == "unknown"]:
                desk.now = (await desk.find(id)).taken_at + timedelta(minutes=2)  # past the actuator's deadline
                states[id] = (await desk.settle(id, taken=False)).state
                in_mid_action += 1
    print(f"Interrupted: {dict(interrupted)}; in mid-action: {in_mid_action}; acknowledged: {len(acknowledged)}")
    assert fell_everywhere()
    async with open_desk(places.home) as desk:
        assert (await verify_ledger(desk.ledger)).fault is None
        runs = Counter(act["campaign"] for act in desk.acts())
        for prediction in await desk.predictions():
            possible = {"cleared": [0], "failed": [0, 1], "taken": [1], "graded": [1]}[prediction.state]
            assert runs.pop(prediction.request.arguments["campaign"], 0) in possible
        assert not runs


@only_on("sqlite")
async def test_an_actuator_that_outlives_its_server_ends_at_its_time_out_and_is_not_settled_sooner(desk):
    sleeper = Sleeper()
    desk.install("act", f"head -c 999999 /dev/zero; kill -KILL $PPID; exec {sleeper}")  # once the server is reading
    await desk.apply(ACTUATED.replace("run =", "timeout = 1\nrun ="))
    cleared = await desk.approve((await desk.file()).id)
    process, heard = start(work_until_killed, desk.home, "take", cleared.id)
    with heard:
        process.join()
    assert (await desk.standing()).unknown == 1
    with pytest.raises(SetpointError, match="may still be under way"):
        await desk.settle(cleared.id, taken=False)
    eventually(lambda: not sleeper.alive())
    desk.wait(seconds=32)
    assert (await desk.settle(cleared.id, taken=False)).state == "failed"
