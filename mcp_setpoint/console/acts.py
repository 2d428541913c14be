"""What the owner can do here. Each calls the command line's use case, and says what came of it."""

from pathlib import Path

from mcp_setpoint.autonomy import oversight, promotion
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.autonomy.views.inbox import reviewed_view
from mcp_setpoint.autonomy.views.status import mode_sentence
from mcp_setpoint.console.pages import changes
from mcp_setpoint.console.sessions import Visit
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import acceptance, accepting
from mcp_setpoint.evals.acceptance import Door, Yes
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner import audit, policy
from mcp_setpoint.site import at_site


async def approve(visit: Visit) -> str:
    ids = [visit.text("id")]
    note = visit.text("note") or None
    [cleared] = await oversight.approve(visit.ledger, visit.home, visit.session.owner, ids, note)
    return f"Approved {cleared.request.action_type}, {cleared.id}."


async def reject(visit: Visit) -> str:
    rejected = await oversight.reject(visit.ledger, visit.session.owner, visit.text("id"), visit.text("note"))
    return f"Rejected {rejected.request.action_type}, {rejected.id}."


async def review(visit: Visit) -> str:
    shown, disputed = visit.fields.getlist("shown"), visit.fields.getlist("dispute")
    decided = await oversight.review(visit.ledger, visit.home, visit.session.owner, shown, disputed, visit.text("note"))
    return reviewed_view(decided).text()


async def void(visit: Visit) -> str:
    voided = await oversight.void(visit.ledger, visit.session.owner, visit.text("id"), visit.text("note"))
    return f"{voided.id} is void, and counts for nothing."


async def settle(visit: Visit) -> str:
    if visit.text("as") not in ("taken", "failed"):
        raise SetpointError("Nothing was settled.", "Say whether it happened.")
    taken = visit.text("as") == "taken"
    note = visit.text("note") or None
    settled = await oversight.settle(visit.ledger, visit.session.owner, visit.text("id"), taken=taken, note=note)
    return f"Settled {settled.id} as {settled.state}."


async def promote(visit: Visit) -> str:
    cap = visit.number("daily_cap")
    if cap is None:
        raise SetpointError("The daily cap is missing.", "Say how often it may act unattended in a day.")
    owner = visit.session.owner
    force = bool(visit.text("force"))
    try:
        promoted = await promotion.promote(visit.ledger, visit.home, owner, visit.text("type"), cap, force=force)
    except promotion.UnreviewedError as error:
        raise SetpointError(error.problem, "Review them first: its page under Autonomy lists them.") from error
    return " ".join([await _mode(visit, promoted.name), *promoted.appraisals])


async def demote(visit: Visit) -> str:
    name = await promotion.demote(visit.ledger, visit.home, visit.session.owner, visit.text("type"))
    return await _mode(visit, name)


async def reset(visit: Visit) -> str:
    name = await oversight.reset(visit.ledger, visit.home, visit.session.owner, visit.text("type"), visit.text("note"))
    return await _mode(visit, name)


async def accept(visit: Visit) -> str:
    async def ledger() -> Ledger:
        return visit.ledger

    try:
        shown = await changes.as_in_form(visit)
        await acceptance.accept(ledger, visit.home, shown, Yes(Door.CONSOLE, visit.session.owner.actor))
    except accepting.StaleError:
        if not await changes.was_accepted(visit):
            raise
        return "These changes were already accepted, and nothing more was done."
    return f'Accepted {shown.counts}. They now define "done".'


async def decline(visit: Visit) -> str:
    try:
        waiting = (await changes.as_in_form(visit)).pending
    except accepting.StaleError as error:
        if await changes.was_accepted(visit):
            raise SetpointError("The patch was already accepted.", "To undo it, edit the files.") from error
        raise
    if not waiting.proposals:
        raise SetpointError("No patch is proposed there; nothing was done.", "Look again.")
    await at_site(visit.home, Path(waiting.workspace), lambda site: accepting.drop(site, waiting.proposals))
    return "The patch is declined, and no file was changed. The agent can propose another."


async def apply(visit: Visit) -> str:
    comparison = await policy.compare_with_ledger(visit.ledger, visit.home)
    if comparison.digest != visit.text("digest"):
        raise _changed_since_shown("policy")
    digest = await policy.apply_policy(visit.ledger, visit.home, visit.session.owner, comparison)
    return f"Policy {digest[:12]} is in force."


async def verify(visit: Visit) -> str:
    found = await audit.verify_ledger(visit.ledger)
    if found.fault:
        raise SetpointError(f"The ledger does not verify. {found.fault}", "Restore it from a backup.")
    return f"All {found.events} events verify. The head is {found.head}."


ACTS = {
    act.__name__: act
    for act in (approve, reject, review, void, settle, promote, demote, reset, accept, decline, apply, verify)
}


async def _mode(visit: Visit, name: str) -> str:
    return mode_sentence(await read_status(visit.ledger, visit.home, name))


def _changed_since_shown(what: str) -> SetpointError:
    return SetpointError(f"The {what} has changed since it was shown; nothing was done.", "Look again.")
