"""What the state tables should hold, worked out from the events alone. It shares no code with their writers."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mcp_setpoint.ledger.events import Event
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.scores import Grade, bucket_of

Row = dict[str, Any]  # a column that is absent is null
Rows = dict[tuple[Any, ...], Row]  # by primary key

FILED = "prediction.filed"


def prediction_row(history: Iterable[Event]) -> Row:
    """From one prediction's events, oldest first."""
    row: Row = {}
    for event in history:
        was_at_fault = _at_fault(row)
        row |= json.loads(event.body)
        match event.kind.removeprefix("prediction."):
            case "filed":
                row["filed_seq"] = event.seq
            case Move.APPROVE | Move.REJECT | Move.WITHDRAW:
                row["decided_seq"] = event.seq
            case Move.GRADE | Move.OVERTAKE:
                row["graded_seq"] = event.seq
        if _at_fault(row) != was_at_fault:
            row["faulted_seq"] = None if was_at_fault else event.seq
    return row


def _at_fault(row: Row) -> bool:
    return row.get("state") == State.DISPUTED or (row.get("state"), row.get("grade")) == (State.GRADED, Grade.MISS)


@dataclass
class Replay:
    """The small tables. They grow with the action types, agents and policies, not with the history."""

    in_force: str | None = None
    policies: Rows = field(default_factory=dict)
    credentials: Rows = field(default_factory=dict)
    action_types: Rows = field(default_factory=dict)
    tallies: Rows = field(default_factory=dict)

    def follow(self, event: Event) -> None:
        body, key = json.loads(event.body), (event.subject,)
        match event.kind.split("."):
            case ["policy", "applied"]:
                self.in_force = event.subject
                self.policies[key] = {"snapshot": body}
            case ["passphrase" | "token" as kind, "added"]:
                self.credentials[kind, event.subject] = {"fingerprint": body.get("fingerprint"), "created_at": event.at}
            case ["passphrase" | "token" as kind, "revoked"]:
                self.credentials.pop((kind, event.subject), None)
            case ["prediction", "filed"]:
                self.action_types.setdefault((body["action_type"],), {})
            case ["breaker", "tripped"]:
                self.action_types[key] |= {"tripped_at": event.at, "tripped_by": body["prediction"]}
            case ["breaker", "reset"]:
                self.action_types[key] = {"reset_seq": event.seq, "reset_note": body["note"]}

    def tally(self, prediction: Row) -> None:
        if prediction["state"] == State.GRADED:
            key = (prediction["action_type"], prediction["agent"], bucket_of(prediction["probability"]))
            sums = self.tallies.setdefault(key, {"grades": 0, "worth": 0.0, "probability": 0.0})
            sums["grades"] += 1
            sums["worth"] += Grade(prediction["grade"]).worth
            sums["probability"] += prediction["probability"]
