"""Will each actuator and sensor get its secrets? Found now, a fault costs no approval."""

from collections.abc import Iterator
from typing import Any

from mcp_setpoint.autonomy.toolbelt.secrets import read_values, require_declared
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import own_snapshot, sound_copies
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import Files
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.rules.autonomy.contact import Contact
from mcp_setpoint.setup.finding import Finding


def check_applied_secrets(home: Home) -> list[Finding]:
    snapshot = own_snapshot(home)
    try:
        return check_secrets(home, snapshot.get("policy"), sound_copies(home, snapshot))
    except (LookupError, TypeError, AttributeError):  # the policy's check says that it is damaged
        return []


def check_secrets(home: Home, resolved: dict[str, Any] | None, files: Files) -> list[Finding]:
    try:
        secrets = read_values(home.secrets)
    except SetpointError as error:
        return [Finding("secrets", "problem", error.problem, error.remedy)]
    if resolved is None:
        return []
    policy = autonomy_policy(resolved)
    contacts: dict[str, Contact] = {f"actions.{name}": action for name, action in policy.actions.items()}
    contacts |= {f"sensors.{name}": sensor for name, sensor in policy.sensors.items()}
    findings = [*_undeclared(contacts, secrets, files), *_lacking(contacts, secrets)]
    for name, sensor in policy.sensors.items():
        for argument in sorted(secrets.keys() & sensor.query_needs):
            detail = f"actions.toml: sensors.{name}.query: ${argument} is the agent's argument there, not the secret."
            findings.append(Finding("secrets", "note", detail, "Send a secret in `headers`."))
    return findings


def _undeclared(contacts: dict[str, Contact], secrets: dict[str, str], files: Files) -> Iterator[Finding]:
    for place, contact in contacts.items():
        try:
            require_declared(contact, secrets, files)
        except SetpointError as error:
            yield Finding("secrets", "problem", f"actions.toml: {place}: {error.problem}", error.remedy)


def _lacking(contacts: dict[str, Contact], secrets: dict[str, str]) -> Iterator[Finding]:
    """Notes, since the starter policy lacks its key until the owner tries the example."""
    users: dict[str, list[str]] = {}
    for place, contact in contacts.items():
        for name in contact.needed_secrets:
            users.setdefault(name, []).append(place)
    for name, places in users.items():
        if not secrets.get(name):
            detail = f"secrets.env has no {name}, so {', '.join(places)} cannot run."
            yield Finding("secrets", "note", detail, f"Add a line {name}=... to it.")
