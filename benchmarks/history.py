"""A home whose ledger holds half a year of predictions: `history.py HOME N`, or `await fill(home, n)`.

The product's rules decide and move each one, and its chain links the events. Only the writing differs, being in bulk.
"""

import heapq
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from sqlalchemy import insert, update

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import chain, standings, tables
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.predictions import _ORDERED_BY
from mcp_setpoint.ledger.rows import to_row
from mcp_setpoint.owner.init import initialise
from mcp_setpoint.rules.autonomy.decision import decide
from mcp_setpoint.rules.autonomy.grading import self_graded
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Clearer, Confirmer, Filer, Prediction, filed
from mcp_setpoint.rules.autonomy.request import Filing, admit
from mcp_setpoint.rules.autonomy.standing import Grade, Standing, bucket_of
from mcp_setpoint.rules.autonomy.subjects import keys_to_store

PASSPHRASE = "a passphrase"
SPAN = timedelta(days=180)
POLICIES = {
    "actions": """
[actions]
rotate_creative = { effects = [], subject = ["campaign"] }
raise_budget = { effects = ["spends_money"] }
[actions.pause_campaign]
effects = []
unattended = { properties = { hours = { maximum = 48 } } }
subject = ["campaign"]
in_flight = 1000
""",
    "autonomy": "[promoted.pause_campaign]\ndaily_cap = 1000\n",
    "interlocks": 'forbid = ["delete_customer"]\n',
}
SHARES = {"pause_campaign": 35, "rotate_creative": 30, "raise_budget": 15, "forecast": 19, "delete_customer": 1}
FILERS = [Filer(agent, f"/srv/{agent}") for agent in ("local", "mailer", "bidder")]


class Step(NamedTuple):
    move: Move | None  # None is the filing
    actor: str
    after: Prediction


def filings(total: int, start: datetime, policy: Policy, dice: random.Random) -> Iterator[Prediction]:
    unattended: Counter[Any] = Counter()
    for number, id in enumerate(dice.sample(range(2**32), total)):
        now, [name] = start + SPAN * (number + 1) / total, dice.choices(list(SHARES), SHARES.values())
        arguments = {} if name == "forecast" else {"campaign": f"spring-{number}", "hours": dice.randint(1, 52)}
        outcome = f"The bounce rate of spring-{number} falls below 2% and stays there."
        filing = Filing(outcome, dice.choice(["2h", "12h", "2d"]), dice.randint(55, 98) / 100, name, arguments)
        request = admit(filing, policy, now)
        decision = decide(policy, Standing(name, used_today=unattended[name, now.date()]), request)
        unattended[name, now.date()] += decision.state is State.CLEARED
        yield filed(f"p-{id:08x}", dice.choice(FILERS), request, decision, now, policy.lapse)


def life(prediction: Prediction, policy: Policy, dice: random.Random) -> Iterator[Step]:
    step: Step | None = Step(None, prediction.filer.actor, prediction)
    while step:
        yield step
        step = next_step(step.after, policy, dice)


def next_step(it: Prediction, policy: Policy, dice: random.Random) -> Step | None:
    luck, agent = dice.random(), it.filer.actor
    soon = it.moved_at + timedelta(minutes=dice.uniform(1, 5 if it.cleared_by is Clearer.AUTONOMY else 600))
    steady = it.request.action_type in policy.promoted  # it never misses, so no breaker has to trip
    if it.lapses_at and luck < 0.03:
        return Step(Move.LAPSE, "clock", it.moved(Move.LAPSE, it.lapses_at))
    if it.state is State.PENDING and luck < 0.1:
        return Step(Move.REJECT, "owner", it.moved(Move.REJECT, soon, note="Not during the sale."))
    if it.state is State.PENDING:
        return Step(Move.APPROVE, "owner", it.approved(soon, policy.lapse, None))
    if it.state is State.CLEARED:
        return Step(Move.TAKE, agent, it.moved(Move.TAKE, soon, taken_at=soon))
    if it.grade_owed_from:
        came_true = steady or luck < it.request.probability
        grade = Grade.HIT if came_true else dice.choice([Grade.PARTIAL, Grade.MISS, Grade.MISS])
        at = it.grade_owed_from + (soon - it.moved_at)
        return Step(Move.GRADE, agent, self_graded(it, grade, "As the campaign's dashboard shows.", at))
    if it.state is not State.GRADED or it.confirmed:
        return None
    review = it.moved_at + timedelta(days=7 - it.moved_at.weekday())
    if luck < 0.005:
        return Step(Move.VOID, "owner", it.moved(Move.VOID, review, note="The mail server was down."))
    if luck < 0.02 and not steady:
        return Step(Move.DISPUTE, "owner", it.moved(Move.DISPUTE, review, note="That is the wrong day's figure."))
    return Step(Move.CONFIRM, "owner", it.moved(Move.CONFIRM, review, confirmed=True, confirmed_by=Confirmer.OWNER))


