"""What an agent files, and the test that it can be graded. One that cannot is never recorded."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.rules.autonomy.due import Due, parse_due
from mcp_setpoint.rules.autonomy.policy import EVALS, FORECAST, Action, Check, Policy, type_name

MAX_TEXT = 2_000
MAX_ARGUMENT_BYTES = 32_000
MAX_DEPTH = 16
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Filing:
    """The agent's words, not yet checked."""

    outcome: str
    due: str
    probability: float
    action_type: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    check: Check | None = None


@dataclass(frozen=True)
class Request:
    action_type: str
    arguments: dict[str, Any]
    outcome: str
    probability: float
    due: Due
    check: Check | None = None
    check_fixed: bool = False  # by the policy, rather than chosen by the agent
    watch: str | None = None  # for the sensor `evals`: the journal's record of the suite at filing
    subject: tuple[str, ...] | None = None  # the arguments that say what it acts on, if that is known

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.action_type, self.arguments)


def fingerprint_of(action_type: str, arguments: dict[str, Any]) -> str:
    """The same for the same type and arguments, in whatever order their keys come."""
    return hashlib.sha256(json.dumps([action_type, _tidy(arguments, depth=1)], sort_keys=True).encode()).hexdigest()


def admit(filing: Filing, policy: Policy, now: datetime) -> Request:
    action_type = type_name(filing.action_type) if filing.action_type else FORECAST
    fixed = policy.actions.get(action_type, Action()).check
    check = fixed or filing.check
    if fixed and fixed.wait:  # whatever the agent said
        due: Due = fixed.wait
    else:
        due = parse_due((check and check.after) or filing.due, now, policy.timezone, policy.max_due)
    request = Request(
        action_type=action_type,
        arguments=tidy_arguments(filing.arguments),
        outcome=plain_text(filing.outcome, "outcome", "Say what will be seen if the prediction is right."),
        probability=_probability(filing.probability),
        due=due,
        check=check,
        check_fixed=fixed is not None,
    )
    if action_type == FORECAST and request.arguments and not check:
        raise SetpointError("Arguments came with no action.", "Name the action_type, or leave them out.")
    if action_type == FORECAST and check and check.baseline:
        raise SetpointError("A baseline is read just before an action, and a forecast has none.", "Give a value.")
    if policy.forbids(action_type):  # else the agent would mend a request that can only be refused
        return request
    _match_schema(request, policy)
    return _measurable(request, policy)


def readmit(request: Request, policy: Policy) -> Request:
    """The policy may have changed while the request waited. It is graded as the one in force says, if it can be."""
    fixed, as_filed = policy.actions.get(request.action_type, Action()).check, replace(request, check_fixed=False)
    try:
        if fixed is None or (fixed.suite and fixed != request.check):  # a suite is watched from the filing on
            return _measurable(as_filed, policy)
        return _measurable(replace(request, check=fixed, check_fixed=True, due=fixed.wait or request.due), policy)
    except SetpointError:
        return as_filed


def _measurable(request: Request, policy: Policy) -> Request:
    _find_sensor(request, policy)
    subject = policy.subject_of(request.action_type, request.check)
    if absent := [name for name in subject or () if name not in request.arguments]:
        problem = f"{request.action_type} needs {', '.join(absent)}, to say what it acts on."
        raise SetpointError(problem, "Add that to the arguments.")
    return replace(request, subject=subject)


def plain_text(text: str, what: str, remedy_if_empty: str) -> str:
    if not any(character.isalnum() for character in text[:MAX_TEXT]):
        raise SetpointError(f"The {what} is empty, or has no words.", remedy_if_empty)
    if len(text) > MAX_TEXT:
        raise SetpointError(f"The {what} has {len(text)} characters.", f"Keep it within {MAX_TEXT}.")
    _require_storable(text, what)
    return text.strip()


def owners_note(note: str) -> str:
    return plain_text(note, "note", "Say why: the agent reads it.")


def _require_storable(text: str, what: str) -> None:
    if found := _UNSTORABLE.search(text):
        raise SetpointError(f"There is a {found[0]!a}, which is not text, in the {what}.", "Remove it.")


def _probability(probability: float) -> float:
    if not 0 <= probability <= 1:  # NaN too
        percent = f": for {probability:g}%, {probability / 100:g}" if 1 < probability <= 100 else ", such as 0.8"
        raise SetpointError(f"The probability {probability:g} is out of range.", f"Give one from 0 to 1{percent}.")
    return probability


def tidy_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    tidy = {key: _tidy(value, depth=2) for key, value in arguments.items()}
    try:
        text = json.dumps(tidy, allow_nan=False, ensure_ascii=False)
    except ValueError:
        raise SetpointError("The arguments hold NaN or an endless number.", "Give finite numbers.") from None
    _require_storable(text, "arguments")
    if (size := len(text.encode())) > MAX_ARGUMENT_BYTES:
        raise SetpointError(
            f"The arguments take {size} bytes.", f"Keep them within {MAX_ARGUMENT_BYTES}: refer to large content."
        )
    return tidy


def _tidy(value: Any, depth: int) -> Any:
    """JSON has one kind of number, so 2.0 and 2 are the same argument."""
    if not isinstance(value, dict | list):
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
    if depth > MAX_DEPTH:
        raise SetpointError(f"The arguments nest more than {MAX_DEPTH} levels deep.", "Flatten them.")
    if isinstance(value, list):
        return [_tidy(item, depth + 1) for item in value]
    return {key: _tidy(item, depth + 1) for key, item in value.items()}


def _match_schema(request: Request, policy: Policy) -> None:
    from mcp_setpoint.rules.autonomy.schemas import mismatch  # jsonschema is slow to import, and only filing needs it

    if fault := mismatch(policy.actions.get(request.action_type, Action()).arguments, request.arguments):
        raise SetpointError(
            f"The arguments do not suit {request.action_type}: {fault}.", "get_autonomy_status gives its schema."
        )
    policy.actions.get(request.action_type, Action()).require_values(request.arguments)


def _find_sensor(request: Request, policy: Policy) -> None:
    if request.check is None or (name := request.check.sensor) == EVALS:
        return
    if name not in policy.sensors:
        raise unknown("sensor", name, [EVALS, *policy.sensors])
    if absent := [need for need in policy.sensors[name].needs if need not in request.arguments]:
        raise SetpointError(f"The sensor {name} needs {', '.join(absent)}.", "Add that to the arguments.")
    policy.sensors[name].require_values(request.arguments)
