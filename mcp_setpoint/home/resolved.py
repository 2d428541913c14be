"""From the resolved policy, as the snapshot and the ledger hold it in JSON, to the values that the rules take."""

from dataclasses import fields
from datetime import UTC, timedelta
from posixpath import normpath
from typing import Any
from zoneinfo import ZoneInfo

from mcp_setpoint.rules.autonomy.contact import Sensor
from mcp_setpoint.rules.autonomy.policy import Action, Check, Effect, Lapses, Policy, Promotion, Thresholds
from mcp_setpoint.rules.durations import parse_duration
from mcp_setpoint.rules.fleet.controller import Gains
from mcp_setpoint.rules.fleet.fleet import ActivitySource, Aim, Fleet, Goal
from mcp_setpoint.rules.fleet.nudge import only_named
from mcp_setpoint.rules.notify import Channel, Kind, NotifySettings

# A snapshot spells out its defaults. A list that the owner wrote is stored in alphabetical order, and so differs.
_ALL_KINDS_IN_0_1 = ["tripped", "waiting", "blocked", "review", "unattended"]


def autonomy_policy(resolved: dict[str, Any]) -> Policy:
    declared = resolved["actions"]
    interlocks = resolved["interlocks"]
    autonomy = resolved["autonomy"]
    overdue_after = _duration(autonomy["eligibility"]["overdue_after"])
    eligibility = autonomy["eligibility"] | {"overdue_after": overdue_after}
    return Policy(
        actions={name: _action(table) for name, table in declared["actions"].items()},
        sensors={name: Sensor(**_frozen(table)) for name, table in declared["sensors"].items()},
        never_promote=tuple(interlocks["never_promote"]),
        forbid=tuple(interlocks["forbid"]),
        promoted={name: Promotion(**_frozen(table)) for name, table in autonomy["promoted"].items()},
        eligibility=Thresholds(**eligibility),
        lapse=Lapses(**{key: _duration(text) for key, text in autonomy["lapse"].items()}),
        max_due=_duration(autonomy["max_due"]),
        timezone=UTC if autonomy["timezone"] == "UTC" else ZoneInfo(autonomy["timezone"]),
    )


def definition(snapshot: dict[str, Any], name: str) -> object:
    """What an approval of this type is for: what it does and how it is graded, down to the programs that it may run."""
    policy = autonomy_policy(snapshot["policy"]) if snapshot else Policy()
    action = policy.actions.get(name, Action())
    programs = _programs_of(action, policy, snapshot["files"]) if action.run else {}
    contact = (action.run, action.url, action.method, action.headers, action.secrets, programs)
    return contact, set(action.effects), action.check, policy.subject_of(name, action.check)


def declared_fleet(resolved: dict[str, Any]) -> Fleet | None:
    table = resolved["fleet"]
    if not table["channels"]:
        return None
    return Fleet(
        channels=tuple(table["channels"]),
        frame=_duration(table["frame"]),
        window=table["window"],
        stale_after=_duration(table["stale_after"]),
        sources=tuple(ActivitySource(**source) for source in table["sources"]),
        reports_per_minute=table["reports_per_minute"],
        drift=_aim(table["drift"]),
        imbalance=_aim(table["imbalance"]),
        throughput=_aim(table["throughput"]),
        convergence=Goal(**table["convergence"]) if table["convergence"] else None,
        goals=tuple(Goal(**goal) for goal in table.get("goals", ())),
        hotlist=table["outputs"]["hotlist"],
        prompts=tuple(only_named(table["outputs"]["prompts"])),
        towards=tuple(table["drift"]["towards"]),
        inside=tuple(table["drift"]["inside"]),
        outside=tuple(table["drift"]["outside"]),
    )


def notify_settings(snapshot: dict[str, Any] | None) -> NotifySettings:
    table = snapshot["policy"].get("notify") if snapshot else None
    if not table:
        return NotifySettings()
    return NotifySettings(
        channels=tuple(_channel(name, each) for name, each in table["channels"].items()),
        console=table["console"],
        at_most_every=parse_duration(table["at_most_every"]) or NotifySettings.at_most_every,
        give_up_after=parse_duration(table["give_up_after"]) or NotifySettings.give_up_after,
    )


def _programs_of(action: Action, policy: Policy, hashes: dict[str, str]) -> dict[str, str]:
    """The toolbelt's files, less those that only others name. A file that nothing names may be this one's helper."""
    named: set[str] = set()
    for contact in (*policy.actions.values(), *policy.sensors.values()):
        named.update(map(normpath, contact.run))
    of_others = named.difference(map(normpath, action.run))
    programs = {}
    for path, hashed in hashes.items():
        if path.startswith("tools/") and path not in of_others and not path.endswith(".md"):
            programs[path] = hashed
    return programs


def _channel(name: str, table: dict[str, Any]) -> Channel:
    kinds = Kind if table["kinds"] == _ALL_KINDS_IN_0_1 else map(Kind, table["kinds"])
    return Channel(name, table["secret"], frozenset(kinds))


def _aim(table: dict[str, Any]) -> Aim:
    return Aim(table["target"], Gains(**{field.name: table[field.name] for field in fields(Gains)}))


def _action(table: dict[str, Any]) -> Action:
    check = Check(**table["check"]) if table["check"] else None
    effects = [Effect(effect) for effect in table["effects"]]
    return Action(**_frozen(table | {"effects": effects, "check": check}))


def _frozen(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _duration(text: str) -> timedelta:
    return parse_duration(text) or timedelta(0)
