"""What `doctor` found."""

from dataclasses import dataclass
from datetime import datetime

from mcp_setpoint.setup.doctor import Diagnosis
from mcp_setpoint.text import one_line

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
