"""`doctor`: checking a whole set-up, and naming the trust level that it earns."""

from dataclasses import dataclass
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
from mcp_setpoint.text import one_line

_TO_SERVICE = (
    "The code loop goes no higher. For actions, run `mcp-setpoint serve --http --loops autonomy,fleet` "
    "as another user or on another machine, and use it with `connect --url`."
)

_LEVELS = {
    "none": ("Nothing is known to stop the agent from writing the home.", "guardrail"),
    "guardrail": (
        "Once the client runs them, hooks refuse edits to the home, and changes to it are noticed. "
        "A determined process can get round both.",
        "sandboxed",
    ),
    "sandboxed": (
        "By the client's settings, the operating system keeps the agent's shell from writing the home. "
        "That does not bind other MCP servers, a command that you approve outside the sandbox, "
        "or a client started with other flags.",
        "service",
    ),
}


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


@dataclass(frozen=True)
class CheckView:
    name: str
    state: str
    detail: str
    remedy: str | None


@dataclass(frozen=True)
class TeamView:
    url: str
    trust_level: str | None
    trust: str

    def text(self) -> str:
        return f"Trust level of the team server at {self.url}: {self.trust_level or 'not established'}. {self.trust}"


@dataclass(frozen=True)
class DoctorView:
    ok: bool
    checks: list[CheckView]
    last_fired: dict[str, datetime]
    trust_level: str
    trust: str
    next_level: str
    next: list[str]
    teams: list[TeamView]

    def text(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = []
        for check in self.checks:
            lines.append(f"{check.state:7}  {check.name:{width}}  {check.detail}")
            lines += [f"{'':{width + 11}}{check.remedy}"] if check.remedy else []
        trust = [f"Trust level: {self.trust_level}. {self.trust}", f"To reach {self.next_level}:"]
        teams = [f"\n{team.text()}" for team in self.teams]
        return "\n".join([*lines, "", *trust, *(f"- {step}" for step in self.next), *teams])


def doctor_view(diagnosis: Diagnosis) -> DoctorView:
    checks = [
        CheckView(each.subject, each.state, one_line(each.detail, 600), each.remedy) for each in diagnosis.findings
    ]
    level, steps = diagnosis.trust
    ok = all(check.state != "problem" for check in checks)
    teams = [TeamView(one_line(team.url), team.level, one_line(team.grounds, 600)) for team in diagnosis.teams]
    return DoctorView(ok, checks, diagnosis.last_fired, level, *_LEVELS[level], steps, teams)
