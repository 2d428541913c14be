"""Just before an action: its baseline is read, and so are the earlier actions that it is about to overtake."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

import anyio

from mcp_setpoint.autonomy.grading import Sensors, record_reading
from mcp_setpoint.autonomy.toolbelt.sensors import Reading
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions, related
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.rules.autonomy.grading import JudgedReading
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
    last: dict[str, JudgedReading] = field(default_factory=dict)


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
                found.last[each.id] = JudgedReading(now, None, _TOO_SLOW)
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
    for id, judged in found.last.items():
        await record_reading(writing, policy, id, judged, is_last=True)


async def overtake(writing: Writing, later: Prediction) -> None:
    for earlier in await related.may_overlap(writing.connection, later.request):
        match overlap(earlier.request, later.request):
            case Overlap.POSSIBLE if not earlier.doubt:
                doubted = replace(earlier, doubt=_may_have_touched(later))
                await predictions.record_move(writing, Move.DOUBT, earlier, doubted, _ACTOR)
            case Overlap.SAME if earlier.state is State.UNKNOWN:  # it is overtaken if it turns out to have happened
                await predictions.record_move(writing, Move.DOUBT, earlier, _marked(earlier, later), _ACTOR)
            case Overlap.SAME if earlier.has_sensor or not _is_due(earlier, writing.now):
                overtaken = _marked(earlier, later).moved(Move.OVERTAKE, writing.now)
                await predictions.record_move(writing, Move.OVERTAKE, earlier, overtaken, _ACTOR)


async def doubt_from_others(writing: Writing, action: Prediction) -> str | None:
    """An action that began earlier and is still under way may yet undo this one."""
    if action.request.subject is None:
        return None
    for other in await related.still_acting(writing.connection, writing.now):
        if overlap(action.request, other.request) is not Overlap.NONE:
            return _may_have_touched(other)
    return None


def _marked(earlier: Prediction, later: Prediction) -> Prediction:
    return replace(earlier, overtaken_by=later.id, evidence=f"{_named(later)} acted on the same thing first.")


def _may_have_touched(other: Prediction) -> str:
    return f"{_named(other)} may have acted on the same thing."


def _named(action: Prediction) -> str:
    """Without its arguments, which may be another agent's."""
    return f"{action.id} ({action.request.action_type})"


async def record_ending(writing: Writing, move: Move, before: Prediction, after: Prediction, actor: str) -> Prediction:
    """How an action ended, by its actuator's word or the owner's, and what that means for overtaking."""
    await predictions.record_move(writing, move, before, after, actor)
    if move is Move.FAIL:
        await _resume_those_overtaken_by(writing, after)
    if after.state is State.TAKEN and after.overtaken_by:
        overtaken = after.moved(Move.OVERTAKE, writing.now)
        await predictions.record_move(writing, Move.OVERTAKE, after, overtaken, _ACTOR)
        return overtaken
    return after


async def _resume_those_overtaken_by(writing: Writing, failed: Prediction) -> None:
    """They are measured after all, so that failing on purpose hides no miss. Nor does it hide another action."""
    overtaken = await related.overtaken_by(writing.connection, failed.id)
    if not overtaken:
        return
    acted = await related.acted_since_start(writing.connection, failed.id)
    if failed.may_have_acted:
        acted.append(failed)
    for earlier in overtaken:
        others = [each for each in acted if each.id != earlier.id]
        move, after = _resumed(earlier, others, writing.now)
        await predictions.record_move(writing, move, earlier, after, _ACTOR)


def _resumed(earlier: Prediction, others: list[Prediction], now: datetime) -> tuple[Move, Prediction]:
    """It stays overtaken if one of the other actions has overtaken it too."""
    touching = [each for each in others if overlap(earlier.request, each.request) is not Overlap.NONE]
    for other in touching:
        if _overtakes(earlier, other):
            return Move.DOUBT, _marked(earlier, other)
    resumed = replace(earlier, overtaken_by=None, evidence=None)
    if touching and not earlier.doubt:
        resumed = replace(resumed, doubt=_may_have_touched(touching[0]))
    if earlier.state is State.OVERTAKEN:
        return Move.RESUME, resumed.moved(Move.RESUME, now)
    return Move.DOUBT, resumed


def _overtakes(earlier: Prediction, later: Prediction) -> bool:
    return later.state is not State.FAILED and overlap(earlier.request, later.request) is Overlap.SAME
