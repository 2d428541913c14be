"""One frame: observe the items, compare with the targets, adjust, and word each nudge.

A nudge's intensity is the size of its signal's controller output: see `_steered`. Only convergence has no controller.

A signal with no reading keeps its controller still. A nudge is made of the owner's text and of counts, never of
anything that an agent wrote.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial

from mcp_setpoint.rules.fleet.controller import Control, update
from mcp_setpoint.rules.fleet.fleet import SMALLEST_SAMPLE, Aim, Fleet, Item
from mcp_setpoint.rules.fleet.nudge import Nudge

FAINTEST = 0.02  # a weaker nudge is not given
LONG_SATURATED = 12  # frames
_EPOCH = datetime.fromisoformat("1970-01-01T00:00Z")

Wording = Callable[[float], str]  # from a nudge's intensity to its directive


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
        if self.name == "convergence":
            return self.target - self.value
        return self.value - self.target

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
    return at - (at - _EPOCH) % length


def observe(fleet: Fleet, items: Iterable[Item], end: datetime) -> Observation:
    start = end - fleet.frame
    previous_start = start - fleet.frame
    past = [item for item in items if item.at <= end]
    fresh = [item for item in past if item.at > start]
    sample = _sample(fleet, past, fresh)

    drift = None
    if sample:
        drift = sum(map(fleet.is_self_referential, sample)) / len(sample)
    channels = _per_channel(fleet, sample)
    active_now = {item.agent for item in fresh}
    active_lately = {item.agent for item in past if item.at > previous_start}
    return Observation(
        items=len(fresh),
        sample=len(sample),
        drift=drift,
        imbalance=gini(channels.values()),
        channels=channels,
        stalled=len(active_lately - active_now),
        errors=sum(item.error for item in fresh),
    )


def _sample(fleet: Fleet, past: list[Item], fresh: list[Item]) -> list[Item]:
    """The latest items, from earlier frames too where this one has few. A frame with no items has no sample."""
    if not fresh:
        return []
    size = fleet.window or max(len(fresh), SMALLEST_SAMPLE)
    if size == len(fresh):
        return fresh
    return heapq.nlargest(size, reversed(past), key=lambda item: item.at)


def _per_channel(fleet: Fleet, sample: list[Item]) -> dict[str, int]:
    counts = dict.fromkeys(fleet.channels, 0)
    for name, number in Counter(item.channel for item in sample).items():
        if declared := fleet.channel_of(name):
            counts[declared] += number
    return counts


def gini(counts: Collection[int]) -> float | None:
    """0 when all are equal, and (n - 1) / n when one has everything."""
    total = sum(counts)
    if not total:
        return None
    n = len(counts)
    weighted = sum((2 * rank - n - 1) * count for rank, count in enumerate(sorted(counts), 1))
    return weighted / (n * total)


def next_frame(
    fleet: Fleet, before: Frame | None, at: datetime, seen: Observation | Fault, convergence: float | Fault | None
) -> Frame:
    drift = _unread("drift", fleet.drift, before)
    imbalance = _unread("imbalance", fleet.imbalance, before)
    throughput = _unread("throughput", fleet.throughput, before)
    if isinstance(seen, Fault):
        drift = _faulty(drift, seen)
        imbalance = _faulty(imbalance, seen)
        throughput = _faulty(throughput, seen)
    else:
        frame_number = int(at.timestamp() // fleet.frame.total_seconds())
        drift = _steer_share(drift, fleet.drift, seen, seen.drift, partial(_drift_words, fleet, frame_number))
        imbalance = _steer_share(imbalance, fleet.imbalance, seen, seen.imbalance, partial(_imbalance_words, seen))
        throughput = _steer_throughput(throughput, fleet.throughput, seen, goal_is_met=convergence == 1)
    signals = (drift, imbalance, _convergence(fleet, convergence), throughput)
    return Frame(at, expires_at=at + 2 * fleet.frame, signals=signals)


def _unread(name: str, aim: Aim, before: Frame | None) -> Signal:
    """The signal before this frame's reading, with its controller as the last frame left it."""
    controls = {signal.name: signal.control for signal in before.signals} if before else {}
    return Signal(name, Status.NO_READING, target=aim.target, control=controls.get(name, Control()))


def _faulty(signal: Signal, fault: Fault) -> Signal:
    return replace(signal, status=Status.FAULT, note=fault.text)


