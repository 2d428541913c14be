"""Recording grades, the agent's and the sensors', and what each does to the breaker.

Any process may read the sensors that are due. Each claims its readings first, so that none is made twice.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import anyio

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.autonomy.toolbelt.sensors import Reading, read
from mcp_setpoint.autonomy.toolbelt.toolbelt import open_toolbelt
from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.evals.sensor import green_run
from mcp_setpoint.home.applying import lacks_policy
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.ledger import breakers, past_readings, predictions, readings
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.ledger.standings import standing_of
from mcp_setpoint.rules.autonomy.grading import (
    JudgedReading,
    counts,
    judge_reading,
    next_reading,
    retry_after,
    self_graded,
    trips_on_judgement,
    with_reading,
)
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.past_readings import PastReading
from mcp_setpoint.rules.autonomy.policy import EVALS, Policy
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.request import plain_text
from mcp_setpoint.rules.autonomy.standing import Grade

AT_ONCE = 16
WAIT_SECONDS = 5.0  # for a reading that a decision depends on: well within a hook's deadline
_BACKLOG_SECONDS = 10.0  # after this, a call begins no further readings
_CLAIM_MARGIN = timedelta(seconds=20)  # after this and the time-out, a reader is taken to have died


async def grade_prediction(ledger: Ledger, home: Home, agent: str, id: str, grade: str, evidence: str) -> Prediction:
    if (word := grade.strip().casefold()) not in list(Grade):
        raise unknown("grade", grade, Grade)
    evidence = plain_text(evidence, "evidence", "Say what you saw, and where: the owner reviews it.")
    async with writing_after_lapses(ledger) as writing:
        before = await predictions.find(writing.connection, id)
        if before.filer.agent != agent:
            raise SetpointError(f"Prediction {before.id} is {before.filer.agent}'s.", "Grade only your own.")
        graded = self_graded(before, Grade(word), evidence, writing.now)
        policy = await policy_in_force(writing.connection, home)
        await record_judgement(writing, policy, before, graded, before.filer.actor)
        return graded


async def record_judgement(writing: Writing, policy: Policy, before: Prediction, after: Prediction, actor: str) -> None:
    """A grade or a dispute, in one transaction with the trip that it causes."""
    name, move = after.request.action_type, Move.DISPUTE if after.state is State.DISPUTED else Move.GRADE
    # A regrade tells the owner nothing new if they reset the breaker knowing of the dispute.
    seen = before.state is State.DISPUTED and not await breakers.is_unseen_fault(writing.connection, name, before.id)
    await predictions.record_move(writing, move, before, after, actor)
    if seen or name not in policy.promoted:
        return
    record = (await standing_of(writing.connection, name, policy, writing.now)).record
    if trips_on_judgement(after, record, policy.eligibility):
        await breakers.trip(writing, name, after.id)


@dataclass(frozen=True)
class Sensors:
    """Those of one applied policy. A reading that fails is a result, and never raises."""

    home: Home
    snapshot: dict[str, Any]

    async def measure(self, prediction: Prediction, at: datetime) -> JudgedReading:
        check = prediction.request.check
        if check and check.sensor == EVALS:
            return await self._look_for_green_run(prediction, check.suite, at)
        reading = await self._read(prediction)
        return judge_reading(prediction, reading.value, reading.shown, at)

    async def read_number(self, prediction: Prediction) -> Reading:
        reading = await self._read(prediction)
        if isinstance(reading.value, bool | str):
            return Reading(None, f"The sensor read {reading.shown}, which is not a number.")
        return reading

    async def _read(self, prediction: Prediction) -> Reading:
        assert prediction.request.check
        name = prediction.request.check.sensor
        if (sensor := autonomy_policy(self.snapshot["policy"]).sensors.get(name)) is None:
            return Reading(None, f"The policy no longer has the sensor {name}.")
        try:
            return await read(open_toolbelt(self.home, self.snapshot), sensor, prediction.request.arguments)
        except SetpointError as error:
            return Reading(None, str(error))

    async def _look_for_green_run(self, prediction: Prediction, suite: str | None, at: datetime) -> JudgedReading:
        assert prediction.due_at
        watch, due = prediction.request.watch, prediction.due_at.timestamp()
        try:
            run = await anyio.to_thread.run_sync(green_run, self.home, watch, due)
        except SetpointError as error:
            return JudgedReading(at, None, str(error))
        if run:
            return JudgedReading(at, Grade.HIT, f"{suite}, as it was at filing, ran green in {run}.")
        return JudgedReading(at, Grade.MISS, f"{suite}, as it was at filing, did not run green in time.")


async def read_due_sensors(ledger: Ledger, home: Home) -> None:
    deadline = anyio.current_time() + _BACKLOG_SECONDS
    while anyio.current_time() < deadline and await _read_some(ledger, home) == AT_ONCE:
        pass


async def read_before_deciding(ledger: Ledger, home: Home, action_types: Collection[str]) -> None:
    """A miss that is due must trip before its type acts unattended again, whichever process is reading it."""
    arrived = ledger.clock()
    if not (unread := await _unread(ledger, home, action_types, arrived)):
        return
    with anyio.move_on_after(WAIT_SECONDS):
        while unread:
            if not await _read_some(ledger, home):
                await anyio.sleep(0.05)
            unread = await _unread(ledger, home, action_types, arrived)
    if unread:
        problem = f"The outcome of an earlier {min(unread)} is due and is still being measured; nothing was done."
        raise SetpointError(problem, "Try again in half a minute.")


async def _unread(ledger: Ledger, home: Home, action_types: Collection[str], by: datetime) -> set[str]:
    """Only those that could act unattended."""
    async with ledger.glancing() as connection:
        if not (names := await readings.unread(connection, action_types, by)):
            return names
        policy = await policy_in_force(connection, home)
    return set() if policy.unapplied else names & policy.promoted.keys()


async def _read_some(ledger: Ledger, home: Home) -> int:
    async with ledger.glancing() as connection:
        if not await readings.due(connection, ledger.clock(), 1):
            return 0
        if lacks_policy(home, await applied_snapshot(connection)):  # a replica that has its toolbelt will read them
            return 0
    async with ledger.writing() as writing:
        policy = await policy_in_force(writing.connection, home)
        sensors, began = Sensors(home, await applied_snapshot(writing.connection) or {}), writing.now
        claimed = await predictions.find_all(writing.connection, await readings.due(writing.connection, began, AT_ONCE))
        for prediction in claimed:
            await readings.claim(writing, prediction.id, began + _claim_for(prediction, policy))

    async def read_one(prediction: Prediction) -> None:
        judged = await sensors.measure(prediction, began)
        async with ledger.writing() as writing:
            await record_reading(writing, await policy_in_force(writing.connection, home), prediction.id, judged)

    async with anyio.create_task_group() as group:
        for prediction in claimed:
            group.start_soon(read_one, prediction)
    return len(claimed)


def _claim_for(prediction: Prediction, policy: Policy) -> timedelta:
    """No longer than the check's interval, so that a reader that is killed costs one reading and no more."""
    check = prediction.request.check
    assert check
    timeout = policy.sensors[check.sensor].timeout if check.sensor in policy.sensors else 0
    longest = timedelta(seconds=timeout) + _CLAIM_MARGIN
    return min(longest, check.interval or longest)


async def readings_so_far(ledger: Ledger, id: str) -> list[PastReading]:
    """Those of a prediction that are kept, oldest first."""
    async with ledger.glancing() as connection:
        return await past_readings.of_prediction(connection, id)


async def record_reading(
    writing: Writing, policy: Policy, id: str, judged: JudgedReading, *, is_last: bool = False
) -> None:
    before = await predictions.find(writing.connection, id)
    if not before.awaits_reading:  # it was graded, overtaken or made void meanwhile
        return
    await past_readings.add(writing, id, judged, counts=counts(before, judged, is_last=is_last))
    owed = await readings.owed(writing.connection, id)
    if judged.grade is None:
        await readings.retry(writing, id, writing.now + retry_after(before, owed.failures), owed.failures + 1)
    else:
        await readings.schedule(writing, id, max(owed.since, next_reading(before, judged.at)))

    move, after = with_reading(before, judged, owed.since, writing.now, is_last=is_last)
    if move is Move.GRADE:
        await record_judgement(writing, policy, before, after, "sensor")
    elif after != before:
        await predictions.record_move(writing, move, before, replace(after, moved_at=writing.now), "sensor")
