"""The autonomy loop's policy. It knows nothing of files; with the defaults, every action is manual.

The names of action types match whatever their letter case, hyphens or spaces.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, timedelta, tzinfo
from enum import StrEnum
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.contact import Contact, Sensor
from mcp_setpoint.rules.durations import parse_duration

FORECAST = "forecast"  # reserved: predictions with no action stand under it
EVALS = "evals"  # the built-in sensor


def canonical(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\-\u2010-\u2015]+", "_", folded).strip("_")


def type_name(name: str) -> str:
    if not re.fullmatch(r"[\w.]{1,64}", spelling := canonical(name)):
        raise SetpointError(
            f"{name[:80]!r} cannot name an action type.",
            "Use up to 64 letters, digits, dots and underscores, as in pause_campaign.",
        )
    return spelling


def first_match(action_type: str, patterns: Iterable[str]) -> str | None:
    return next((pattern for pattern in patterns if _matches(action_type, pattern)), None)


def _matches(action_type: str, pattern: str) -> bool:
    from wcmatch import fnmatch  # most policies have no interlock, and are spared this import

    return fnmatch.fnmatch(action_type, pattern, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX)


@dataclass(frozen=True)
class Check:
    sensor: str
    op: str | None = None
    value: bool | int | float | str | None = None
    partial: int | float | None = None
    suite: str | None = None
    baseline: int | float | None = None  # in place of `value`: so many times the reading before the action
    after: str | None = None
    every: str | None = None

    @property
    def wait(self) -> timedelta | None:
        return parse_duration(self.after or "")

    @property
    def interval(self) -> timedelta | None:
        return parse_duration(self.every or "")

    def as_written(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


class Effect(StrEnum):
    """An action with any of these is never promotable."""

    SPENDS_MONEY = "spends_money"
    FIRST_CONTACT = "first_contact"
    IRREVERSIBLE = "irreversible"


_CAUTIONS = {
    Effect.SPENDS_MONEY: "spends money",
    Effect.FIRST_CONTACT: "contacts someone new",
    Effect.IRREVERSIBLE: "cannot be undone",
}


@dataclass(frozen=True)
class Action(Contact):
    effects: tuple[Effect, ...] = ()
    description: str = ""
    method: str = "POST"
    commands: tuple[str, ...] = ()
    except_commands: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    arguments: dict[str, Any] | None = None
    unattended: dict[str, Any] | None = None
    check: Check | None = None
    subject: tuple[str, ...] | None = None  # the arguments that say what it acts on; None leaves that to its sensor
    in_flight: int | None = None

    @property
    def actuated(self) -> bool:
        return bool(self.run or self.url)

    @property
    def advisory(self) -> bool:
        """Nothing but the agent's good faith ties the act to its clearance."""
        return not (self.actuated or self.commands or self.tools)


@dataclass(frozen=True)
class Thresholds:
    window: int = 20
    min_decisions: int = 10
    min_approval_rate: float = 0.9
    min_grades: int = 5
    min_hit_rate: float = 0.8
    clean_streak: int = 5
    overdue_after: timedelta = timedelta(days=3)


@dataclass(frozen=True)
class Lapses:
    """How long a pending request lasts, and a clearance from the owner or from autonomy."""

    pending: timedelta = timedelta(days=7)
    owner: timedelta = timedelta(days=3)
    autonomy: timedelta = timedelta(minutes=10)


@dataclass(frozen=True)
class Promotion:
    daily_cap: int  # for all its agents together
    agents: tuple[str, ...] | None = None  # None is every agent

    def covers(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents

    def gainers(self, before: "Promotion | None") -> list[str | None]:
        """The agents that may do more on these terms, each to be judged on its own record. None is all together."""
        agents: list[str | None] = [*self.agents] if self.agents else [None]
        if before is None or self.daily_cap > before.daily_cap:
            return agents
        return [agent for agent in agents if not before.covers(agent or "")]


@dataclass(frozen=True)
class Policy:
    actions: dict[str, Action] = field(default_factory=dict)
    sensors: dict[str, Sensor] = field(default_factory=dict)
    never_promote: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    promoted: dict[str, Promotion] = field(default_factory=dict)
    eligibility: Thresholds = Thresholds()
    lapse: Lapses = Lapses()
    max_due: timedelta = timedelta(days=30)
    timezone: tzinfo = UTC
    unapplied: str | None = None  # why this may not be what the owner means; while set, nothing acts unattended

    def forbids(self, action_type: str) -> str | None:
        """The interlock's pattern, if one forbids the type. None forbids a forecast, which has no action."""
        return None if action_type == FORECAST else first_match(action_type, self.forbid)

    def subject_of(self, action_type: str, check: Check | None) -> tuple[str, ...] | None:
        """None if it is unknown. A program may read any of the arguments, so of that only the owner can say."""
        declared = self.actions.get(action_type, Action()).subject
        if declared is not None:
            return declared
        sensor = self.sensors.get(check.sensor) if check else None
        if sensor is None or sensor.run or action_type == FORECAST:
            return None
        return tuple(sensor.needs)

    def caution(self, action_type: str) -> str | None:
        """Why approving a request of the type should take a second step, if it should."""
        if action_type not in self.actions:
            return "is not declared, so nobody has said what it does"
        return " and ".join(_CAUTIONS[effect] for effect in self.actions[action_type].effects) or None

    def never_promotable(self, action_type: str) -> str | None:
        """Why no score can promote the type, if none can."""
        if action_type == FORECAST:
            return "a forecast has no action"
        if effects := self.actions.get(action_type, Action()).effects:
            return f"it is marked {', '.join(effects)}"
        if pattern := self.forbids(action_type):
            return f"interlocks.toml forbids '{pattern}'"
        if pattern := first_match(action_type, self.never_promote):
            return f"interlocks.toml has '{pattern}' under never_promote"
        return None
