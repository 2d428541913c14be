"""Filing a prediction. Deciding it and counting it against the cap are one transaction."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from anyio import to_thread
from pydantic import ValidationError

from mcp_setpoint.autonomy.grading import read_before_deciding
from mcp_setpoint.autonomy.in_force import hash_ahead, policy_in_force
from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.sensor import watch_suite
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.home.tables.actions import CheckTable
from mcp_setpoint.home.tables.table import faults
from mcp_setpoint.ledger import predictions, related
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.ledger.standings import unscored_standing
from mcp_setpoint.rules.autonomy.decision import Past, decide, may_pass
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.policy import FORECAST, Action, Check, canonical, type_name
from mcp_setpoint.rules.autonomy.prediction import Filer, Prediction, filed
from mcp_setpoint.rules.autonomy.request import Filing, admit
from mcp_setpoint.text import as_named


async def file_prediction(ledger: Ledger, home: Home, filer: Filer, filing: Filing) -> Prediction:
    """The same request, while it is pending or cleared for that filer, is returned and not filed twice.

    One that only waited for a grade or a sensor gives way to the new one, if that can now be cleared.
    """
    suite = await _suite_to_watch(ledger, filing)
    if suite and filer.remote:
        raise SetpointError(
            "The sensor evals reads runs in your workspace, which this server cannot see.",
            "Check with another sensor, or with none; if the policy fixes this check, tell the owner.",
        )
    watch = await to_thread.run_sync(watch_suite, home, Path(as_named(filer.workspace)), suite) if suite else None
    await read_before_deciding(ledger, home, [type_name(filing.action_type or FORECAST)])

    await hash_ahead(home)
    async with writing_after_lapses(ledger) as writing:
        policy = await policy_in_force(writing.connection, home)
        request = replace(admit(filing, policy, writing.now), watch=watch)
        twins = await predictions.unsettled_twins(writing.connection, request.fingerprint)
        standing = await unscored_standing(writing.connection, request.action_type, policy, writing.now)
        repeats = next((twin.id for twin in twins if twin.state is not State.PENDING), None)
        past = Past(repeats, await related.precedents(writing.connection, request))
        decision = decide(policy, standing, request, past, filer.agent)

        waiting = _waiting(twins, filer)
        if waiting and decision.state is not State.REFUSED:
            gives_way = decision.state is State.CLEARED and may_pass(waiting.reasons)
            if not gives_way:
                return waiting
            lapsed = waiting.moved(Move.LAPSE, writing.now)
            await predictions.record_move(writing, Move.LAPSE, waiting, lapsed, "policy")

        id = await predictions.new_id(writing)
        prediction = filed(id, filer, request, decision, writing.now, policy.lapse)
        await predictions.add(writing, prediction)
        return prediction


async def _suite_to_watch(ledger: Ledger, filing: Filing) -> str | None:
    """Asked ahead, because hashing a suite is too slow to do while every other writer waits."""
    async with ledger.glancing() as connection:
        snapshot = await applied_snapshot(connection)
    actions = autonomy_policy(snapshot["policy"]).actions if snapshot else {}
    check = actions.get(canonical(filing.action_type or ""), Action()).check or filing.check
    return check.suite if check else None


def _waiting(twins: list[Prediction], filer: Filer) -> Prediction | None:
    for twin in twins:
        if twin.filer == filer and twin.state in (State.PENDING, State.CLEARED):
            return twin
    return None


def read_check(written: dict[str, Any] | None) -> Check | None:
    """An agent's check has the same form as one in actions.toml."""
    try:
        return Check(**CheckTable.model_validate(written).resolved()) if written else None
    except ValidationError as error:
        raise SetpointError(
            f"The check cannot grade anything. {' '.join(faults(error))}",
            'Write it like {"sensor": "bounce_rate", "op": "<", "value": 0.02}.',
        ) from None
