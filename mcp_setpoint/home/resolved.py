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


def autonomy_policy(resolved: dict[str, Any]) -> Policy:
    declared, interlocks, gain = resolved["actions"], resolved["interlocks"], resolved["autonomy"]
    overdue_after = _duration(gain["eligibility"]["overdue_after"])
    return Policy(
        actions={name: _action(table) for name, table in declared["actions"].items()},
        sensors={name: Sensor(**_frozen(table)) for name, table in declared["sensors"].items()},
        never_promote=tuple(interlocks["never_promote"]),
        forbid=tuple(interlocks["forbid"]),
        promoted={name: Promotion(**_frozen(table)) for name, table in gain["promoted"].items()},
        eligibility=Thresholds(**gain["eligibility"] | {"overdue_after": overdue_after}),
        lapse=Lapses(**{key: _duration(text) for key, text in gain["lapse"].items()}),
        max_due=_duration(gain["max_due"]),
        timezone=UTC if gain["timezone"] == "UTC" else ZoneInfo(gain["timezone"]),
    )


def definition(snapshot: dict[str, Any], name: str) -> object:
    """What an approval of this type is for: what it does and how it is graded, down to the programs that it may run."""
    policy = autonomy_policy(snapshot["policy"]) if snapshot else Policy()
    action = policy.actions.get(name, Action())
    programs = {}
    if action.run:
        contacts = (*policy.actions.values(), *policy.sensors.values())
        named = {normpath(word) for contact in contacts for word in contact.run}
        others = named.difference(map(normpath, action.run))  # a file that nothing names may be its helper
        programs = {
            path: hashed
            for path, hashed in snapshot["files"].items()
            if path.startswith("tools/") and path not in others and not path.endswith(".md")
        }
    contact = (action.run, action.url, action.method, action.headers, action.secrets, programs)
    return contact, set(action.effects), action.check, policy.subject_of(name, action.check)


def declared_fleet(resolved: dict[str, Any]) -> Fleet | None:
    if not (table := resolved["fleet"])["channels"]:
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
        hotlist=table["outputs"]["hotlist"],
        prompts=tuple(only_named(table["outputs"]["prompts"])),
        **_frozen({key: table["drift"][key] for key in ("towards", "inside", "outside")}),
    )


def _aim(table: dict[str, Any]) -> Aim:
    return Aim(table["target"], Gains(**{field.name: table[field.name] for field in fields(Gains)}))


def _action(table: dict[str, Any]) -> Action:
    check = Check(**table["check"]) if table["check"] else None
    return Action(**_frozen(table | {"effects": [*map(Effect, table["effects"])], "check": check}))


def _frozen(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _duration(text: str) -> timedelta:
    return parse_duration(text) or timedelta(0)


def notify_settings(snapshot: dict[str, Any] | None) -> NotifySettings:
    if not snapshot or not (table := snapshot["policy"].get("notify")):
        return NotifySettings()
    channels = table["channels"].items()
    return NotifySettings(
        tuple(Channel(name, each["secret"], frozenset(map(Kind, each["kinds"]))) for name, each in channels),
        table["console"],
        parse_duration(table["at_most_every"]) or NotifySettings.at_most_every,
        parse_duration(table["give_up_after"]) or NotifySettings.give_up_after,
    )
