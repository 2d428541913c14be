"""The autonomy loop at one moment: what is in force, where each type stands, and what awaits the owner."""

from dataclasses import dataclass

from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.review import Review
from mcp_setpoint.rules.autonomy.standing import Standing, assess


@dataclass(frozen=True)
class Status:
    policy: Policy
    standings: list[Standing]
    agent: str | None = None  # whose records these are, if not everyone's

    @property
    def recommended(self) -> list[Standing]:
        manual = (standing for standing in self.standings if standing.action_type not in self.policy.promoted)
        return [standing for standing in manual if assess(self.policy, standing).eligible]


@dataclass(frozen=True)
class Inbox:
    status: Status
    pending: list[Prediction]  # oldest first
    unattended: list[Prediction]  # cleared by autonomy of late: the owner is told afterwards
    unattended_total: int
    unknown: list[Prediction]  # for the owner to settle
    misread: list[Prediction]  # whose sensors fail
    trips: list[Prediction]  # that tripped a breaker
    review: Review
