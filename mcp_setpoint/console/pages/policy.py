"""What is in force, what is unapplied, the audit trail, and one event of it whole."""

from anyio import to_thread

from mcp_setpoint.autonomy.in_force import read_policy
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.owner.audit import find_event, recent_events
from mcp_setpoint.owner.policy import compare_with_ledger
from mcp_setpoint.owner.policy_history import policy_changes

PAGE = 20


async def policy(visit: Visit) -> Page:
    in_force, kept = await read_policy(visit.ledger, visit.home)
    files = {}
    for name, file in kept.items():
        if name.startswith("policies/"):
            text = file.content.decode("utf-8-sig", "replace")
            files[name] = "\n".join(text.splitlines())
    trail = await recent_events(visit.ledger, visit.number("before"), limit=PAGE)
    return {
        "policy": in_force,
        "comparison": await compare_with_ledger(visit.ledger, visit.home),
        "files": files,
        "folder": visit.home.policies,
        "trail": trail,
        "changes": await policy_changes(visit.ledger, trail.events),
        "before": visit.number("before"),
    }


async def event(visit: Visit, seq: int) -> Page:
    found = await find_event(visit.ledger, seq)
    change = (await policy_changes(visit.ledger, [found])).get(seq)
    difference = await to_thread.run_sync(change.difference, visit.home) if change else []
    return {"event": found, "change": change, "difference": difference}
