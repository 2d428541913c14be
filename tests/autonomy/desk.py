"""The agent's and the owner's use cases, on a real ledger and home, with a clock that moves only when told."""

import itertools
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from mcp_setpoint.autonomy import oversight, promotion
from mcp_setpoint.autonomy.clearances import take_action
from mcp_setpoint.autonomy.filing import file_prediction
from mcp_setpoint.autonomy.grading import grade_prediction
from mcp_setpoint.autonomy.status import find_prediction, list_predictions, read_status
from mcp_setpoint.autonomy.views.status import status_view
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.policy import apply_policy, compare_with_ledger
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.prediction import Filer
from mcp_setpoint.rules.autonomy.request import Filing

ADA = Filer("ada", "/shop")
ACTIONS = """
[actions.pause]
effects = []
unattended = { properties = { hours = { maximum = 48 } } }
[actions.pay]
effects = ["spends_money"]
"""
ACTUATED = ACTIONS.replace("effects = []", 'effects = []\nrun = ["tools/act"]')
# It notes its arguments in one write, then fails or dies if they say so.
ACTUATOR = """
read -r arguments
[ -n "$arguments" ] || exit 1
printf '%s\\n' "$arguments" >> '{log}'
case $arguments in *fail*) exit 1 ;; *crash*) kill -KILL $$ ;; esac
"""


class Desk:
    def __init__(self, home):
        self.home, self.now, self.ledger = home, datetime(2030, 3, 1, 12, tzinfo=UTC), None
        self._acts = home.root.with_name(f"{home.root.name}.acts")

    def wait(self, **span):
        self.now += timedelta(**span)

    def install(self, name, script):
        program = self.home.root / "tools" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}")
        program.chmod(0o755)

    def install_actuator(self):
        self._acts.touch()
        self.install("act", ACTUATOR.format(log=self._acts))

    def acts(self):
        """The arguments of each run of the actuator."""
        return [json.loads(line) for line in self._acts.read_text().splitlines()]

    async def apply(self, actions=ACTIONS, *, force=False, **others):
        self.home.policies.mkdir(exist_ok=True)
        for stem, text in {"actions": actions, **others}.items():
            (self.home.policies / f"{stem}.toml").write_text(text)
        await apply_policy(
            self.ledger, self.home, Owner(), await compare_with_ledger(self.ledger, self.home), force=force
        )

    async def file(self, action_type="pause", due="1h", probability=0.9, *, filer=ADA, check=None, **arguments):
        filing = Filing("bounces fall", due, probability, action_type, arguments, check)
        return await file_prediction(self.ledger, self.home, filer, filing)

    async def take(self, id, filer=ADA):
        return await take_action(self.ledger, self.home, filer, id)

    async def grade(self, id, grade):
        return await grade_prediction(self.ledger, self.home, ADA.agent, id, grade, "the dashboard")

    async def approve(self, id):
        return (await oversight.approve(self.ledger, self.home, Owner(), [id]))[0]

    async def reject(self, id):
        return await oversight.reject(self.ledger, Owner(), id, "not now")

    async def confirm(self, id):
        return (await oversight.review(self.ledger, self.home, Owner(), [id], [], None))[0]

    async def dispute(self, id):
        return (await oversight.review(self.ledger, self.home, Owner(), [], [id], "not what I see"))[0]

    async def void(self, id):
        return await oversight.void(self.ledger, Owner(), id, "an outage")

    async def settle(self, id, taken):
        return await oversight.settle(self.ledger, Owner(), id, taken=taken)

    async def promote(self, action_type="pause", daily_cap=3, force=True):
        return await promotion.promote(self.ledger, self.home, Owner(), action_type, daily_cap, force=force)

    async def demote(self, action_type="pause"):
        await promotion.demote(self.ledger, self.home, Owner(), action_type)

    async def reset(self, action_type="pause"):
        await oversight.reset(self.ledger, self.home, Owner(), action_type, "mended")

    async def live(self, grade, action_type="pause", **arguments):
        """One prediction, from its filing to its grade."""
        filed = await self.file(action_type, "1s", **arguments)
        if filed.state == "pending":
            await self.approve(filed.id)
        await self.take(filed.id)
        self.wait(seconds=1)
        return await self.grade(filed.id, grade)

    async def move(self, before, move: Move, **changes):
        after = before.moved(move, self.now, **changes)
        async with self.ledger.writing() as writing:
            await predictions.record_move(writing, move, before, after, "test")
        return after

    async def find(self, id):
        return await find_prediction(self.ledger, id)

    async def predictions(self):
        """Oldest first."""
        return (await list_predictions(self.ledger, self.home, limit=100_000))[::-1]

    async def standings(self):
        return status_view(await read_status(self.ledger, self.home)).types

    async def standing(self, action_type="pause"):
        return status_view(await read_status(self.ledger, self.home, action_type)).types[0]


@pytest.fixture
def open_desk(tmp_path, store):
    """Every ledger here is made by this: in the given home, or else in a new one each time."""
    fresh = (Home(tmp_path / f"home-{number}") for number in itertools.count())

    @asynccontextmanager
    async def opened(home=None):
        desk = Desk(store.hold(home or next(fresh)))
        async with open_ledger(desk.home, lambda: desk.now) as desk.ledger:
            yield desk

    return opened


@pytest.fixture
async def desk(places, open_desk):
    async with open_desk(places.home) as desk:
        yield desk
