"""What a frame's items come to. They are tallied as they pass, in any order, and none is kept for long."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from mcp_setpoint.rules.fleet.fleet import SMALLEST_SAMPLE, Fleet, Item
from mcp_setpoint.rules.fleet.plain import plain

MOST_AGENTS = 100_000  # in a frame. With more, the stalled ones are not counted
_BATCH = 1_000
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Observation:
    items: int  # in the frame
    sample: int  # from which drift and imbalance are read
    drift: float | None
    imbalance: float | None
    channels: dict[str, int]  # the declared ones, in the sample
    stalled: int | None  # agents of the frame before that have nothing in this one
    errors: int
    notes: tuple[str, ...] = ()

    @property
    def fresh_share(self) -> float:
        """Old items have been acted on already, so a frame counts only as far as its sample is new."""
        return min(self.items / self.sample, 1) if self.items else 1


class Tally:
    def __init__(self, fleet: Fleet, end: datetime) -> None:
        self._fleet = fleet
        self._end = end
        self._start = end - fleet.frame
        self._previous_start = end - 2 * fleet.frame
        self._kinds = _Kinds(fleet)
        self._latest = _Latest(fleet.window or SMALLEST_SAMPLE, self._kinds, end)
        self._fresh: Counter[int] = Counter()  # by kind. Only needed with no window
        self._items = self._errors = 0
        self._agents_now: set[int] = set()
        self._agents_before: set[int] = set()

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.at > self._end:
                continue
            self._latest.add(item)
            if item.at > self._start:
                self._add_fresh(item)
            elif item.at > self._previous_start:
                _remember(self._agents_before, item.agent)

    def observation(self, notes: Iterable[str] = ()) -> Observation:
        sample = self._sample()
        channels = self._kinds.per_channel(sample)
        stalled = None
        if max(len(self._agents_before), len(self._agents_now)) <= MOST_AGENTS:
            stalled = len(self._agents_before - self._agents_now)
        return Observation(
            items=self._items,
            sample=sample.total(),
            drift=self._kinds.self_referential(sample) / sample.total() if sample else None,
            imbalance=gini(channels.values()),
            channels=channels,
            stalled=stalled,
            errors=self._errors,
            notes=tuple(notes),
        )

    def _add_fresh(self, item: Item) -> None:
        self._items += 1
        self._errors += item.error
        _remember(self._agents_now, item.agent)
        if not self._fleet.window:
            self._fresh[self._kinds.of(item)] += 1

    def _sample(self) -> Counter[int]:
        """The latest items, from earlier frames too where this one has few. A frame with no items has no sample."""
        if not self._items:
            return Counter()
        if self._fresh.total() >= SMALLEST_SAMPLE:
            return self._fresh
        return self._latest.kinds()


def gini(counts: Collection[int]) -> float | None:
    """0 when all are equal, and (n - 1) / n when one has everything."""
    total = sum(counts)
    if not total:
        return None
    n = len(counts)
    weighted = sum((2 * rank - n - 1) * count for rank, count in enumerate(sorted(counts), 1))
    return weighted / (n * total)


def _remember(agents: set[int], name: str) -> None:
    """By its hash, which takes the same room however long the name."""
    if len(agents) <= MOST_AGENTS:
        agents.add(hash(plain(name).strip()))


class _Kinds:
    """All that a sample needs of an item, as one small number: its channel, and whether it is self-referential."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._channel_of = lru_cache(maxsize=2_000)(fleet.channel_of)
        self._numbers = {name: number for number, name in enumerate((None, *fleet.channels))}
        self.count = 2 * len(self._numbers)

    def of(self, item: Item) -> int:
        return 2 * self._numbers[self._channel_of(item.channel)] + self._fleet.is_self_referential(item)

    def self_referential(self, sample: Counter[int]) -> int:
        return sum(count for kind, count in sample.items() if kind % 2)

    def per_channel(self, sample: Counter[int]) -> dict[str, int]:
        return {name: sample[2 * number] + sample[2 * number + 1] for name, number in self._numbers.items() if name}


class _Latest:
    """The kinds of the latest items. Of two with one time, the one that came later is the later.

    A window may be a million items, so each is one integer: its time, then its turn, then its kind. Items wait in a
    batch and enter newest first, so that few of those in a log are classified only to be pushed out again.
    """

    _TURNS = 2**32

    def __init__(self, size: int, kinds: _Kinds, end: datetime) -> None:
        self._size = size
        self._kinds = kinds
        self._end = end
        self._heap: list[int] = []
        self._batch: list[Item] = []
        self._turn = 0

    def add(self, item: Item) -> None:
        self._batch.append(item)
        if len(self._batch) == _BATCH:
            self._enter_batch()

    def kinds(self) -> Counter[int]:
        self._enter_batch()
        return Counter(entry % self._kinds.count for entry in self._heap)

    def _enter_batch(self) -> None:
        ranked = [(self._rank(item), item) for item in self._batch]
        self._batch.clear()
        for rank, item in sorted(ranked, reverse=True):
            if len(self._heap) < self._size:
                heapq.heappush(self._heap, rank + self._kinds.of(item))
            elif rank > self._heap[0]:
                heapq.heapreplace(self._heap, rank + self._kinds.of(item))
            else:
                break

    def _rank(self, item: Item) -> int:
        self._turn += 1
        microseconds = (item.at - self._end) // _MICROSECOND
        return (microseconds * self._TURNS + self._turn) * self._kinds.count
