"""Reading a sensor. A reading that fails is a fault, and never a value."""

import json
import math
from dataclasses import dataclass
from typing import Any

import jmespath

from mcp_setpoint.autonomy.toolbelt import sensors
from mcp_setpoint.autonomy.toolbelt.addresses import call_address
from mcp_setpoint.autonomy.toolbelt.answer import MAX_BYTES, Answer
from mcp_setpoint.autonomy.toolbelt.programs import run_program
from mcp_setpoint.autonomy.toolbelt.toolbelt import Toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.contact import Sensor

MAX_SHOWN = 400


@dataclass(frozen=True)
class Reading:
    value: bool | int | float | str | None
    shown: str  # the value or the fault, with no secret in it


async def read(belt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> Reading:
    if sensor.prometheus:
        value, said = await _read_prometheus(belt, sensor, arguments)
    elif sensor.run:
        value, said = _pick(belt, await run_program(belt, sensor, arguments), sensor.path or "@")
    else:
        value, said = _pick(belt, await call_address(belt, sensor, "GET", arguments), sensor.path or "@")
    masked = belt.secrets.redact(said)  # first, or the cut could leave half a secret
    return Reading(value, " ".join(masked.split())[:MAX_SHOWN])


async def _read_prometheus(belt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> tuple[Any, str]:
    try:
        answer = await sensors.ask(belt, sensor, arguments)
        if error := sensors.error_in(answer.body.text):
            return None, error
        if not answer.succeeded:
            return None, _failure(belt, answer)
        if answer.body.too_long:
            return None, f"The query's result is over {MAX_BYTES} bytes. {sensors.ONE_SERIES}"
        number = sensors.number_in(answer.body.text)
    except SetpointError as fault:
        return None, str(fault)
    return number, json.dumps(number)


def _pick(belt: Toolbelt, answer: Answer, path: str) -> tuple[Any, str]:
    if not answer.succeeded:
        return None, _failure(belt, answer)
    if answer.body.too_long:
        return None, f"The sensor's answer is over {MAX_BYTES} bytes."
    try:
        value = jmespath.search(path, json.loads(answer.body.text))
    except json.JSONDecodeError:
        return None, f"The sensor's answer is not JSON: {answer.body.text}"
    except (ValueError, TypeError, RecursionError):
        return None, f"The path {path} does not suit the sensor's answer."
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value, json.dumps(value)
    return None, f"The sensor's answer has no number, text or truth value at {path}."


def _failure(belt: Toolbelt, answer: Answer) -> str:
    return f"{answer.ending} {belt.secrets.text_of(answer.remarks) or belt.secrets.text_of(answer.body)}"
