"""Just before an action: its baseline is read, and so are the earlier actions that it is about to overtake."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

import anyio

from mcp_setpoint.autonomy.grading import Sensors, record_finding
from mcp_setpoint.autonomy.toolbelt.sensors import Reading
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions, related
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.rules.autonomy.grading import Finding
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.policy import EVALS, Policy
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.subjects import Overlap, overlap

_ACTOR = "subject"
_TOO_SLOW = "The sensor did not answer before the next action."


@dataclass
class ReadingsBefore:
    """By the id of the prediction that each is for."""

    baselines: dict[str, Reading] = field(default_factory=dict)
    last: dict[str, Finding] = field(default_factory=dict)


async def read_before_acting(
    ledger: Ledger, home: Home, clearances: list[Prediction], patience: float = inf
) -> ReadingsBefore:
    """No transaction is open meanwhile. A sensor that takes longer than `patience` seconds has given no reading."""
    found, now = ReadingsBefore(), ledger.clock()
    with_baseline = [each for each in clearances if each.request.check and each.request.check.baseline]
    earlier: dict[str, Prediction] = {}
    async with ledger.glancing() as connection:
        for cleared in clearances:
            candidates = await related.may_overlap(connection, cleared.request)
            earlier |= {each.id: each for each in candidates if _gets_last_reading(each, cleared, now)}
        if not (with_baseline or earlier):
            return found
        sensors = Sensors(home, await applied_snapshot(connection) or {})

    async def read_baseline(cleared: Prediction) -> None:
        found.baselines[cleared.id] = await sensors.read_number(cleared)

    async def read_last(overtaken: Prediction) -> None:
        found.last[overtaken.id] = await sensors.measure(overtaken, now)

    with anyio.move_on_after(patience):
        async with anyio.create_task_group() as group:
            for each in with_baseline:
                found.baselines[each.id] = Reading(None, _TOO_SLOW)
                group.start_soon(read_baseline, each)
            for each in earlier.values():
                found.last[each.id] = Finding(now, None, _TOO_SLOW)
                group.start_soon(read_last, each)
    return found


def _gets_last_reading(earlier: Prediction, later: Prediction, now: datetime) -> bool:
    check = earlier.request.check
    if not (check and earlier.awaits_reading) or overlap(earlier.request, later.request) is not Overlap.SAME:
        return False
    return check.sensor != EVALS or _is_due(earlier, now)  # a suite that is not green yet has not failed


def _is_due(prediction: Prediction, now: datetime) -> bool:
    return prediction.due_at is not None and prediction.due_at <= now


async def record_last_readings(writing: Writing, policy: Policy, found: ReadingsBefore) -> None:
    for id, finding in found.last.items():
        await record_finding(writing, policy, id, finding, is_last=True)


async def overtake(writing: Writing, later: Prediction) -> tuple[list[str], str | None]:
    """Returns the ids of those that it overtakes, and any doubt that an earlier action casts on its own grade."""
    overtaken, doubt = [], None
    for earlier in await related.may_overlap(writing.connection, later.request):
        match overlap(earlier.request, later.request):
            case Overlap.POSSIBLE if not earlier.doubt:
                doubted = replace(earlier, doubt=f"{later.id} may have acted on the same thing.")
                await predictions.record_move(writing, Move.DOUBT, earlier, doubted, _ACTOR)
            case Overlap.SAME if earlier.state is State.UNKNOWN:  # it is overtaken if it turns out to have happened
                marked = replace(earlier, overtaken_by=later.id)
                await predictions.record_move(writing, Move.DOUBT, earlier, marked, _ACTOR)
                if earlier.acting_until and writing.now <= earlier.acting_until:
                    doubt = f"{earlier.id} was still acting on the same thing."
            case Overlap.SAME if earlier.has_sensor or not _is_due(earlier, writing.now):
                await _record_overtaken(writing, earlier, later.id)
                overtaken.append(earlier.id)
    return overtaken, doubt


async def record_ending(writing: Writing, move: Move, before: Prediction, after: Prediction, actor: str) -> Prediction:
    """How an action ended, by its actuator's word or the owner's. Another may have overtaken it meanwhile."""
    await predictions.record_move(writing, move, before, after, actor)
    if after.state is State.TAKEN and after.overtaken_by:
        return await _record_overtaken(writing, after, after.overtaken_by)
    return after


async def _record_overtaken(writing: Writing, earlier: Prediction, later_id: str) -> Prediction:
    overtaken = earlier.moved(Move.OVERTAKE, writing.now, overtaken_by=later_id)
    await predictions.record_move(writing, Move.OVERTAKE, earlier, overtaken, _ACTOR)
    return overtaken


async def resume(writing: Writing, ids: list[str], failed: Prediction) -> None:
    """Those that a failed action had overtaken are measured after all, so that failing on purpose hides no miss."""
    doubt = f"{failed.id} failed, but may have acted on the same thing." if failed.may_have_acted else None
    for earlier in await predictions.find_all(writing.connection, ids):
        if earlier.state is State.OVERTAKEN and not earlier.confirmed:
            resumed = earlier.moved(Move.RESUME, writing.now, overtaken_by=None, doubt=earlier.doubt or doubt)
            await predictions.record_move(writing, Move.RESUME, earlier, resumed, _ACTOR)
