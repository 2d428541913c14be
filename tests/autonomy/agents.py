"""Agents in processes of their own, forked from one that has imported everything and opened nothing."""

import multiprocessing
import os

import anyio

import mcp_setpoint.rules.autonomy.schemas  # noqa: F401 - the engine would import it late, in every child
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import open_ledger
from tests.autonomy.desk import Desk

FORKS = multiprocessing.get_context("forkserver")
DRIVERS = ["aiosqlite", "asyncpg", "sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql"]
FORKS.set_forkserver_preload([__name__, "anyio._backends._asyncio", *DRIVERS])


def start(work, home, *arguments):
    """The process, and the pipe on which it reports."""
    heard, said = FORKS.Pipe(duplex=False)
    with said:
        process = FORKS.Process(target=anyio.run, args=(_at_a_desk, work, home, said, *arguments), daemon=True)
        process.start()
    return process, heard


async def _at_a_desk(work, home, said, *arguments):
    desk = Desk(home)
    async with open_ledger(home, lambda: desk.now) as desk.ledger:
        await work(desk, said.send, *arguments)


def race(home, calls):
    """Each call's prediction or error, all made at one signal."""
    line = FORKS.Barrier(len(calls), timeout=120)
    racers = [start(_on_the_signal, home, line, call) for call in calls]
    results = [heard.recv() for _, heard in racers]
    for process, heard in racers:
        process.join()
        heard.close()
    return results


async def _on_the_signal(desk, say, line, call):
    line.wait()
    try:
        say(await call(desk))
    except SetpointError as error:
        say(str(error))


async def work_until_killed(desk, say, step, id):
    """Files, takes and grades, from the given step on. It announces each, and acknowledges it afterwards."""
    while True:
        say(step)
        if step == "file":
            done, step = await desk.file(due="1s", campaign=os.urandom(8).hex()), "take"
        elif step == "take":
            done, step = await desk.take(id), "grade"
        else:
            desk.wait(seconds=1)
            done, step = await desk.grade(id, "hit"), "file"
            desk.wait(seconds=-1)  # every process has the same clock
        say((id := done.id, done.state))