def _steer_share(signal: Signal, aim: Aim, seen: Observation, value: float | None, words: Wording) -> Signal:
    """Drift or imbalance: each runs from 0 to 1, and only too much of it is steered against."""
    if value is None or aim.target is None:
        note = "No item is in a declared channel." if seen.items else "The frame has no items."
        return replace(signal, note=note)
    control = update(signal.control, aim.gains, aim.target, value, dt=seen.fresh_share)
    return _steered(signal, value, control, words)


def _steer_throughput(signal: Signal, aim: Aim, seen: Observation, *, goal_is_met: bool) -> Signal:
    """Taken as a multiple of the target, so that the same gains suit a fleet of any size."""
    if aim.target is None:
        return Signal(signal.name, Status.OK, seen.items, note="It has no target, so it is not steered.")
    multiple = min(seen.items / aim.target, 2)
    control = update(signal.control, aim.gains, target=1, measured=multiple, limits=(-1, 1))
    if control.output > 0:
        return _steered(signal, seen.items, control, _high_throughput_words)
    return _steered(signal, seen.items, control, partial(_low_throughput_words, seen, goal_is_met))


def _steered(signal: Signal, value: float, control: Control, words: Wording) -> Signal:
    intensity = round(abs(control.output), 3)
    nudge = None
    if intensity >= FAINTEST:
        nudge = Nudge(signal.name, intensity, words(intensity))
    return replace(signal, status=Status.OK, value=value, control=control, nudge=nudge)


def _convergence(fleet: Fleet, reading: float | Fault | None) -> Signal:
    """No controller: the closer the goal, the tighter the words and the more agents hear them."""
    if isinstance(reading, Fault):
        return Signal("convergence", Status.FAULT, target=1, note=reading.text)
    if reading is None or fleet.convergence is None:
        return Signal("convergence", Status.NO_READING, note="fleet.toml names no goal.")
    intensity = round(0.25 + 0.75 * reading, 3)
    nudge = Nudge("convergence", intensity, _convergence_words(fleet.convergence.goal, reading))
    return Signal("convergence", Status.OK, value=reading, target=1, nudge=nudge)


def _drift_words(fleet: Fleet, frame_number: int, intensity: float) -> str:
    target = "a piece of code, a data set or an event outside the fleet"
    if fleet.towards:
        target = fleet.towards[frame_number % len(fleet.towards)]
    return _graded(
        intensity,
        f"If it fits, tie your next item to {target}.",
        f"Much of the work only answers other work. Base your next item on {target}.",
        f"Stop answering each other. Your next item must be about {target}.",
    )


def _imbalance_words(seen: Observation, intensity: float) -> str:
    mean = sum(seen.channels.values()) / len(seen.channels)
    by_use = sorted(seen.channels, key=seen.channels.__getitem__)
    quiet = [name for name in by_use if seen.channels[name] < mean] or by_use
    quietest = ", ".join(quiet[:3])
    return _graded(
        intensity,
        f"If you have a choice, take a quiet channel: {quietest}.",
        f"Some channels are neglected. Put your next item in one of: {quietest}.",
        f"Leave the busy channels. Your next item must go in one of: {quietest}.",
    )


def _convergence_words(goal: str, convergence: float) -> str:
    if convergence >= 1:
        return f"The work on {goal} is complete. Add nothing more to it."
    return _graded(
        convergence,
        f"Explore: try different approaches to {goal}.",
        f"Converge: compare the approaches to {goal}, and build on the best.",
        f"Ship: finish what is open on {goal}, and start nothing new.",
    )


def _high_throughput_words(intensity: float) -> str:
    return _graded(
        intensity,
        "Output is above its target. Prefer fewer, better items.",
        "Ease off: add an item only if it brings something new.",
        "Ease off hard: add nothing in this frame unless it is needed.",
    )


def _low_throughput_words(seen: Observation, goal_is_met: bool, intensity: float) -> str:
    causes = []
    if seen.stalled:
        causes.append(f"stalled agents: {seen.stalled}")
    if seen.errors:
        causes.append(f"items with errors: {seen.errors}")
    if goal_is_met:
        causes.append("the goal is exhausted")
        step = "Ask for a new goal."
    else:
        step = _graded(
            intensity, "Take up an open task if you can.", "Take up an open task, or say what is in your way."
        )
    diagnosis = "; ".join(causes) or "no cause shows"
    return f"Output is below its target ({diagnosis}). {step}"


def _graded(intensity: float, *wordings: str) -> str:
    """The wordings, mildest first, share the range from 0 to 1 equally."""
    index = min(int(intensity * len(wordings)), len(wordings) - 1)
    return wordings[index]
