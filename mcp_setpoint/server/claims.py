"""Placing a tool call in its conversation and checkout. MCP says neither; the hook that saw the call coming does."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from mcp.types import CallToolResult, InputRequiredResult

from mcp_setpoint.gate.claims import take_claim
from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.places import Places
from mcp_setpoint.rules.calls import CLAIMED_TOOLS
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site, at_site
from mcp_setpoint.workspace.worktrees import checkouts_of


class Placement(NamedTuple):
    conversation: str = WORKSPACE
    checkout: Path | None = None  # None: the server's own


PLACEMENT = ContextVar("placement", default=Placement())  # noqa: B039 (it is a tuple)
Result = CallToolResult | InputRequiredResult


def checkout_of_call(places: Places) -> Path:
    """The server stays where it was started, while its conversation may move to another worktree."""
    return PLACEMENT.get().checkout or places.workspace


async def as_placed(
    places: Places, tool: str, arguments: dict[str, Any], call: Callable[[], Awaitable[Result]]
) -> Result:
    if tool not in CLAIMED_TOOLS and not _may_have_moved(places):
        return await call()
    placement = await at_site(places.home, places.workspace, lambda site: _place(site, tool, arguments))
    token = PLACEMENT.set(placement)
    try:
        result = await call()
        if isinstance(result, InputRequiredResult) and placement.conversation != WORKSPACE:
            # The client calls again with the user's answer, and no hook fires.
            checkout = checkout_of_call(places)
            await at_site(places.home, checkout, lambda site: site.leave_claim(tool, arguments), placement.conversation)
    finally:
        PLACEMENT.reset(token)
    return result


def _may_have_moved(places: Places) -> bool:
    return places.has_workspace and len(checkouts_of(places.root)) > 1 and places.home.journal.exists()


def _place(site: Site, tool: str, arguments: dict[str, Any]) -> Placement:
    if tool not in CLAIMED_TOOLS:  # a clearance is spent in the conversation's checkout, so it is filed there too
        site.join(agents_conversation(site.home) or WORKSPACE)
        return Placement(WORKSPACE, site.workspace)
    is_claimed = take_claim(site, tool, arguments)
    if not is_claimed and tool == "check_gate" and site.has_hooks():
        # No hook sees a call to a server that the agent's script started, and that must not open everyone's gate.
        site.join(agents_conversation(site.home) or WORKSPACE)
    return Placement(site.conversation, site.workspace)
