"""What is in force, what is unapplied, and the audit trail."""

from mcp_setpoint.autonomy.in_force import read_policy
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.owner.audit import recent_events
from mcp_setpoint.owner.policy import compare_with_ledger

PAGE = 20


async def policy(visit: Visit) -> Page:
    in_force, kept = await read_policy(visit.ledger, visit.home)
    files = {}
    for name, file in kept.items():
        if name.startswith("policies/"):
            text = file.content.decode("utf-8-sig", "replace")
            files[name] = "\n".join(text.splitlines())
    return {
        "policy": in_force,
        "comparison": await compare_with_ledger(visit.ledger, visit.home),
        "files": files,
        "folder": visit.home.policies,
        "trail": await recent_events(visit.ledger, visit.number("before"), limit=PAGE),
        "before": visit.number("before"),
    }
