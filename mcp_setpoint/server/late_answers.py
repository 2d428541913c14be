"""A user's answer that comes late. On revision 2026-07-28 it comes in a second call, with a state that we sealed."""

from typing import Any

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.types import CallToolResult, TextContent

from mcp_setpoint.journal.conversations import CLAIM_SECONDS

ANSWER_SECONDS = CLAIM_SECONDS - 3600  # it must lapse before the claim that names the call's conversation
_LAPSED = (
    f"The user's answer came after {ANSWER_SECONDS // 3600} hours, or after a restart of this server; "
    "nothing was changed. Make the same call again, and they will be asked again."
)


async def explain_lapsed_answer(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """Middleware. The question is not repeated from here: only a new call has a hook say whose it is."""
    try:
        return await call_next(ctx)
    except MCPError as error:
        if ctx.method != "tools/call" or error.data != {"reason": "invalid_request_state"}:
            raise
        return CallToolResult(content=[TextContent(text=_LAPSED)], is_error=True)
