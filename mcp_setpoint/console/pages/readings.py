"""A check's readings against its limit, for its prediction's page."""

import json
import math
from datetime import datetime
from typing import NamedTuple

from mcp_setpoint.autonomy.grading import readings_so_far
from mcp_setpoint.console.plots import Drawing, Plot
from mcp_setpoint.console.sessions import Visit
from mcp_setpoint.rules.autonomy.grading import limits_of
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.past_readings import PastReading, worst
from mcp_setpoint.rules.autonomy.policy import Check
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.standing import Grade

_LEAST_SHARE = 0.1  # of the wait, that the readings must span for the plot to reach the due time
_UNCOUNTED = "uncounted"


class Readings(NamedTuple):
    kept: list[PastReading]  # newest first
    total: int
    worst: PastReading | None
    limit: str | None  # what a hit is, and a partial
    drawing: Drawing | None  # None where the check compares no numbers
    why_none: str


async def readings_of(visit: Visit, prediction: Prediction) -> Readings | None:
    """None without a check."""
    check = prediction.request.check
    if check is None:
        return None
    past = await readings_so_far(visit.ledger, prediction.id)
    return Readings(
        kept=past[::-1],
        total=past[-1].number if past else 0,
        worst=worst(past, check),
        limit=_limit_in_words(prediction, check),
        drawing=_drawing(prediction, check, past) if past else None,
        why_none=_why_none(prediction),
    )


def _why_none(prediction: Prediction) -> str:
    if prediction.state in (State.PENDING, State.CLEARED):
        return "None yet. The sensor is read once the action has been taken."
    if prediction.awaits_reading:
        return "None yet. They are made while a server or this console is running."
    if prediction.taken_at and not prediction.has_sensor:
        return "None, since there is no reading from before the action to compare them with."
    return "No reading is on record."


def _limit_in_words(prediction: Prediction, check: Check) -> str | None:
    if check.op is None or not prediction.has_sensor:
        return None
    limit, partial = limits_of(prediction)
    words = f"A hit is {check.op} {json.dumps(limit, ensure_ascii=False)}"
    if partial is not None:
        words += f", and a partial {check.op} {partial}"
    if prediction.baseline is not None:
        words += f", from a reading of {prediction.baseline} before the action"
    return f"{words}."


def _drawing(prediction: Prediction, check: Check, past: list[PastReading]) -> Drawing | None:
    limit, partial = limits_of(prediction)
    if limit is None or isinstance(limit, bool | str):
        return None
    in_order = sorted(past, key=lambda reading: reading.at)
    first, last = _span(prediction, in_order)
    values = [limit, partial, prediction.baseline, *(reading.value for reading in past)]
    plot = Plot(first.timestamp(), last.timestamp(), [value for value in values if value is not None])

    legend = _draw_limits(plot, check, limit, partial)
    if prediction.baseline is not None:
        plot.level("aim baseline", prediction.baseline)
        legend["aim baseline"] = "Before the action"
    if prediction.due_at and prediction.due_at <= last:
        plot.uprights("upright due", [prediction.due_at.timestamp()])
        legend["upright due"] = "Due"
    legend |= _draw_readings(plot, in_order)
    is_one_day = first.date() == last.date()
    return Drawing(plot, f"{first:%d %b %H:%M:%S}", f"{last:{'' if is_one_day else '%d %b '}%H:%M:%S} UTC", legend)


def _span(prediction: Prediction, in_order: list[PastReading]) -> tuple[datetime, datetime]:
    """From the action to its due time, unless that would crowd the readings into a corner."""
    first, last = min(prediction.taken_at or prediction.filed_at, in_order[0].at), in_order[-1].at
    due = prediction.due_at or last
    if len(in_order) == 1 or last - first >= (due - first) * _LEAST_SHARE:
        return first, max(last, due)
    return first, last


def _draw_limits(plot: Plot, check: Check, limit: float, partial: float | None) -> dict[str, str]:
    """Returns the legend of what it drew."""
    legend = {"aim limit": "Limit"}
    if partial is not None and plot.band("zone warn", limit, partial):
        legend["zone warn"] = "Partial"
    if check.op not in ("==", "!="):
        wrong_edge = math.inf if check.op in ("<", "<=") else -math.inf
        if plot.band("zone bad", limit if partial is None else partial, wrong_edge):
            legend["zone bad"] = "Miss"
    plot.level("aim limit", limit)
    return legend


def _draw_readings(plot: Plot, in_order: list[PastReading]) -> dict[str, str]:
    """Returns the legend of what needs one."""
    legend = {}
    if failures := [reading.at.timestamp() for reading in in_order if reading.grade is None]:
        plot.uprights("upright bad", failures)
        legend["upright bad"] = "Failed reading"
    plot.line("line info", [(reading.at.timestamp(), reading.value) for reading in in_order])
    for kind in (_UNCOUNTED, Grade.HIT, Grade.PARTIAL, Grade.MISS):
        alike = [reading for reading in in_order if (reading.grade if reading.counts else _UNCOUNTED) == kind]
        points = [(reading.at.timestamp(), value) for reading in alike if (value := reading.value) is not None]
        plot.dots(kind, points)
        if points and kind == _UNCOUNTED:
            legend[f"dots {kind}"] = "Not counted"
    return legend
