"""Putting a clearance to use, whether the server acts or a hook lets a call through. All is checked again first."""

from dataclasses import replace
from typing import NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.overtaking import ReadingsBefore, overtake, record_last_readings
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.resolved import definition
from mcp_setpoint.ledger import predictions, related
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.policies import applied_snapshot, replaced_snapshot
from mcp_setpoint.ledger.standings import unscored_standing
from mcp_setpoint.rules.autonomy.decision import Past, Reason, Rule, holds_on_use
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Clearer, Prediction


class Begun(NamedTuple):
    action: Prediction
    overtook: list[str]


async def stop_if_held(
    writing: Writing, policy: Policy, clearances: list[Prediction], found: ReadingsBefore
) -> list[Prediction]:
    """Returns those that no longer hold, which have lapsed or gone to the owner."""
    stopped = await _withdraw_held(writing, policy, clearances)
    if found.last and not stopped:  # a last reading counts only if the action can go ahead, and may itself stop it
        await record_last_readings(writing, policy, found)
        stopped = await _withdraw_held(writing, policy, clearances)
    return stopped or await _refer_unmeasurable(writing, policy, clearances, found)


def refusal(stopped: Prediction) -> SetpointError:
    reasons = " ".join(reason.text for reason in stopped.reasons)
    remedy = "Wait for the owner." if stopped.state is State.PENDING else "File it again."
    return SetpointError(f"The clearance {stopped.id} no longer holds; nothing was done. {reasons}", remedy)


async def begin(writing: Writing, cleared: Prediction, move: Move, found: ReadingsBefore) -> Begun:
    """The action as it begins, for the caller to record. What it overtakes is recorded here."""
    overtook, doubt = await overtake(writing, cleared)
    action = cleared.moved(move, writing.now, taken_at=writing.now, doubt=doubt)
    if baseline := found.baselines.get(cleared.id):
        if isinstance(baseline.value, int | float):
            action = replace(action, baseline=baseline.value)
        else:
            action = replace(action, doubt=f"Its baseline could not be read. {baseline.shown}")
    return Begun(action, overtook)


async def _withdraw_held(writing: Writing, policy: Policy, clearances: list[Prediction]) -> list[Prediction]:
    withdrawn = []
    for cleared in clearances:
        if holds := await _holds(writing, policy, cleared):
            withdrawn.append(cleared.moved(Move.LAPSE, writing.now, reasons=holds))
            await predictions.record_move(writing, Move.LAPSE, cleared, withdrawn[-1], "policy")
    return withdrawn


async def _holds(writing: Writing, policy: Policy, cleared: Prediction) -> tuple[Reason, ...]:
    request, by_owner = cleared.request, cleared.cleared_by is Clearer.OWNER
    standing = await unscored_standing(writing.connection, request.action_type, policy, writing.now)
    past = await _past_of(writing.connection, cleared)
    if holds := holds_on_use(policy, standing, request, past, cleared.filer.agent, by_owner=by_owner):
        return holds
    if await _is_redefined(writing, cleared):
        return (Reason(Rule.REDEFINED, f"The policy has redefined {request.action_type} since it was cleared."),)
    if not by_owner and cleared.moved_at > writing.now + policy.lapse.autonomy:
        return (Reason(Rule.CLOCK, "It was cleared while the clock was ahead, under another day's cap."),)
    return ()


async def _past_of(connection: AsyncConnection, cleared: Prediction) -> Past:
    twins = await predictions.unsettled_twins(connection, cleared.request.fingerprint)
    repeats = next((twin.id for twin in twins if twin.taken_at), None)
    return Past(repeats, await related.precedents(connection, cleared.request))


async def _is_redefined(writing: Writing, cleared: Prediction) -> bool:
    if (then := await replaced_snapshot(writing, cleared.id)) is None:
        return False
    name, now = cleared.request.action_type, await applied_snapshot(writing.connection) or {}
    return definition(then, name) != definition(now, name)


async def _refer_unmeasurable(
    writing: Writing, policy: Policy, clearances: list[Prediction], found: ReadingsBefore
) -> list[Prediction]:
    """No reading, no autonomy. The owner's own clearance goes ahead without a baseline."""
    referred = []
    for cleared in clearances:
        baseline = found.baselines.get(cleared.id)
        if baseline and baseline.value is None and cleared.cleared_by is Clearer.AUTONOMY:
            reason = Reason(Rule.NO_READING, f"Its baseline cannot be read. {baseline.shown}")
            referred.append(cleared.referred(writing.now, policy.lapse, reason))
            await predictions.record_move(writing, Move.REFER, cleared, referred[-1], "sensor")
    return referred
