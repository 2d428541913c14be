"""One frame: observe the items, compare with the targets, adjust, and word each nudge.

A signal with no reading keeps its controller still. A nudge is made of the owner's text and of counts, never of
anything that an agent wrote.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from mcp_setpoint.rules.fleet.controller import Control, update
from mcp_setpoint.rules.fleet.fleet import SMALLEST_SAMPLE, Aim, Fleet, Item
from mcp_setpoint.rules.fleet.nudge import Nudge

FAINTEST = 0.02  # a weaker nudge is not given
LONG_SATURATED = 12  # frames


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


class Status(StrEnum):
    OK = "ok"
    NO_READING = "no_reading"
    FAULT = "fault"


@dataclass(frozen=True)
class Fault:
    text: str


@dataclass(frozen=True)
class Signal:
    name: str
    status: Status
    value: float | None = None
    target: float | None = None
    control: Control = field(default_factory=Control)
    note: str | None = None  # why there is no reading
    nudge: Nudge | None = None

    @property
    def error(self) -> float | None:
        if self.value is None or self.target is None:
            return None
        return self.target - self.value if self.name == "convergence" else self.value - self.target

    @property
    def recommendation(self) -> str | None:
        if self.control.saturated < LONG_SATURATED:
            return None
        effort = f"{self.name} has been at full intensity for {self.control.saturated} frames"
        return f"Nudges are not enough: {effort}. Change the goal or the target."


@dataclass(frozen=True)
class Frame:
    at: datetime
    expires_at: datetime  # its nudges outlast one late frame
    signals: tuple[Signal, ...]

    @property
    def nudges(self) -> list[Nudge]:
        return [signal.nudge for signal in self.signals if signal.nudge]


def slot_start(at: datetime, length: timedelta) -> datetime:
    """Time is cut into slots, counted from 1970, and each has one frame."""
    return at - (at - datetime.fromisoformat("1970-01-01T00:00Z")) % length


def next_frame(
    fleet: Fleet, before: Frame | None, at: datetime, seen: Observation | Fault, convergence: float | Fault | None
) -> Frame:
    controls = {signal.name: signal.control for signal in before.signals} if before else {}
    aims = {"drift": fleet.drift, "imbalance": fleet.imbalance, "throughput": fleet.throughput}
    held = {n: Signal(n, Status.NO_READING, None, aim.target, controls.get(n, Control())) for n, aim in aims.items()}
    if isinstance(seen, Fault):
        drift, imbalance, throughput = (replace(s, status=Status.FAULT, note=seen.text) for s in held.values())
    else:
        number = int(at.timestamp() // fleet.frame.total_seconds())
        drift = _share(held["drift"], fleet.drift, seen, seen.drift, lambda u: for_drift(fleet, u, number))
        imbalance = _share(held["imbalance"], fleet.imbalance, seen, seen.imbalance, lambda u: for_imbalance(seen, u))
        throughput = _throughput(held["throughput"], fleet.throughput, seen, goal_is_met=convergence == 1)
    return Frame(at, at + 2 * fleet.frame, (drift, imbalance, _convergence(fleet, convergence), throughput))


def _share(held: Signal, aim: Aim, seen: Observation, value: float | None, words: Callable[[float], str]) -> Signal:
    if value is None or aim.target is None:
        return replace(held, note="No item is in a declared channel." if seen.items else "The frame has no items.")
    return _steered(held, value, update(held.control, aim.gains, aim.target, value, dt=seen.fresh_share), words)


def _throughput(held: Signal, aim: Aim, seen: Observation, *, goal_is_met: bool) -> Signal:
    """Taken as a multiple of the target, so that the same gains suit a fleet of any size."""
    if aim.target is None:
        return Signal(held.name, Status.OK, seen.items, note="It has no target, so it is not steered.")
    control = update(held.control, aim.gains, 1, min(seen.items / aim.target, 2), limits=(-1, 1))
    if control.output > 0:
        return _steered(held, seen.items, control, for_haste)
    return _steered(held, seen.items, control, lambda intensity: for_lull(seen, goal_is_met, intensity))


def _steered(held: Signal, value: float, control: Control, words: Callable[[float], str]) -> Signal:
    intensity = round(abs(control.output), 3)
    nudge = Nudge(held.name, intensity, words(intensity)) if intensity >= FAINTEST else None
    return replace(held, status=Status.OK, value=value, control=control, nudge=nudge)


def _convergence(fleet: Fleet, reading: float | Fault | None) -> Signal:
    """No controller: the closer the goal, the tighter the words and the more agents hear them."""
    if isinstance(reading, Fault):
        return Signal("convergence", Status.FAULT, target=1, note=reading.text)
    if reading is None or fleet.convergence is None:
        return Signal("convergence", Status.NO_READING, note="fleet.toml names no goal.")
    nudge = Nudge("convergence", round(0.25 + 0.75 * reading, 3), for_convergence(fleet.convergence.goal, reading))
    return Signal("convergence", Status.OK, reading, 1, nudge=nudge)


def _graded(intensity: float, *wordings: str) -> str:
    return wordings[min(int(intensity * len(wordings)), len(wordings) - 1)]


def for_drift(fleet: Fleet, intensity: float, frame_number: int) -> str:
    outside = "a piece of code, a data set or an event outside the fleet"
    target = fleet.towards[frame_number % len(fleet.towards)] if fleet.towards else outside
    return _graded(
        intensity,
        f"If it fits, tie your next item to {target}.",
        f"Much of the work only answers other work. Base your next item on {target}.",
        f"Stop answering each other. Your next item must be about {target}.",
    )


def for_imbalance(seen: Observation, intensity: float) -> str:
    mean = sum(seen.channels.values()) / len(seen.channels)
    by_use = sorted(seen.channels, key=seen.channels.__getitem__)
    coldest = ", ".join([name for name in by_use if seen.channels[name] < mean][:3] or by_use[:3])
    return _graded(
        intensity,
        f"If you have a choice, take a quiet channel: {coldest}.",
        f"Some channels are neglected. Put your next item in one of: {coldest}.",
        f"Leave the busy channels. Your next item must go in one of: {coldest}.",
    )


def for_convergence(goal: str, convergence: float) -> str:
    if convergence >= 1:
        return f"The work on {goal} is complete. Add nothing more to it."
    return _graded(
        convergence,
        f"Explore: try different approaches to {goal}.",
        f"Converge: compare the approaches to {goal}, and build on the best.",
        f"Ship: finish what is open on {goal}, and start nothing new.",
    )


def for_haste(intensity: float) -> str:
    return _graded(
        intensity,
        "Output is above its target. Prefer fewer, better items.",
        "Ease off: add an item only if it brings something new.",
        "Ease off hard: add nothing in this frame unless it is needed.",
    )


def for_lull(seen: Observation, goal_is_met: bool, intensity: float) -> str:
    findings = {
        f"stalled agents: {seen.stalled}": seen.stalled,
        f"items with errors: {seen.errors}": seen.errors,
        "the goal is exhausted": goal_is_met,
    }
    diagnosis = "; ".join(text for text, found in findings.items() if found) or "no cause shows"
    step = _graded(intensity, "Take up an open task if you can.", "Take up an open task, or say what is in your way.")
    return f"Output is below its target ({diagnosis}). {'Ask for a new goal.' if goal_is_met else step}"
