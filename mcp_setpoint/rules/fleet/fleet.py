"""A fleet as its owner declares it, and the items that its agents produce."""

import re
import zlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple

from mcp_setpoint.rules.fleet.controller import Gains
from mcp_setpoint.rules.fleet.plain import plain

LONGEST_TEXT = 4_000  # what is read of an item
LONGEST_NAME = 500  # what is read of its agent and its channel
MOST_GOALS = 100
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
    """A JSON or JSON Lines file. `items` is JMESPath into the file, and those after it into an item."""

    file: str
    items: str
    time: str
    agent: str
    channel: str
    text: str
    self_referential: str
    error: str
    timezone: str | None = None  # of times that have no offset


@dataclass(frozen=True)
class Goal:
    """Where convergence is read: a number in a file, or a suite's passing share."""

    file: str | None = None
    path: str = "@"
    scale: float = 1
    suite: str | None = None
    workspace: str | None = None
    goal: str = "the active goal"

    @property
    def name(self) -> str:
        """What a queue knows it by."""
        if self.goal != Goal.goal:
            return self.goal
        if self.suite:
            return f"the {self.suite} suite"
        return f"the goal in {self.file}" if self.path == "@" else f"the goal at {self.path} in {self.file}"

    @property
    def place(self) -> int:
        return checksum(self.file, self.path, float(self.scale), self.suite, self.workspace)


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
    goals: tuple[Goal, ...] = ()
    towards: tuple[str, ...] = ()
    inside: tuple[str, ...] = INSIDE
    outside: tuple[str, ...] = OUTSIDE
    hotlist: str | None = None
    prompts: tuple[str, ...] = ()  # the folders whose workspaces get nudges on every prompt

    @property
    def queue(self) -> tuple[Goal, ...]:
        """`convergence` comes first. Alone it is no queue: it never ends."""
        if self.goals and self.convergence:
            return (self.convergence, *self.goals)
        return self.goals

    @cached_property
    def _declared(self) -> dict[str, str]:
        return {channel_key(name): name for name in self.channels}

    def channel_of(self, name: str) -> str | None:
        """A path counts for the nearest declared folder above it, so that channels can be areas of the code."""
        key = channel_key(name[:LONGEST_NAME])
        while key and key not in self._declared:
            key = key.rpartition("/")[0]
        return self._declared.get(key)

    def is_self_referential(self, item: Item) -> bool:
        """It cites other items and nothing outside. A pattern may be for the text as typed, or for its plain form."""
        if item.self_referential is not None:
            return item.self_referential
        text = item.text[:LONGEST_TEXT]
        plain_text = plain(text)
        citations = 0
        rests = []
        for rest in {text, plain_text}:
            for pattern in self._inside:  # a citation is not also an outside thing, though it be a link
                rest, found = pattern.subn(" ", rest)
                citations += found
            rests.append(rest)

        unwrapped = " ".join(plain_text.split())
        is_spaced_otherwise = unwrapped != plain_text
        if is_spaced_otherwise:
            for pattern in self._inside:
                unwrapped, found = pattern.subn(" ", unwrapped)
                if found and not _minds_lines(pattern):
                    citations += found
        if not citations or any(pattern.search(rest) for pattern in self._outside for rest in rests):
            return False
        if is_spaced_otherwise:
            return not any(pattern.search(unwrapped) for pattern in self._outside if not _minds_lines(pattern))
        return True

    @cached_property
    def _inside(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern) for pattern in self.inside]

    @cached_property
    def _outside(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern) for pattern in self.outside]


@cache
def _minds_lines(pattern: re.Pattern[str]) -> bool:
    """It names a line break, or has a `.*` that stops at one. With the lines joined it would match too much."""
    return re.search(r"\n|\\n|(?<!\\)\.[*+{]", pattern.pattern) is not None


def channel_key(name: str) -> str:
    """The same whatever the case, the form of Unicode or the kind of slash."""
    folded = plain(plain(name).casefold())  # folding can take a letter from its accent
    path = folded.strip().removeprefix("#").replace("\\", "/")
    root = "/" if path.startswith("/") else ""
    folders = [folder for folder in path.split("/") if folder not in ("", ".")]
    return root + "/".join(folders) if folders else path.rstrip("/")


def checksum(*settings: object) -> int:
    return zlib.crc32(ascii(settings).encode())
