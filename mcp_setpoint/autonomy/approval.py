"""The owner's decision on a request."""

from collections.abc import Iterable
from dataclasses import replace

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import predictions
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.request import owners_note, readmit


async def approve(
    ledger: Ledger, home: Home, owner: Owner, ids: Iterable[str], note: str | None = None
) -> list[Prediction]:
    """All of them, or none."""
    note = owners_note(note) if note else None
    async with writing_after_lapses(ledger) as writing:
        policy = await policy_in_force(writing.connection, home)
        approved = []
        for pending in await predictions.find_all(writing.connection, ids):
            cleared = replace(pending, request=readmit(pending.request, policy)).approved(
                writing.now, policy.lapse, note
            )
            if pattern := policy.forbids(pending.request.action_type):
                raise SetpointError(
                    f"An interlock now forbids '{pattern}', so {pending.id} cannot be approved; nothing was changed.",
                    "Reject it, or change interlocks.toml and apply that.",
                )
            await predictions.record_move(writing, Move.APPROVE, pending, cleared, owner.actor)
            approved.append(cleared)
        return approved


async def reject(ledger: Ledger, owner: Owner, id: str, note: str) -> Prediction:
    """A pending request, or a clearance that is not yet used."""
    async with writing_after_lapses(ledger) as writing:
        before = await predictions.find(writing.connection, id)
        rejected = before.turned_down(Move.REJECT, writing.now, owners_note(note))
        await predictions.record_move(writing, Move.REJECT, before, rejected, owner.actor)
        return rejected
