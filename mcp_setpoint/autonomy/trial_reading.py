"""`policy read`: one reading for the owner, taken as the server takes it. Nothing is recorded."""

import json
from dataclasses import dataclass
from typing import Any

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.toolbelt.sensors import Reading, read
from mcp_setpoint.autonomy.toolbelt.toolbelt import Secrets, open_toolbelt
from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.owner.policy import compare_with_snapshot
from mcp_setpoint.rules.autonomy.contact import Sensor
from mcp_setpoint.rules.autonomy.policy import EVALS
from mcp_setpoint.rules.autonomy.request import tidy_arguments


@dataclass(frozen=True)
class TrialReading:
    sensor: str
    reading: Reading  # even its value has no secret in it
    unapplied: str | None


@dataclass(frozen=True)
class ReadingView:
    sensor: str
    value: bool | int | float | str | None
    shown: str | None  # the value, as a grade's evidence gives it
    fault: str | None
    unapplied: str | None

    def text(self) -> str:
        return self.shown or f"{self.sensor} gave no reading. {self.fault}"


async def take_reading(ledger: Ledger, home: Home, name: str, written_arguments: str) -> TrialReading:
    async with ledger.reading() as connection:
        policy = await policy_in_force(connection, home)
        snapshot = await applied_snapshot(connection)
    if snapshot is None:
        raise SetpointError("No policy is applied yet.", "Run `mcp-setpoint init`.")
    if name not in policy.sensors:
        raise _no_such_sensor(home, name, list(policy.sensors))
    sensor = policy.sensors[name]
    arguments = _parse_arguments(written_arguments)
    _require_arguments(name, sensor, arguments)
    toolbelt = open_toolbelt(home, snapshot)
    reading = await read(toolbelt, sensor, arguments)
    return TrialReading(name, _masked(reading, toolbelt.secrets), policy.unapplied)


def reading_view(trial: TrialReading) -> ReadingView:
    reading = trial.reading
    if reading.value is None:
        return ReadingView(trial.sensor, None, None, reading.shown, trial.unapplied)
    return ReadingView(trial.sensor, reading.value, reading.shown, None, trial.unapplied)


def _no_such_sensor(home: Home, name: str, applied: list[str]) -> SetpointError:
    if name.casefold() == EVALS:
        problem = "The built-in sensor evals grades a prediction by its suite's runs, and has no reading of its own."
        return SetpointError(problem, "Run the suite with `mcp-setpoint run SUITE`.")
    checked = compare_with_snapshot(home).checked
    if name in checked.resolved.get("actions", {}).get("sensors", {}):
        problem = f"The sensor {name} is in actions.toml, but is not yet applied."
        return SetpointError(problem, "Run `mcp-setpoint policy apply`, then read it again.")
    error = unknown("sensor", name, applied)
    if checked.problems:
        hint = "If you have just added it, the files are not valid and not applied: see `mcp-setpoint policy check`."
        return SetpointError(error.problem, f"{error.remedy} {hint}")
    return error


def _parse_arguments(written: str) -> dict[str, Any]:
    remedy = """Give one JSON object, as in --arguments '{"service": "api"}'."""
    try:
        arguments = json.loads(written)
    except RecursionError:
        raise SetpointError("--arguments is nested too deeply.", "Flatten it.") from None
    except ValueError as error:
        raise SetpointError(f"--arguments is not JSON: {error}.", remedy) from None
    if not isinstance(arguments, dict):
        raise SetpointError("--arguments is JSON, but not an object.", remedy)
    return tidy_arguments(arguments)


def _require_arguments(name: str, sensor: Sensor, arguments: dict[str, Any]) -> None:
    if absent := [need for need in sensor.needs if need not in arguments]:
        example = json.dumps(dict.fromkeys(sensor.needs, "..."))
        raise SetpointError(f"The sensor {name} needs {', '.join(absent)}.", f"Add --arguments '{example}'.")
    sensor.require_values(arguments)


def _masked(reading: Reading, secrets: Secrets) -> Reading:
    if isinstance(reading.value, str):
        return Reading(secrets.redact(reading.value), reading.shown)
    if reading.value is not None and reading.shown != json.dumps(reading.value):  # a number can be a secret too
        return Reading(reading.shown, reading.shown)
    return reading
