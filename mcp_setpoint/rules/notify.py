"""What the owner is told, on which channels, and when a channel may next be tried."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

FIRST_RETRY = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=15)


class Kind(StrEnum):
    """The most urgent first."""

    TRIPPED = "tripped"
    WAITING = "waiting"
    BLOCKED = "blocked"
    REVIEW = "review"
    UNATTENDED = "unattended"


@dataclass(frozen=True)
class Notice:
    kind: Kind
    subject: str  # an action type, a workspace or a number of grades
    detail: str = ""
    prediction: str | None = None


@dataclass(frozen=True)
class Channel:
    name: str
    secret: str  # the name of its Apprise URL in secrets.env
    kinds: frozenset[Kind]


@dataclass(frozen=True)
class Notifying:
    channels: tuple[Channel, ...] = ()
    console: str | None = None
    at_most_every: timedelta = timedelta(seconds=30)
    give_up_after: timedelta = timedelta(days=1)

    def sends(self, name: str, kind: Kind) -> bool:
        return any(channel.name == name and kind in channel.kinds for channel in self.channels)


@dataclass(frozen=True)
class Progress:
    """How far one channel has been told. All beyond that is its queue, so there is no queue to store."""

    channel: str
    turn: int = 0  # rises with each claim, so that of two processes only one gets it
    told_seq: int = 0
    told_block_at: datetime | None = None
    told_review_at: datetime | None = None
    next_at: datetime | None = None
    claimed_until: datetime | None = None
    failures: int = 0
    fault: str | None = None

    def is_free(self, now: datetime, at_most_every: timedelta) -> bool:
        """A wait far longer than any that is ever set comes of a clock that was ahead."""
        too_far = now + at_most_every + 2 * LONGEST_WAIT
        return not any(until and now < until < too_far for until in (self.next_at, self.claimed_until))

    def claimed(self, until: datetime) -> "Progress":
        return replace(self, turn=self.turn + 1, claimed_until=until)

    def delivered(self, next_at: datetime) -> "Progress":
        return replace(self, turn=self.turn + 1, next_at=next_at, failures=0, fault=None)

    def failed(self, fault: str, now: datetime) -> "Progress":
        wait = min(FIRST_RETRY * 2 ** min(self.failures, 20), LONGEST_WAIT)
        return replace(self, turn=self.turn + 1, next_at=now + wait, failures=self.failures + 1, fault=fault)


@dataclass(frozen=True)
class DeliveryFault:
    channel: str
    text: str


def delivery_fault(channel: str, why: str) -> DeliveryFault:
    return DeliveryFault(channel, f"Notifications do not reach the channel {channel}. {why}")