def steps(total: int, end: datetime, policy: Policy, dice: random.Random) -> Iterator[Step]:
    """Of all the lives, in the order of time."""
    ahead: list[tuple[datetime, int, Step]] = []
    order = count()
    for prediction in filings(total, end - SPAN, policy, dice):
        for step in takewhile(lambda step: step.after.moved_at <= end, life(prediction, policy, dice)):
            heapq.heappush(ahead, (step.after.moved_at, next(order), step))
        while ahead and ahead[0][0] <= prediction.filed_at:
            yield heapq.heappop(ahead)[2]


class Bulk:
    """What ledger.predictions writes move by move, gathered in memory."""

    def __init__(self, writing: chain.Writing) -> None:
        self.writing = writing
        self.events: list[dict[str, Any]] = []
        self.rows: dict[str, dict[str, Any]] = {}
        self.subjects: dict[str, set[str]] = {}

    async def record(self, step: Step) -> None:
        it, new = step.after, to_row(step.after)
        row = self.rows.setdefault(it.id, dict.fromkeys(tables.predictions.c.keys()))
        changes = {key: value for key, value in new.items() if value != row[key]}
        seq = self._append(step, changes)
        row |= changes | {"faulted_seq": (row["faulted_seq"] or seq) if it.at_fault else None}
        if place := _ORDERED_BY.get(step.move) if step.move else "filed_seq":
            row[place] = seq
        self.subjects[it.id] = keys_to_store(it.request) if it.can_be_overtaken else set()
        if len(self.events) >= 5_000:
            await self._insert(tables.events, self.events)

    def _append(self, step: Step, body: dict[str, Any]) -> int:
        head, it, kind = self.writing, step.after, f"prediction.{step.move or 'filed'}"
        values = (head.seq + 1, chain.VERSION, it.moved_at, kind, it.id, step.actor, head.policy, chain._as_text(body))
        event = dict(zip(chain._HASHED, values, strict=True))
        head.seq, head.hash = head.seq + 1, chain.link(head.hash, event)
        self.events.append(event | {"hash": head.hash})
        return head.seq

    async def finish(self) -> None:
        for name in sorted({row["action_type"] for row in self.rows.values()}):
            await standings.enrol(self.writing, name)
        await self._insert(tables.events, self.events)
        await self._insert(tables.predictions, list(self.rows.values()))
        subjects = [{"key": key, "id": id} for id, keys in self.subjects.items() for key in keys]
        await self._insert(tables.subjects, subjects)
        await self._insert(tables.tallies, self._tallies())
        await self.writing.connection.execute(update(tables.head), {"seq": self.writing.seq, "hash": self.writing.hash})

    def _tallies(self) -> list[dict[str, Any]]:
        sums: defaultdict[tuple[str, str, int], Counter[str]] = defaultdict(Counter)
        for row in self.rows.values():
            if row["state"] is State.GRADED:
                key = row["action_type"], row["agent"], bucket_of(row["probability"])
                sums[key].update(grades=1, worth=row["grade"].worth, probability=row["probability"])
        return [
            dict(action_type=name, agent=agent, bucket=bucket, **its) for (name, agent, bucket), its in sums.items()
        ]

    async def _insert(self, table: Any, rows: list[dict[str, Any]]) -> None:
        if rows:
            await self.writing.connection.execute(insert(table), rows)
        rows.clear()


async def fill(home: Home, total: int, seed: int = 1) -> None:
    """`home` must be new. Its history ends now."""
    end = datetime.now(UTC)
    home.policies.mkdir(parents=True)
    for stem, text in POLICIES.items():
        (home.policies / f"{stem}.toml").write_text(text)
    async with open_ledger(home, lambda: end - SPAN) as ledger:
        await initialise(ledger, home, PASSPHRASE)
        async with ledger.writing() as writing:
            bulk = Bulk(writing)
            for step in steps(total, end, await policy_in_force(writing.connection, home), random.Random(seed)):
                await bulk.record(step)
            await bulk.finish()


if __name__ == "__main__":
    anyio.run(fill, Home(Path(sys.argv[1]).resolve()), int(sys.argv[2]))
