"""One frame: compare with the targets, and adjust. A signal with no reading keeps its controller still."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from mcp_setpoint.rules.fleet import wording
from mcp_setpoint.rules.fleet.controller import Control, update
from mcp_setpoint.rules.fleet.fleet import Aim, Fleet
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.observation import Observation

FAINTEST = 0.02  # a weaker nudge is not given
LONG_SATURATED = 12  # frames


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
        drift = _share(held["drift"], fleet.drift, seen, seen.drift, lambda u: wording.for_drift(fleet, u, number))
        imbalance = _share(
            held["imbalance"], fleet.imbalance, seen, seen.imbalance, lambda u: wording.for_imbalance(seen, u)
        )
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
        return _steered(held, seen.items, control, wording.for_haste)
    return _steered(held, seen.items, control, lambda intensity: wording.for_lull(seen, goal_is_met, intensity))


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
    nudge = Nudge(
        "convergence", round(0.25 + 0.75 * reading, 3), wording.for_convergence(fleet.convergence.goal, reading)
    )
    return Signal("convergence", Status.OK, reading, 1, nudge=nudge)
