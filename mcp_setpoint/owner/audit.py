"""The verdict on a ledger, and its events as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from mcp_setpoint.ledger.audit import Audit
from mcp_setpoint.ledger.events import Event
from mcp_setpoint.text import count, inert

CSV_HEADER = ",".join(field.name for field in fields(Event))

# A spreadsheet that splits on semicolons or tabs starts a new cell in the middle of ours.
# An apostrophe gets one too, so that taking them out again is exact.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@'])""")


@dataclass(frozen=True)
class AuditView:
    valid: bool
    events: int
    head: str | None
    expected_at: int | None
    fault: str | None

    def text(self) -> str:
        if not self.valid:
            return f"{self.fault}\nThe ledger does not verify. Stop the agents, keep a copy, and restore a backup."
        noted = [] if self.expected_at is None else [f"Nothing up to your hash, at event {self.expected_at}, changed."]
        return "\n".join(
            [
                f"The ledger verifies: {count(self.events, 'event')}, and the state that follows from them.",
                *noted,
                f"Head: {self.head}",
                "Keep that where agents cannot write: `audit verify --expect HASH` then shows a rewritten chain.",
            ]
        )


def audit_view(audit: Audit) -> AuditView:
    """A faulty ledger's head is not one to note."""
    return AuditView(not audit.fault, audit.events, None if audit.fault else audit.head, audit.expected_at, audit.fault)


def json_lines(events: Iterable[Event]) -> str:
    return "\n".join(json.dumps(_as_hashed(event)) for event in events)


def csv_rows(events: Iterable[Event]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, _as_hashed(event).values()) for event in events)
    return text.getvalue().removesuffix("\n")


def _as_hashed(event: Event) -> dict[str, Any]:
    return vars(event) | {"at": event.at.isoformat(timespec="microseconds")}


def _cell(value: object) -> str:
    return "" if value is None else _FORMULA.sub(r"\1'", inert(str(value)))
