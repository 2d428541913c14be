"""A PID controller, as a function from its state and a measurement to its next state. It knows nothing of fleets."""

import math
from dataclasses import dataclass, replace

_FAR_UNDER = 1 / 3  # of the target
_FAR_UNDER_FOR = 4  # readings in a row, which noise seldom gives
_KEPT_PER_ERROR = 2  # the most integral that an error keeps as it shrinks, as a multiple of that error


@dataclass(frozen=True)
class Gains:
    kp: float = 0.4
    ki: float = 0.2  # per frame
    kd: float = 0.1
    dead_band: float = 0.01  # an error within this is none
    smoothing: float = 0.6  # the share of the derivative that is kept; 0 is no filter


@dataclass(frozen=True)
class Control:
    output: float = 0.0
    integral: float = 0.0
    slope: float = 0.0
    measured: float | None = None
    saturated: int = 0  # frames for which the integral has been at full effort
    far_under: int = 0  # readings in a row that were far under the target


def update(
    control: Control,
    gains: Gains,
    target: float,
    measured: float,
    *,
    dt: float = 1,
    limits: tuple[float, float] = (0, 1),
) -> Control:
    """The output rises with the measurement. The derivative is of that, so a new target gives no kick."""
    low, high = limits
    error = _outside_dead_band(measured - target, gains.dead_band)
    integral = clamp(control.integral + gains.ki * error * dt, low, high)  # never wound up past the limits
    change = 0 if control.measured is None else (measured - control.measured) / dt
    slope = gains.smoothing * control.slope + (1 - gains.smoothing) * change
    output = clamp(gains.kp * error + integral + gains.kd * slope, low, high)
    saturated = 0
    if integral in (low, high) and integral != 0:
        saturated = control.saturated + 1
    return Control(output, integral, slope, measured, saturated)


def hold_under(control: Control, gains: Gains, target: float, measured: float, *, dt: float = 1) -> Control:
    """For a measure that rises by itself. On target the integral stays, since it is the push that keeps it there.

    Under the target the error can only be small, so unwinding is slow. Once the push is plainly not needed, it halves.
    """
    far_under = control.far_under + 1 if measured < _FAR_UNDER * target else 0
    if far_under >= _FAR_UNDER_FOR:
        control = replace(control, integral=control.integral / 2)
    control = update(control, gains, target, measured, dt=dt)
    saturated = control.saturated if is_above(measured, target, gains) else 0
    return replace(control, saturated=saturated, far_under=far_under)


def hold_at(control: Control, gains: Gains, target: float, measured: float) -> Control:
    """For a measure that errs both ways. It pushes only against this error, and forgets any that has been made good.

    As the error shrinks, so does the integral: what an outage built up is not held against a small shortfall.
    """
    error = _outside_dead_band(measured - target, gains.dead_band)
    if control.integral * error <= 0:
        control = replace(control, integral=0.0, saturated=0)
    elif control.measured is not None and abs(measured - target) < abs(control.measured - target):
        kept = _KEPT_PER_ERROR * abs(error)
        control = replace(control, integral=clamp(control.integral, -kept, kept))
    limits = (-1 if error < 0 else 0, 1 if error > 0 else 0)
    return update(control, gains, target, measured, limits=limits)


def is_above(measured: float, target: float, gains: Gains) -> bool:
    return _outside_dead_band(measured - target, gains.dead_band) > 0


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _outside_dead_band(error: float, dead_band: float) -> float:
    size = max(abs(error) - dead_band, 0)
    return math.copysign(size, error)
