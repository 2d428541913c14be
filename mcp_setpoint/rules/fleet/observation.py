"""What one frame's items show."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from mcp_setpoint.rules.fleet.fleet import SMALLEST_SAMPLE, Fleet, Item


@dataclass(frozen=True)
class Observation:
    items: int  # in the frame
    sample: int  # from which drift and imbalance are read
    drift: float | None
    imbalance: float | None
    channels: dict[str, int]  # the declared ones, in the sample
    stalled: int  # agents of the frame before that have nothing in this one
    errors: int

    @property
    def fresh_share(self) -> float:
        """Old items have been acted on already, so a frame counts only as far as its sample is new."""
        return min(self.items / self.sample, 1) if self.items else 1


def observe(fleet: Fleet, items: Iterable[Item], end: datetime) -> Observation:
    start, past = end - fleet.frame, [item for item in items if item.at <= end]
    fresh = [item for item in past if item.at > start]
    size = fleet.window or max(len(fresh), SMALLEST_SAMPLE)
    latest = fresh if size == len(fresh) else heapq.nlargest(size, reversed(past), key=lambda item: item.at)
    sample = latest if fresh else []
    channels, agents = _per_channel(fleet, sample), {item.agent for item in fresh}
    before = start - fleet.frame
    return Observation(
        items=len(fresh),
        sample=len(sample),
        drift=sum(map(fleet.is_self_referential, sample)) / len(sample) if sample else None,
        imbalance=gini(channels.values()),
        channels=channels,
        stalled=len({item.agent for item in past if item.at > before} - agents),
        errors=sum(item.error for item in fresh),
    )


def _per_channel(fleet: Fleet, sample: list[Item]) -> dict[str, int]:
    counts = dict.fromkeys(fleet.channels, 0)
    for name, number in Counter(item.channel for item in sample).items():
        if declared := fleet.channel_of(name):
            counts[declared] += number
    return counts


def gini(counts: Collection[int]) -> float | None:
    """0 when all are equal, and (n - 1) / n when one has everything."""
    if not (total := sum(counts)):
        return None
    return sum((2 * rank - len(counts) - 1) * count for rank, count in enumerate(sorted(counts), 1)) / (
        len(counts) * total
    )
