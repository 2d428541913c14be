"""Placing a tool call in its conversation. MCP does not say which that is; the hook that saw the call coming does."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from mcp.types import CallToolResult, InputRequiredResult

from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.places import Places
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site, at_site

CONVERSATION = ContextVar("conversation", default=WORKSPACE)
Result = CallToolResult | InputRequiredResult


async def as_claimed(
    places: Places, tool: str, arguments: dict[str, Any], call: Callable[[], Awaitable[Result]]
) -> Result:
    home, workspace = places.home, places.workspace
    conversation = await at_site(home, workspace, lambda site: _caller(site, tool, arguments))
    token = CONVERSATION.set(conversation)
    try:
        result = await call()
    finally:
        CONVERSATION.reset(token)
    if isinstance(result, InputRequiredResult) and conversation != WORKSPACE:
        # The client calls again with the user's answer, and no hook fires.
        await at_site(home, workspace, lambda site: site.leave_claim(tool, arguments), conversation)
    return result


def _caller(site: Site, tool: str, arguments: dict[str, Any]) -> str:
    """No hook sees a call to a server that the agent's script started, and that must not open everyone's gate."""
    claimant = site.take_claim(tool, arguments)
    if claimant == WORKSPACE and tool == "check_gate" and site.has_hooks():
        return agents_conversation(site.home) or WORKSPACE
    return claimant
