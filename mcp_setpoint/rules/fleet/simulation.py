"""Seeded models to try gains on. They run the product's own controller, and are not evidence about a live fleet."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from mcp_setpoint.rules.fleet.controller import Control, Gains, clamp, hold_under

FRAMES = 400
STEP_AT = 200
SETTLED_FROM = 30
ROOM_TARGET = 20.0
HEATER_GAINS = Gains(kp=0.2, ki=0, kd=0, dead_band=0)
Steerer = Callable[[float], float]  # from each measurement to the next intensity


@dataclass(frozen=True)
class Plant:
    """Each frame the self-referential share s moves by pull * (1 - s) - response * u * s."""

    pull: tuple[float, float] = (0.10, 0.16)  # before and after the step
    response: float = 0.6
    delay: int = 2  # frames until an intensity u takes effect
    agents: int = 100  # from whom s is sampled
    target: float = 0.3


@dataclass(frozen=True)
class Trace:
    values: list[float]
    outputs: list[float]


@dataclass(frozen=True)
class Score:
    rms_error: float
    movement: float  # of the output, per frame
    offset: float  # the mean error over the last quarter


def steerers(gains: Gains, target: float) -> dict[str, Steerer]:
    return {
        "none": lambda measured: 0.0,
        "on/off": lambda measured: float(measured > target),
        "proportional": _pid(replace(gains, ki=0, kd=0), target),
        "pid": _pid(gains, target),
    }


def run_fleet(plant: Plant, steer: Steerer, seed: int) -> Trace:
    chance = random.Random(seed)
    share = 0.5
    trace = Trace([], [])
    delayed = deque([0.0] * plant.delay)
    pull_before, pull_after = plant.pull
    for frame in range(FRAMES):
        measured = sum(chance.random() < share for _ in range(plant.agents)) / plant.agents
        intensity = steer(measured)
        trace.values.append(share)
        trace.outputs.append(intensity)

        delayed.append(intensity)
        in_effect = delayed.popleft()
        pull = pull_before if frame < STEP_AT else pull_after
        change = pull * (1 - share) - plant.response * in_effect * share
        share = clamp(share + change, 0, 1)
    return trace


def compare(plant: Plant, gains: Gains, seeds: range) -> dict[str, list[Trace]]:
    traces: dict[str, list[Trace]] = {name: [] for name in steerers(gains, plant.target)}
    for seed in seeds:
        for name, steer in steerers(gains, plant.target).items():  # new ones for each run, since they have state
            traces[name].append(run_fleet(plant, steer, seed))
    return traces


def score(traces: list[Trace], target: float) -> Score:
    return Score(
        rms_error=math.sqrt(fmean((value - target) ** 2 for trace in traces for value in trace.values[SETTLED_FROM:])),
        movement=fmean(abs(b - a) for trace in traces for a, b in pairwise(trace.outputs[SETTLED_FROM:])),
        offset=fmean(value - target for trace in traces for value in trace.values[-len(trace.values) // 4 :]),
    )


def heat_room() -> dict[str, list[Trace]]:
    """The textbook case. On/off cycles for ever; proportional settles, short of the target by a known droop."""
    traces = {}
    for name in ("on/off", "proportional"):
        steer = steerers(HEATER_GAINS, -ROOM_TARGET)[name]  # negated: colder means more
        trace = Trace([], [])
        radiator = room = 10.0
        for _ in range(120):
            power = steer(-room)
            trace.values.append(room)
            trace.outputs.append(power)
            # It is 10 °C outside, and full power would hold the room 30 °C above that.
            room += 0.08 * (radiator - room)
            radiator += 0.3 * (10 + 30 * power - radiator)
        traces[name] = [trace]
    return traces


def _pid(gains: Gains, target: float) -> Steerer:
    control = Control()

    def steer(measured: float) -> float:
        nonlocal control
        control = hold_under(control, gains, target, measured)
        return control.output

    return steer
