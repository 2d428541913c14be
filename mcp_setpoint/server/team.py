"""The stdio server of a team's member: it runs the code loop itself, and passes the other loops' tools on."""

from collections.abc import Collection
from contextlib import aclosing
from functools import partial
from typing import Any, NoReturn

import anyio
from mcp import Client, MCPError
from mcp.shared.dispatcher import ProgressFnT
from mcp.types import INVALID_PARAMS, CallToolResult, TextContent

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team
from mcp_setpoint.places import Places
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.background import keep_notifying, repeat
from mcp_setpoint.server.claims import checkout_of_call
from mcp_setpoint.text import inert, one_line

FORWARDED = (
    "file_prediction",
    "take_action",
    "grade_prediction",
    "list_predictions",
    "get_autonomy_status",
    "report_activity",
    "get_steering",
)
REFRESH_SECONDS = 15.0
_CALL_SECONDS = 50.0  # clients drop a call at 60. An action takes as long as its wait and its actuator do


class Member(Backend):
    """The tools are listed from their local definitions, so a team server that is down never stops the code loop."""

    def __init__(self, places: Places, url: str) -> None:
        super().__init__(places)
        self._url = url

    @property
    def _team(self) -> Team:
        return Team(self.places.home, self._url)

    async def ledger(self) -> NoReturn:
        raise SetpointError("This tool was not passed on to the team server.", "Tell the user: it is a bug.")

    def has_fleet(self) -> bool:
        try:
            return self._team.policy().get("fleet") is True
        except SetpointError:  # the home is misplaced, which every call will say
            return False

    async def forward(
        self, tool: str, arguments: dict[str, Any], progress: ProgressFnT | None = None
    ) -> CallToolResult:
        """One request with no session, so that any replica can answer it. It is never repeated.

        Cancelling this closes the connection, which ends the call at the team server too.
        """
        from mcp.client.streamable_http import streamable_http_client
        from mcp_types.version import LATEST_MODERN_VERSION

        from mcp_setpoint.clients.team_client import NothingDoneError, client_for

        team_client = client_for(self._team, checkout_of_call(self.places))
        acts = tool == "take_action"
        try:
            async with team_client.opened(None if acts else _CALL_SECONDS) as http:
                transport = streamable_http_client(team_client.team.url, http_client=http)
                async with Client(transport, mode=LATEST_MODERN_VERSION, validate_tool_results=False) as client:
                    got = await _call(client, tool, arguments, progress)
        except SetpointError as error:
            if not acts or isinstance(error, NothingDoneError):
                raise
            remedy = "The action may have run all the same. Do not file it again: list_predictions shows its state."
            raise SetpointError(error.problem, remedy) from error
        return CallToolResult(content=got.content, structured_content=got.structured_content, is_error=got.is_error)

    async def keep_policy_fresh(self) -> None:
        async def refresh() -> float:
            from mcp_setpoint.clients.team_client import client_for

            try:
                await client_for(self._team, self.places.workspace).refresh()
            except SetpointError:  # the last copy stays in force, and the tools and `doctor` say what is wrong
                return REFRESH_SECONDS / 3
            return REFRESH_SECONDS

        await repeat(refresh, "The team's policy cannot be kept")


async def _call(client: Client, tool: str, arguments: dict[str, Any], progress: ProgressFnT | None) -> CallToolResult:
    """A tool that the team server lacks is one that this server lists, so to the agent that is the tool's error."""
    try:
        return await client.call_tool(tool, arguments, progress_callback=progress)
    except MCPError as error:
        if error.code != INVALID_PARAMS:
            raise
        refusal = inert(one_line(f"The team server says: {error.message}", 1200))
        return CallToolResult(content=[TextContent(text=refusal)], is_error=True)


async def serve_member(places: Places, loops: Collection[str], url: str) -> None:
    member = Member(places, url)
    server = build_server(member, loops)
    server.forwarded = {tool: partial(member.forward, tool) for tool in FORWARDED}
    async with aclosing(Backend(places)) as local, anyio.create_task_group() as background:
        background.start_soon(member.keep_policy_fresh)
        background.start_soon(keep_notifying, local)
        await server.run_stdio_async()
        background.cancel_scope.cancel()
