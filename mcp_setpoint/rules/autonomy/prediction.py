"""A filed prediction, and what each move does to it."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from mcp_setpoint.rules.autonomy.decision import Decision, Reason
from mcp_setpoint.rules.autonomy.life import Move, State, after
from mcp_setpoint.rules.autonomy.policy import Lapses
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.standing import Grade

LOCAL = "local"  # the agent that has no token


class Clearer(StrEnum):
    OWNER = "owner"
    AUTONOMY = "autonomy"


class Confirmer(StrEnum):
    OWNER = "owner"
    SENSOR = "sensor"


@dataclass(frozen=True)
class Filer:
    agent: str
    workspace: str
    remote: bool = field(default=False, compare=False)  # its workspace is then only its word, and no folder of ours

    @property
    def actor(self) -> str:
        return f"agent:{self.agent}"


@dataclass(frozen=True)
class Prediction:
    id: str
    filer: Filer
    request: Request
    state: State
    reasons: tuple[Reason, ...]
    filed_at: datetime
    moved_at: datetime
    lapses_at: datetime | None = None
    cleared_by: Clearer | None = None
    cleared_at: datetime | None = None
    taken_at: datetime | None = None
    grade: Grade | None = None
    evidence: str | None = None
    confirmed: bool = False  # the grade needs no review: the owner, or the policy's own check, vouches for it
    confirmed_by: Confirmer | None = None  # release 0.1.0 did not record this
    doubt: str | None = None  # why its sensor's grade cannot confirm itself
    note: str | None = None  # the owner's latest
    output: str | None = None  # the actuator's
    may_have_acted: bool = False  # it failed, but only after its program had started
    baseline: int | float | None = None  # the reading just before the action
    worst_reading: str | None = None  # the evidence of a partial on the way, which caps its grade
    sensor_fault: str | None = None  # why the last reading failed
    overtaken_by: str | None = None
    acting_in: str | None = None  # the process that is running its actuator,
    acting_until: datetime | None = None  # and by when that must have ended, even if the process has died

    @property
    def due_at(self) -> datetime | None:
        """None while a duration still waits for its action to be taken."""
        if isinstance(self.request.due, datetime):
            return self.request.due
        return self.taken_at + self.request.due if self.taken_at else None

    @property
    def grade_owed_from(self) -> datetime | None:
        if self.state is State.DISPUTED:
            return max(self.moved_at, self.due_at or self.moved_at)  # before it is due, only a miss could be given
        return self.due_at if self.state in (State.TAKEN, State.OPEN) else None

    @property
    def has_sensor(self) -> bool:
        """A check whose baseline could not be read grades nothing, and leaves that to the agent."""
        check = self.request.check
        return check is not None and (check.baseline is None or self.baseline is not None)

    @property
    def awaits_reading(self) -> bool:
        if self.state is State.OVERTAKEN:  # being overtaken must not end a sensor's failure, which holds its type back
            return self.sensor_fault is not None
        return self.has_sensor and self.state in (State.TAKEN, State.OPEN)

    @property
    def can_be_overtaken(self) -> bool:
        is_ungraded = self.state in (State.UNKNOWN, State.TAKEN)
        return is_ungraded and self.request.subject is not None and not self.overtaken_by

    @property
    def is_vouched_for(self) -> bool:
        """Release 0.1.0 let a fixed check confirm its grade at a time that the agent chose. That is not enough."""
        return self.confirmed and (self.confirmed_by is not None or not self.request.check_fixed)

    @property
    def at_fault(self) -> bool:
        return self.state is State.DISPUTED or (self.state is State.GRADED and self.grade is Grade.MISS)

    def moved(self, move: Move, now: datetime, **changes: Any) -> "Prediction":
        state = after(self.state, move, self.id)
        return replace(self, state=state, moved_at=now, lapses_at=None, acting_in=None, acting_until=None, **changes)

    def lost(self, now: datetime) -> "Prediction":
        """Its process has died or stalled. The actuator need not have."""
        return replace(self.moved(Move.LOSE, now), acting_until=self.acting_until)

    def graded(
        self, now: datetime, grade: Grade, evidence: str, *, confirmed_by: Confirmer | None, doubt: str | None
    ) -> "Prediction":
        graded = self.moved(Move.GRADE, now, grade=grade, evidence=evidence, doubt=doubt, sensor_fault=None)
        return replace(graded, confirmed=confirmed_by is not None, confirmed_by=confirmed_by)

    def turned_down(self, move: Move, now: datetime, note: str) -> "Prediction":
        """An approval that is taken back is no approval. A clearance from autonomy keeps its place under the cap."""
        turned_down = self.moved(move, now, note=note)
        if self.cleared_by is Clearer.OWNER:
            return replace(turned_down, cleared_by=None, cleared_at=None)
        return turned_down

    def referred(self, now: datetime, lapse: Lapses, reason: Reason) -> "Prediction":
        return self.moved(Move.REFER, now, reasons=(reason,), cleared_by=None, cleared_at=None).lasting(lapse.pending)

    def approved(self, now: datetime, lapse: Lapses, note: str | None) -> "Prediction":
        cleared = self.moved(Move.APPROVE, now, cleared_by=Clearer.OWNER, cleared_at=now, note=note)
        return cleared.lasting(lapse.owner)

    def lasting(self, span: timedelta) -> "Prediction":
        """It lapses after this long, or when it is due if that is sooner."""
        end = self.moved_at + span
        return replace(self, lapses_at=min(end, self.due_at or end))


def filed(id: str, filer: Filer, request: Request, decision: Decision, now: datetime, lapse: Lapses) -> Prediction:
    prediction = Prediction(id, filer, request, decision.state, decision.reasons, filed_at=now, moved_at=now)
    match decision.state:
        case State.PENDING:
            return prediction.lasting(lapse.pending)
        case State.CLEARED:
            return replace(prediction, cleared_by=Clearer.AUTONOMY, cleared_at=now).lasting(lapse.autonomy)
        case State.OPEN:
            return replace(prediction, taken_at=now)  # a forecast's wait begins at once
        case _:
            return prediction
