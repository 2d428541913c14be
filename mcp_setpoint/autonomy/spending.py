"""Spending clearances on the agent's own command or tool call, which a hook is holding."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.clearances_part import begin, refusal, stop_if_held
from mcp_setpoint.autonomy.grading import read_before_deciding
from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.autonomy.overtaking import ReadingsBefore, read_before_acting
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.prediction import Filer, Prediction
from mcp_setpoint.rules.autonomy.request import fingerprint_of

Needs = dict[str, dict[str, Any]]  # by action type, the arguments that a clearance must be for

_SAME_CALL = timedelta(seconds=30)  # the longest between two firings of a hook for one call
_READING_SECONDS = 4.0  # with the wait for due readings, this is still within a hook's deadline


async def spend_clearances(ledger: Ledger, home: Home, filer: Filer, needs: Needs, call: str | None) -> list[str]:
    """All or none. Returns the action types that lack one."""
    receipt = f"Spent on the tool call {call[:200]}." if call else None
    await read_before_deciding(ledger, home, needs)
    async with ledger.glancing() as connection:
        expected, lacking = await _unspent(connection, filer, needs, receipt, ledger.clock())
    found = await read_before_acting(ledger, home, [] if lacking else expected, _READING_SECONDS)

    async with writing_after_lapses(ledger) as writing:
        policy = await policy_in_force(writing.connection, home)
        for name in filter(policy.forbids, needs):
            raise SetpointError(f"This is the action {name}, which an interlock forbids.", "Do not do this.")
        if lacking:
            return lacking
        unspent, lacking = await _unspent(writing.connection, filer, needs, receipt, writing.now)
        if lacking:
            return lacking
        if any(cleared not in expected for cleared in unspent):  # it would have no readings
            raise SetpointError("The clearance for this has just changed; nothing was done.", "Try again.")
        if not (stopped := await stop_if_held(writing, policy, unspent, found)):
            await _spend(writing, unspent, found, receipt)
    if stopped:  # raised only now, so that they are committed
        raise refusal(stopped[0])
    return []


async def _unspent(
    connection: AsyncConnection, filer: Filer, needs: Needs, receipt: str | None, now: datetime
) -> tuple[list[Prediction], list[str]]:
    """The clearances to spend, and the types that lack one. One that this very call has spent already is neither."""
    unspent, lacking = [], []
    for name, arguments in needs.items():
        twins = await predictions.unsettled_twins(connection, fingerprint_of(name, arguments))
        own = [twin for twin in twins if twin.filer == filer]
        if receipt and any(twin.output == receipt and now - twin.moved_at < _SAME_CALL for twin in own):
            continue
        if cleared := next((twin for twin in own if twin.state is State.CLEARED), None):
            unspent.append(cleared)
        else:
            lacking.append(name)
    return unspent, lacking


async def _spend(writing: Writing, unspent: list[Prediction], found: ReadingsBefore, receipt: str | None) -> None:
    """The actions of one call come in no known order, so none overtakes another, and none confirms its own grade."""
    taken = [(await begin(writing, cleared, Move.TAKE, found)).action for cleared in unspent]
    doubt = "Another action was taken in the same call." if len(unspent) > 1 else None
    for cleared, action in zip(unspent, taken, strict=True):
        spent = replace(action, output=receipt, doubt=action.doubt or doubt)
        await predictions.record_move(writing, Move.TAKE, cleared, spent, cleared.filer.actor)
