"""Using a clearance: once, for exactly what was cleared, with the protections checked again."""

from dataclasses import replace
from datetime import timedelta

import anyio

from mcp_setpoint.autonomy.clearances_part import Begun, begin, refusal, stop_if_held
from mcp_setpoint.autonomy.grading import read_before_deciding
from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import reading_after_lapses, this_process, writing_after_lapses
from mcp_setpoint.autonomy.overtaking import ReadingsBefore, read_before_acting, record_ending, resume
from mcp_setpoint.autonomy.toolbelt.actuators import Outcome, act
from mcp_setpoint.autonomy.toolbelt.toolbelt import open_toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.rules.autonomy.life import LIFE, Move, State
from mcp_setpoint.rules.autonomy.policy import Action
from mcp_setpoint.rules.autonomy.prediction import Clearer, Filer, Prediction

_MARGIN = timedelta(seconds=30)  # beyond an actuator's time-out, for recording how it ended
_NOT_CLEARED = {
    State.PENDING: "Wait for the owner: call it again with wait_seconds.",
    State.EXPIRED: "File it again.",
    State.FAILED: "File it again to retry.",
    State.OPEN: "A forecast has no action. Grade it when it is due.",
    State.UNKNOWN: "It is under way, or the owner must settle whether it happened. Do not repeat it.",
    State.REFUSED: "Do not do this.",
    State.REJECTED: "Do not do this.",
    State.VOID: "The owner made it void. list_predictions shows their note.",
}


async def take_action(ledger: Ledger, home: Home, filer: Filer, id: str) -> Prediction:
    """The action is recorded as started before it starts, so no crash can lead to its running twice."""
    asked = _own_clearance(await _find(ledger, id), filer)
    if asked.cleared_by is Clearer.AUTONOMY:
        await read_before_deciding(ledger, home, [asked.request.action_type])
    found = await read_before_acting(ledger, home, [asked])

    async with writing_after_lapses(ledger) as writing:
        policy = await policy_in_force(writing.connection, home)
        cleared = _own_clearance(await predictions.find(writing.connection, id), filer)
        if cleared != asked:  # it went back to the owner and was approved, so those readings may not be for it
            raise SetpointError(f"Prediction {cleared.id} has just changed; nothing was done.", "Try again.")
        action = policy.actions.get(cleared.request.action_type, Action())
        is_for_hook = not (action.actuated or action.advisory)
        stopped = await stop_if_held(writing, policy, [cleared], ReadingsBefore() if is_for_hook else found)
        if not stopped:
            if is_for_hook:
                return cleared
            if action.advisory:
                return await _record_taken(writing, cleared, found)
            belt = open_toolbelt(home, await applied_snapshot(writing.connection) or {})
            begun = await _record_start(writing, cleared, action, found)

    if stopped and stopped[0].state is State.PENDING:
        return stopped[0]
    if stopped:  # raised only now, so that the withdrawal is committed
        raise refusal(stopped[0])
    with anyio.CancelScope(shield=True):  # a client that gives up must not leave a known result unknown
        ended = await _record_outcome(ledger, begun, await act(belt, action, cleared.request.arguments, cleared.id))
    return ended  # noqa: RET504 (to mypy, a cancel scope may swallow a return)


async def _find(ledger: Ledger, id: str) -> Prediction:
    """A clearance is looked at again before it is used, so only a refusal needs the lapses brought up to date."""
    async with ledger.glancing() as connection:
        found = await predictions.find(connection, id)
    if found.state is State.CLEARED:
        return found
    async with reading_after_lapses(ledger) as connection:
        return await predictions.find(connection, id)


def _own_clearance(prediction: Prediction, filer: Filer) -> Prediction:
    if prediction.state is not State.CLEARED:
        remedy = _NOT_CLEARED.get(prediction.state, "A clearance is used once. File a new prediction to act again.")
        raise SetpointError(f"Prediction {prediction.id} is {prediction.state}; nothing was done.", remedy)
    if prediction.filer != filer:
        where = prediction.filer.workspace or "no named workspace"
        raise SetpointError(
            f"Prediction {prediction.id} was cleared for {prediction.filer.agent} in {where}.",
            "File your own, from this workspace.",
        )
    return prediction


async def _record_taken(writing: Writing, cleared: Prediction, found: ReadingsBefore) -> Prediction:
    taken, _ = await begin(writing, cleared, Move.TAKE, found)
    await predictions.record_move(writing, Move.TAKE, cleared, taken, cleared.filer.actor)
    return taken


async def _record_start(writing: Writing, cleared: Prediction, action: Action, found: ReadingsBefore) -> Begun:
    begun = await begin(writing, cleared, Move.START, found)
    until = writing.now + timedelta(seconds=action.timeout) + _MARGIN
    started = replace(begun.action, acting_in=this_process(), acting_until=until)
    await predictions.record_move(writing, Move.START, cleared, started, cleared.filer.actor)
    return begun


async def _record_outcome(ledger: Ledger, begun: Begun, outcome: Outcome) -> Prediction:
    """The action has happened, so this waits out a short failure of the ledger rather than lose the result."""
    for pause in (0.2, 0.5, 1, 2, 2, 4, 4, 4, 4):
        try:
            return await _record_once(ledger, begun, outcome)
        except SetpointError:
            await anyio.sleep(pause)
    try:
        return await _record_once(ledger, begun, outcome)
    except SetpointError as error:
        problem = f"The actuator of {begun.action.id} ran, but how it ended could not be recorded. {error.problem}"
        raise SetpointError(problem, "Do not repeat it: the owner settles it.") from error


async def _record_once(ledger: Ledger, begun: Begun, outcome: Outcome) -> Prediction:
    move = {True: Move.TAKE, False: Move.FAIL, None: Move.LOSE}[outcome.acted]
    async with ledger.writing() as writing:
        current = await predictions.find(writing.connection, begun.action.id)
        if current.output is not None:  # an earlier try got through
            return current
        if move in LIFE[current.state]:
            ended = current.moved(move, writing.now, output=outcome.output, taken_at=writing.now)
        else:  # the owner has settled it, and that stands
            ended = current.moved(move := Move.REPORT, writing.now, output=outcome.output)
        if move is Move.FAIL:
            ended = replace(ended, may_have_acted=outcome.ran)
            await resume(writing, begun.overtook, ended)
        return await record_ending(writing, move, current, ended, "actuator")
