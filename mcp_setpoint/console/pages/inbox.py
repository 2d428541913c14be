"""All that awaits the owner."""

from anyio import to_thread

from mcp_setpoint.autonomy.status import read_inbox
from mcp_setpoint.autonomy.views.inbox import inbox_view
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.evals.overview import changed_evals
from mcp_setpoint.gate.notes import recent_blocks
from mcp_setpoint.notify.channels import delivery_faults
from mcp_setpoint.owner.visits import note_visit

PAGE = 20


async def inbox(visit: Visit) -> Page:
    skip, since = visit.number("skip") or 0, visit.session.last_visit
    waiting = await read_inbox(visit.ledger, visit.home, limit=PAGE, skip=skip, since=since)
    blocks, changed = await to_thread.run_sync(lambda: (recent_blocks(visit.home)[:PAGE], changed_evals(visit.home)))
    await note_visit(visit.ledger)
    view = inbox_view(waiting, blocks)
    return {
        "inbox": view,
        "records": {standing.action_type: standing for standing in view.standings},
        "trips": {prediction.id: prediction for prediction in view.trips},
        "changed": changed,
        "delivery_faults": [fault.text for fault in await delivery_faults(visit.ledger)],
        "unattended_total": waiting.unattended_total,
        "skip": skip,
        "size": PAGE,
    }
