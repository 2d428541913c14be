"""A prediction as a row, and back."""

from datetime import timedelta
from typing import Any

from mcp_setpoint.rules.autonomy.decision import Reason, Rule
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.policy import Check
from mcp_setpoint.rules.autonomy.prediction import Clearer, Confirmer, Filer, Prediction
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.standing import Grade

_AS_THEY_ARE = (
    *("id", "filed_at", "moved_at", "lapses_at", "cleared_at", "taken_at", "acting_in", "acting_until"),
    *("output", "sensor_fault", "evidence", "confirmed", "note", "baseline", "worst_reading", "doubt"),
    "overtaken_by",
)


def to_row(prediction: Prediction) -> dict[str, Any]:
    request = prediction.request
    return {name: getattr(prediction, name) for name in _AS_THEY_ARE} | {
        "agent": prediction.filer.agent,
        "workspace": prediction.filer.workspace,
        "action_type": request.action_type,
        "arguments": request.arguments,
        "fingerprint": request.fingerprint,
        "outcome": request.outcome,
        "probability": request.probability,
        "due_seconds": request.due.total_seconds() if isinstance(request.due, timedelta) else None,
        "due_at": prediction.due_at,
        "sensor_check": request.check.as_written() if request.check else None,
        "check_fixed": request.check_fixed,
        "watch": request.watch,
        "subject": None if request.subject is None else list(request.subject),
        "state": prediction.state,
        "reasons": [{"rule": reason.rule, "text": reason.text} for reason in prediction.reasons],
        "cleared_by": prediction.cleared_by,
        "grade_owed_from": prediction.grade_owed_from,
        "grade": prediction.grade,
        "confirmed_by": prediction.confirmed_by,
        "may_have_acted": prediction.may_have_acted or None,
    }


def from_row(row: Any) -> Prediction:
    request = Request(
        action_type=row.action_type,
        arguments=row.arguments,
        outcome=row.outcome,
        probability=row.probability,
        due=row.due_at if row.due_seconds is None else timedelta(seconds=row.due_seconds),
        check=Check(**row.sensor_check) if row.sensor_check else None,
        check_fixed=row.check_fixed,
        watch=row.watch,
        subject=None if row.subject is None else tuple(row.subject),
    )
    return Prediction(
        filer=Filer(row.agent, row.workspace),
        request=request,
        state=State(row.state),
        reasons=tuple(Reason(Rule(reason["rule"]), reason["text"]) for reason in row.reasons),
        cleared_by=Clearer(row.cleared_by) if row.cleared_by else None,
        grade=Grade(row.grade) if row.grade else None,
        confirmed_by=Confirmer(row.confirmed_by) if row.confirmed_by else None,
        may_have_acted=bool(row.may_have_acted),
        **{name: getattr(row, name) for name in _AS_THEY_ARE},
    )
