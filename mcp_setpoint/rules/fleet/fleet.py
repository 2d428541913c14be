"""A fleet as its owner declares it, and the items that its agents produce."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from mcp_setpoint.rules.fleet.controller import Gains

LONGEST_TEXT = 4_000  # what is read of an item
SMALLEST_SAMPLE = 100  # with no window set, a frame of fewer items is topped up with earlier ones

INSIDE = (
    r"(?<![\w&])#\d+\b",
    r"(?<![\w.])@[\w-]{2,}",
    r"(?i)\b(?:this|that|your|previous|earlier|last|above) (?:thread|post|discussion|comment)\b",
)
OUTSIDE = (
    r"https?://\S",
    r"```|`[^`\n]{2,80}`",
    r"\w\.(?:py|[jt]sx?|go|rs|java|rb|c|cpp|h|sh|sql|md|json|ya?ml|toml|csv)\b",
    r"\d ?(?:%|(?:ms|[kKMG]B|rows|users|requests)\b)|[$€£]\d",
    r"\b(?:19|20)\d\d-\d\d-\d\d\b|\b(?:in|since) (?:19|20)\d\d\b",
)


class Item(NamedTuple):
    at: datetime
    agent: str
    channel: str
    text: str = ""
    self_referential: bool | None = None  # where the item itself says so
    error: bool = False


@dataclass(frozen=True)
class ActivitySource:
    """A JSON or JSON Lines file. All but `file` are JMESPath: `items` into the file, the others into an item."""

    file: str
    items: str
    time: str
    agent: str
    channel: str
    text: str
    self_referential: str
    error: str


@dataclass(frozen=True)
class Goal:
    """Where convergence is read: a number in a file, or a suite's passing share."""

    file: str | None = None
    path: str = "@"
    scale: float = 1
    suite: str | None = None
    workspace: str | None = None
    goal: str = "the active goal"


@dataclass(frozen=True)
class Aim:
    target: float | None
    gains: Gains = field(default_factory=Gains)


@dataclass(frozen=True)
class Fleet:
    channels: tuple[str, ...]
    frame: timedelta = timedelta(hours=1)
    window: int | None = None
    stale_after: timedelta = timedelta(hours=12)
    sources: tuple[ActivitySource, ...] = ()
    reports_per_minute: int = 30
    drift: Aim = Aim(0.3)
    imbalance: Aim = Aim(0.4)
    throughput: Aim = Aim(None)
    convergence: Goal | None = None
    towards: tuple[str, ...] = ()
    inside: tuple[str, ...] = INSIDE
    outside: tuple[str, ...] = OUTSIDE
    hotlist: str | None = None
    prompts: tuple[str, ...] = ()  # the folders whose workspaces get nudges on every prompt

    @cached_property
    def _declared(self) -> dict[str, str]:
        return {channel_key(name): name for name in self.channels}

    def channel_of(self, name: str) -> str | None:
        """A path counts for the nearest declared folder above it, so that channels can be areas of the code."""
        key = channel_key(name[:500])
        while key and key not in self._declared:
            key = key.rpartition("/")[0]
        return self._declared.get(key)

    def is_self_referential(self, item: Item) -> bool:
        """It cites other items and nothing outside. A citation is not also an outside thing, though it be a link."""
        if item.self_referential is not None:
            return item.self_referential
        text = item.text[:LONGEST_TEXT]
        citations = 0
        for pattern in self.inside:
            text, found = re.subn(pattern, " ", text)
            citations += found
        return citations > 0 and not any(re.search(pattern, text) for pattern in self.outside)


def channel_key(name: str) -> str:
    return name.strip().removeprefix("#").removeprefix("./").rstrip("/").casefold()
