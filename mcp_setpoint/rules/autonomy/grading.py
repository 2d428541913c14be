"""The agent's own grades: what it may say of a prediction, and when."""

from datetime import datetime

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.life import Move, State, after
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.scores import Grade


def self_graded(prediction: Prediction, grade: Grade, evidence: str, now: datetime) -> Prediction:
    """It can always own up to a miss, whatever a sensor has said or is yet to say."""
    after(prediction.state, Move.GRADE, prediction.id)
    if prediction.state is State.GRADED and prediction.grade is Grade.MISS:
        raise SetpointError(f"Prediction {prediction.id} is graded a miss already.", "There is nothing more to do.")
    if grade is not Grade.MISS:
        _require_better_allowed(prediction, grade, now)
    return prediction.graded(now, grade, evidence, confirmed_by=None, doubt=None)


def _require_better_allowed(prediction: Prediction, grade: Grade, now: datetime) -> None:
    id, check, due = prediction.id, prediction.request.check, prediction.due_at
    if prediction.overtaken_by:
        raise SetpointError(f"Prediction {id} was overtaken by {prediction.overtaken_by}.", "It can only be a miss.")
    if prediction.state is State.GRADED:
        raise SetpointError(f"Prediction {id} is graded already.", "Only a miss can be reported now.")
    if check and prediction.awaits_reading:
        raise SetpointError(
            f"Prediction {id} is graded by the sensor {check.sensor} when it is due.",
            "Wait for that; list_predictions shows it. Only a miss can be reported.",
        )
    if prediction.has_sensor and prediction.grade and grade.worth > prediction.grade.worth:
        raise SetpointError(f"The sensor's grade was {prediction.grade}.", "A regrade cannot be better than that.")
    if due and now < due:
        raise SetpointError(
            f"Prediction {id} is not due until {due:%Y-%m-%dT%H:%M:%SZ}.",
            "Grade it then. Only a miss can be reported early.",
        )
