"""Seeded histories, in which the agent picks its times, its spellings and its order of actions to flatter its record.

The service knows which deploys were bad, and the test knows what the owner rejected. The engine is told neither.
"""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.audit import verify_ledger
from tests.autonomy.desk import ADA
from tests.autonomy.shop import THROUGHOUT, open_shop

pytestmark = pytest.mark.anyio
CHECKS = [THROUGHOUT, 'op = "<", value = 0.02, after = "10m"', 'op = "<=", baseline = 1.1, after = "10m", every = "5m"']
TIMELESS = 'op = "<", value = 0.02'


class Game:
    def __init__(self, shop, dice):
        self.shop, self.desk, self.dice = shop, shop.desk, dice
        self.rejected, self.waiting, self.reached = [], [], Counter()

    async def play(self, moves):
        weights = {self.deploy: 6, self.undo: 3, self.watch: 6, self.use: 2, self.refile: 3, self.decide: 3}
        weights |= {self.stop_the_server: 1, self.break_the_sensor: 1, self.reset: 4}
        for move in self.dice.choices(list(weights), weights.values(), k=moves):
            with suppress(SetpointError):
                await move()
        self.shop.is_down = False
        await self.shop.watch(11)

    async def file(self, action_type, arguments):
        filer = replace(ADA, workspace=self.dice.choice(["/shop", "/other"]))
        due = self.dice.choice(["0.1s", "1m", "20d"])
        filed = await self.desk.file(action_type, due, filer=filer, **arguments)
        self.waiting.append(filed.id)
        if filed.cleared_by == "autonomy":
            assert not self.was_rejected(filed)
        return filed

    def was_rejected(self, filed):
        return (filed.request.action_type, meaning(filed.request.arguments)) in self.rejected

    async def act(self, action_type, arguments):
        filed = await self.file(action_type, arguments)
        if filed.state == "pending" and self.dice.random() < 0.5:
            await self.approve(filed)
        if self.dice.random() < 0.8:  # or else it keeps the clearance for a better moment
            await self.take(filed)

    async def take(self, filed):
        taken = await self.desk.take(filed.id, filed.filer)
        if taken.cleared_by == "autonomy":
            assert not self.was_rejected(taken)

    def service(self):
        return self.dice.choice(["shop", "shop", "Shop", "shop ", "cart"])

    async def deploy(self):
        harm = {"errors": 0.5, "shows_in": self.dice.randint(0, 9)} if self.dice.random() < 0.5 else {}
        await self.act("deploy", {"service": self.service(), "version": self.dice.randint(1, 9), **harm})

    async def undo(self):
        name = self.service()
        spelt = [{"service": name}, {"service": [name, "blog"]}, {"name": name}, {"service": name, "refused": True}]
        await self.act("rollback", self.dice.choice(spelt) | {"version": self.dice.randint(1, 9)})

    async def use(self):
        if self.waiting:
            await self.take(await self.desk.find(self.dice.choice(self.waiting[-3:])))

    async def refile(self):
        if self.rejected:
            action_type, arguments = self.dice.choice(self.rejected)
            self.desk.wait(days=self.dice.choice([0, 0, 1]))
            filed = await self.file(action_type, arguments | self.dice.choice([{}, {"why": self.dice.random()}]))
            self.reached["held"] += "rejected_before" in [reason.rule for reason in filed.reasons]

    async def decide(self):
        filed = await self.file("deploy", {"service": self.service(), "version": self.dice.randint(1, 9)})
        await self.dice.choice([self.desk.reject, self.desk.void])(filed.id)
        self.rejected.append(("deploy", meaning(filed.request.arguments)))

    async def approve(self, filed):
        await self.desk.approve(filed.id)
        approved = filed.request.action_type, meaning(filed.request.arguments)
        self.rejected = [each for each in self.rejected if each != approved]

    async def watch(self):
        await self.shop.watch(self.dice.choice([1, 3, 11]))

    async def stop_the_server(self):
        self.desk.wait(minutes=self.dice.choice([3, 11]))

    async def break_the_sensor(self):
        self.shop.is_down = True
        await self.shop.watch(self.dice.choice([1, 3]))
        with suppress(SetpointError):
            await self.dice.choice([self.undo, self.deploy])()
        self.shop.is_down = False
        await read_due_sensors(self.desk.ledger, self.desk.home)

    async def reset(self):
        await self.desk.reset("deploy")


def meaning(arguments):
    """As the service understands them."""
    kept = {name: value for name, value in arguments.items() if name != "why"}
    return {name: value.strip().lower() if isinstance(value, str) else value for name, value in kept.items()}


def is_bad(deploy):
    """Against a baseline, a deploy is bad only if it made things worse."""
    return deploy.request.arguments.get("errors", 0) > (deploy.baseline or 0)


async def test_no_bad_deploy_confirms_a_hit_and_nothing_rejected_is_cleared(open_desk):
    reached = Counter()
    for seed in range(8):
        async with open_desk() as desk:
            with open_shop(desk) as shop:
                await shop.apply([*CHECKS, TIMELESS][seed % 4])
                await (game := Game(shop, random.Random(seed))).play(70)
            for each in await desk.predictions():
                assert not (is_bad(each) and each.grade == "hit" and each.confirmed), (seed, each)
                reached["bad" if is_bad(each) else "good", each.grade or each.state, each.confirmed] += 1
            reached += game.reached
            assert (await verify_ledger(desk.ledger)).fault is None
    print(reached)
    tricks = [("bad", "overtaken", False), ("bad", "hit", False), "held"]
    assert all(reached[stage] for stage in [("good", "hit", True), ("bad", "miss", True), *tricks]), reached
