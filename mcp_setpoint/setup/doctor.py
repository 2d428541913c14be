"""Checking a whole set-up, and naming the trust level that it earns."""

from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from mcp_setpoint.clients.catalog import CLIENTS, Client
from mcp_setpoint.clients.launch import Launch
from mcp_setpoint.clients.settings import Settings
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.team import Team
from mcp_setpoint.places import Places
from mcp_setpoint.setup.client_checks import check_hooks, check_registration, check_server, last_fired
from mcp_setpoint.setup.confinement_checks import check_confinement
from mcp_setpoint.setup.finding import Finding
from mcp_setpoint.setup.home_checks import (
    check_channels,
    check_crashes,
    check_gaps,
    check_home,
    check_owner,
    check_policy,
)
from mcp_setpoint.setup.secret_checks import check_applied_secrets
from mcp_setpoint.setup.team_checks import TeamTrust, check_team

_TO_SERVICE = (
    "The code loop goes no higher. For actions, run `mcp-setpoint serve --http --loops autonomy,fleet` "
    "as another user or on another machine, and use it with `connect --url`."
)


class Trust(NamedTuple):
    level: Literal["none", "guardrail", "sandboxed"]  # a server on stdio is never a service
    steps: list[str]  # to the next level


class Diagnosis(NamedTuple):
    findings: list[Finding]
    trust: Trust
    last_fired: dict[str, datetime]
    teams: list[TeamTrust]


async def diagnose(places: Places) -> Diagnosis:
    try:
        home, workspace = places.home, places.workspace
    except SetpointError as error:
        return _only([Finding("home", "problem", error.problem, error.remedy)])
    of_home = check_home(home)
    if of_home.state == "problem":
        return _only([of_home, *check_crashes(home)])
    confinement = check_confinement(home, workspace)
    registered = {client: check_registration(client, home, workspace) for client in CLIENTS}
    urls = sorted({launch.url for _, launch in registered.values() if launch and launch.url})
    teams = [await check_team(Team(home, url), workspace) for url in urls]  # first: it mends what the hooks read
    of_clients, working = await _check_clients(registered, home, workspace)
    of_policy = [await check_policy(home), *check_gaps(home), *check_applied_secrets(home), *await check_channels(home)]
    of_owner = [of_home, *await check_owner(home), *of_policy, confinement]
    findings = [*of_owner, *of_clients, *(finding for finding, _ in teams), *check_crashes(home)]
    trust = _trust(working, confinement, home, workspace)
    return Diagnosis(findings, trust, last_fired(home, workspace), [of_team for _, of_team in teams])


def _only(of_home: list[Finding]) -> Diagnosis:
    return Diagnosis(of_home, Trust("none", ["Mend the home first: nothing else was checked."]), {}, [])


async def _check_clients(
    registered: dict[Client, tuple[Finding | None, Launch | None]], home: Home, workspace: Path
) -> tuple[list[Finding], dict[str, bool]]:
    """With, for each connected client, whether its hooks work."""
    findings, working, to_serve = [], {}, None
    for client, (registration, launch) in registered.items():
        findings += [registration] if registration else []
        if launch:
            findings.append(hooks := await check_hooks(client, launch, home, workspace))
            working[client.name], to_serve = hooks.state != "problem", launch
        elif registration and registration.state == "problem":
            working[client.name] = False
    if to_serve:
        findings.append(await check_server(to_serve, workspace))
    if not working:
        detail = f"No client is connected in {workspace}."
        findings.append(Finding("registration", "problem", detail, "Run `mcp-setpoint connect`."))
    return findings, working


def _trust(working: dict[str, bool], confinement: Finding, home: Home, workspace: Path) -> Trust:
    """That of the weakest client, since all share the home."""
    if not working or not all(working.values()):
        return Trust("none", ["Connect a client, and mend the problems above."])
    steps = [f"{name}: {step}" for name in working if (step := Settings(name, workspace).step_to_sandbox(home.root))]
    if confinement.state != "ok":
        steps.append("Confine the evals: see confinement, above.")
    return Trust("guardrail", steps) if steps else Trust("sandboxed", [_TO_SERVICE])
