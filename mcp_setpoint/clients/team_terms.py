"""What a team server and the hooks that use it say to each other. Both ends check it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from mcp_setpoint.rules.fleet.nudge import Nudge

POLICY_PATH, SPEND_PATH = "/hooks/policy", "/hooks/spend"
WORKSPACE_HEADER = "Setpoint-Workspace"


class TeamGuards(BaseModel):
    protect: list[str]
    commands: dict[str, list[str]]
    tools: dict[str, list[str]]
    except_commands: dict[str, list[str]] = {}


class Steering(BaseModel):
    frame: float
    seconds_left: float  # not a time, since the two clocks may differ
    folders: list[str]
    nudges: list[Nudge]


class ServerLocation(BaseModel):
    """Where the server runs, from which `doctor` tells whether the agent can get at it."""

    machine: str
    user: int
    home: str
    code: str


class TeamPolicy(BaseModel):
    format: Literal[1] = 1
    agent: str
    guards: TeamGuards
    fleet: bool
    steering: Steering | None
    seat: ServerLocation


class Spending(BaseModel, extra="forbid"):
    needs: dict[Annotated[str, Field(max_length=200)], dict[str, Any]] = Field(min_length=1, max_length=50)
    call: str | None = None


class Spent(BaseModel):
    lacking: list[str]


class Refusal(BaseModel):
    problem: str
    remedy: str
