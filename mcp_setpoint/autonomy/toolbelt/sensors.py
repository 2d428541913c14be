"""Reading a sensor: a program, an address or a Prometheus query. A reading that fails is a fault, never a value."""

import json
import math
import sys
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import jmespath

from mcp_setpoint.autonomy.toolbelt.addresses import call_address
from mcp_setpoint.autonomy.toolbelt.programs import run_program
from mcp_setpoint.autonomy.toolbelt.toolbelt import Reply, Toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.network.answers import MAX_BYTES
from mcp_setpoint.rules.autonomy.contact import Sensor
from mcp_setpoint.text import inert, one_line

MAX_SHOWN = 400
_MOST_DIGITS = 300  # nearly all that a float holds
ONE_SERIES = "Narrow the query, or aggregate it with sum() or max()."


@dataclass(frozen=True)
class Reading:
    value: bool | int | float | str | None
    shown: str  # the value or the fault, with no secret in it


async def read(toolbelt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> Reading:
    if sensor.prometheus:
        value, said = await _read_prometheus(toolbelt, sensor, arguments)
    elif sensor.run:
        reply = await run_program(toolbelt, sensor, arguments)
        value, said = _pick(toolbelt, reply, sensor.path or "@")
    else:
        reply = await call_address(toolbelt, sensor, "GET", arguments)
        value, said = _pick(toolbelt, reply, sensor.path or "@")
    masked = toolbelt.secrets.redact(said)  # first, or the cut could leave half a secret
    return Reading(value, one_line(inert(" ".join(masked.split())), MAX_SHOWN))


def _pick(toolbelt: Toolbelt, reply: Reply, path: str) -> tuple[Any, str]:
    if not reply.succeeded:
        return None, _failure(toolbelt, reply)
    if reply.body.fault:
        return None, reply.body.fault
    if reply.body.too_long:
        return None, f"The sensor's answer is over {MAX_BYTES} bytes."
    try:
        value = jmespath.search(path, json.loads(reply.body.text, parse_int=_whole_number))
    except json.JSONDecodeError:
        return None, f"The sensor's answer is not JSON: {reply.body.text}"
    except RecursionError:
        return None, "The sensor's answer is nested too deeply to be read."
    except (ValueError, TypeError, ArithmeticError):
        return None, f"The path {path} does not suit the sensor's answer."
    if isinstance(value, int | float) and abs(value) > sys.float_info.max:
        return None, f"The sensor's answer has a number at {path} that is too large to compare."
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value, json.dumps(value)
    return None, f"The sensor's answer has no number, text or truth value at {path}."


def _whole_number(digits: str) -> int | float:
    """Python refuses a very long one, which would spoil an answer whose reading is elsewhere."""
    return int(digits) if len(digits) <= _MOST_DIGITS else float(digits)


def _failure(toolbelt: Toolbelt, reply: Reply) -> str:
    return f"{reply.ending} {toolbelt.secrets.text_of(reply.stderr) or toolbelt.secrets.text_of(reply.body)}"


async def _read_prometheus(toolbelt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> tuple[Any, str]:
    try:
        reply = await _query_prometheus(toolbelt, sensor, arguments)
        if error := _prometheus_error(reply.body.text):
            return None, error
        if not reply.succeeded:
            return None, _failure(toolbelt, reply)
        if reply.body.fault:
            return None, reply.body.fault
        if reply.body.too_long:
            return None, f"The query's result is over {MAX_BYTES} bytes. {ONE_SERIES}"
        number = _prometheus_number(reply.body.text)
    except SetpointError as fault:
        return None, str(fault)
    return number, json.dumps(number)


async def _query_prometheus(toolbelt: Toolbelt, sensor: Sensor, arguments: dict[str, Any]) -> Reply:
    assert sensor.prometheus
    base, _, parameters = sensor.prometheus.partition("?")
    query = f"query={quote(sensor.query_for(arguments), safe='')}"
    if parameters:
        query = f"{parameters}&{query}"
    url = f"{base.rstrip('/')}/api/v1/query?{query}"
    return await call_address(toolbelt, replace(sensor, url=url), "GET", arguments, shown=sensor.prometheus)


def _prometheus_error(body: str) -> str | None:
    """Prometheus's own words, if this is one of its errors."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        return None
    if isinstance(reply, dict) and reply.get("status") == "error":
        return f"Prometheus could not run the query: {reply.get('error')}"
    return None


def _prometheus_number(body: str) -> int | float:
    try:
        reply = json.loads(body)
        _require_whole(reply)
        written = _only_sample(reply["data"]["resultType"], reply["data"]["result"])
        number = float(written)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        problem = "The answer is not that of Prometheus's query API."
        raise SetpointError(problem, f"Check the sensor's address. It answered: {body}") from None
    if not math.isfinite(number):
        raise SetpointError(f"The query gave {written}, which is no reading.", "Look for a division by zero.")
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number


def _require_whole(reply: dict[str, Any]) -> None:
    if reply["status"] != "success":
        raise SetpointError(f"Prometheus could not run the query: {reply['error']}.", "Check the query.")
    # Some releases list their advice on style among the warnings.
    warnings = [each for each in reply.get("warnings") or () if not each.startswith("PromQL info:")]
    if warnings:
        raise SetpointError("Prometheus warns that its data may be partial.", f"Mend this: {'; '.join(warnings)}")
    if reply.get("isPartial"):  # as VictoriaMetrics says it
        raise SetpointError("The server says that its data is partial.", "Check its storage nodes.")


def _only_sample(kind: str, result: Any) -> str:
    if kind == "matrix":
        raise SetpointError("The query gave a range of samples (a matrix).", "Reduce it, as with rate() or sum().")
    if kind not in ("scalar", "vector"):
        raise SetpointError(f"The query gave a {kind}, which is no number.", "Write one that gives a single number.")
    if kind == "vector":
        result = _only_series(result)["value"]
    _, written = result
    return str(written)


def _only_series(series: list[dict[str, Any]]) -> dict[str, Any]:
    if not series:
        raise SetpointError("The query's result is empty: no series matches.", "Check its names and the arguments.")
    if len(series) > 1:
        raise SetpointError(f"The query gave {len(series)} series, and a reading is one number.", ONE_SERIES)
    if "histogram" in series[0]:
        raise SetpointError("The query gave a histogram.", "Reduce it, as with histogram_quantile().")
    return series[0]
