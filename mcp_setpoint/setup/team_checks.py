"""Does the team server answer to this token, and is its home out of this user's reach?"""

import os
import socket
import stat
from pathlib import Path
from typing import Literal, NamedTuple

from mcp_setpoint.clients.team_client import RefusedTokenError, TeamClient, client_for
from mcp_setpoint.clients.team_terms import ServerLocation
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team
from mcp_setpoint.network.route import is_loopback
from mcp_setpoint.setup.finding import Finding

_COVERS = (
    "That covers its policy, ledger, secrets and actuators. "
    "The code loop and the guards on the agent's own commands are local, and stay at the local level."
)


class TeamTrust(NamedTuple):
    url: str
    level: Literal["service"] | None
    grounds: str


async def check_team(team: Team, workspace: Path) -> tuple[Finding, TeamTrust]:
    try:
        policy = await client_for(team, workspace).refresh()
        is_open = await _answers_anyone(team, workspace)
    except SetpointError as error:
        finding = Finding("team server", "problem", error.problem, error.remedy)
        return finding, TeamTrust(team.url, None, "It could not be asked.")
    if is_open:
        finding = Finding("team server", "note", f"{team.url} asks for no token.", "Start it without --no-auth.")
        return finding, TeamTrust(team.url, None, "It asks for no token.")
    finding = Finding("team server", "ok", f"{team.url} accepts the token, as {policy.agent}.")
    return finding, trust_in(team.url, policy.seat, os.geteuid())


def trust_in(url: str, seat: ServerLocation, user: int) -> TeamTrust:
    if seat.machine != socket.gethostname():
        if is_loopback(url):
            return TeamTrust(url, None, "It is behind a tunnel or in a container, which this user may get into.")
        grounds = f"It says that it runs on another machine, {seat.machine}. Give the agent no login there."
        return TeamTrust(url, "service", f"{grounds} {_COVERS}")
    if doubt := _within_reach(seat, user):
        return TeamTrust(url, None, doubt)
    grounds = "It runs as another user, and this one can neither enter its home nor write its code. Allow no sudo."
    return TeamTrust(url, "service", f"{grounds} {_COVERS}")


def _within_reach(seat: ServerLocation, user: int) -> str | None:
    if user == seat.user:
        return "It runs on this machine, and the agent runs as the same user."
    if user == 0:
        return "It runs on this machine, and the agent runs as root."
    if any(os.access(seat.home, mode) for mode in (os.R_OK, os.W_OK, os.X_OK)):
        return f"This user can get into its home, {seat.home}."
    for own in (Path(seat.home), Path(seat.code)):
        for folder in (own, *own.parents):
            if _can_change(folder):
                return f"This user can write {folder}, and so replace {own}."
    return None


def _can_change(folder: Path) -> bool:
    """In a sticky folder, such as /tmp, only its owner can move what belongs to others."""
    if not os.access(folder, os.W_OK):
        return False
    status = folder.stat()
    return not status.st_mode & stat.S_ISVTX or status.st_uid == os.geteuid()


async def _answers_anyone(team: Team, workspace: Path) -> bool:
    try:
        await TeamClient(team, workspace, None).policy()
    except RefusedTokenError:
        return False
    return True
