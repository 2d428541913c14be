"""Joining a team server. A token is kept only once the server has accepted it."""

from collections.abc import Callable
from pathlib import Path

import anyio

from mcp_setpoint.clients.team_line import RefusedTokenError, TeamLine
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team


def join_team(team: Team, workspace: Path, connection: str, given: str | None, ask: Callable[[], str | None]) -> None:
    def join_with(token: str) -> None:
        anyio.run(TeamLine(team, workspace, token).refresh)
        team.join(token, connection)

    problem = f"The team server at {team.url} needs a token."
    if not given and (kept := team.token()):
        try:
            return join_with(kept)
        except RefusedTokenError as refusal:
            problem = refusal.problem
    if token := given or ask():
        return join_with(token)
    raise SetpointError(
        problem,
        "Its owner makes one with `mcp-setpoint token add NAME`. "
        "Give it on a terminal, with --token-stdin, or in MCP_SETPOINT_TOKEN.",
    )
