"""Reading a sensor. A reading that fails is a fault, and never a value."""

import json
import math
from dataclasses import dataclass
from typing import Any

import jmespath

from mcp_setpoint.autonomy.contact import Sensor
from mcp_setpoint.toolbelt.address import call_address
from mcp_setpoint.toolbelt.answer import MAX_BYTES, Answer
from mcp_setpoint.toolbelt.belt import Toolbelt
from mcp_setpoint.toolbelt.program import run_program


@dataclass(frozen=True)
class Reading:
    value: bool | int | float | str | None
    shown: str  # the value or the fault, with no secret in it


async def read(belt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> Reading:
    if sensor.run:
        answer = await run_program(belt, sensor.run, arguments, sensor.timeout)
    else:
        answer = await call_address(belt, sensor, "GET", arguments)
    value, said = _pick(answer, sensor.path or "@")
    return Reading(value, " ".join(belt.secrets.redact(said).split())[:400])


def _pick(answer: Answer, path: str) -> tuple[Any, str]:
    if not answer.succeeded:
        return None, f"{answer.ending} {answer.remarks.text or answer.body.text}"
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
