"""Plots as SVG paths, which `plots.html` draws. The paths stretch to any width, and the labels are HTML and do not."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import groupby
from typing import NamedTuple

WIDTH, HEIGHT = 1000, 100  # in the paths' own units
_MOST_STEPS = 4  # that the values may span on the vertical axis
_SLICES = 250  # of the width. A line keeps at most four points in each
_MOST_DOTS = 60  # more would hide their line

Point = tuple[float, float]


class Layer(NamedTuple):
    kind: str  # its classes in charts.css
    path: str


class Plot:
    """It spans `first` to `last` across, and has room for all `values`. Later layers are drawn over earlier ones."""

    def __init__(self, first: float, last: float, values: Iterable[float], *, is_count: bool = False) -> None:
        self._first, self._last = first, last
        self._ticks = _ticks([exact for value in values if (exact := _exact(value)).is_finite()], is_count)
        self.layers: list[Layer] = []
        self.strip = ""  # the bars below it

    @property
    def labels(self) -> list[str]:
        """Evenly spaced, from the top to the bottom."""
        longest = max(len(_in_full(tick)) for tick in self._ticks)
        spell = _in_full if longest <= 9 else _with_exponent
        return [spell(tick) for tick in reversed(self._ticks)]

    @property
    def grid(self) -> str:
        return "".join(f"M0,{self._y(tick)}H{WIDTH}" for tick in self._ticks)

    def line(self, kind: str, points: Sequence[tuple[float, float | None]]) -> None:
        """It breaks where there is no value. `h0` makes a dot of a lone one."""
        path = ""
        for is_gap, stretch in groupby(points, key=lambda point: point[1] is None):
            if not is_gap:
                placed = [(self._x(x), self._y(value)) for x, value in stretch if value is not None]
                path += f"M{' '.join(f'{x},{y}' for x, y in _outline(placed))}h0"
        self._add(kind, path)

    def dots(self, kind: str, points: Sequence[Point]) -> None:
        size = "dots" if len(points) <= _MOST_DOTS else "dots small"
        placed = _outline([(self._x(x), self._y(value)) for x, value in points])
        self._add(f"{size} {kind}", "".join(f"M{x},{y}h0" for x, y in placed))

    def levels(self, kind: str, points: Iterable[Point], width: float) -> None:
        """Each value as a level of this width, around its place."""
        spans = [f"{self._x(x - width / 2)},{self._y(value)}H{self._x(x + width / 2)}" for x, value in points]
        self._add(kind, f"M{'L'.join(spans)}" if spans else "")

    def level(self, kind: str, value: float) -> None:
        if _exact(value).is_finite():
            self._add(kind, f"M0,{self._y(value)}H{WIDTH}")

    def band(self, kind: str, one: float, other: float) -> bool:
        """Between two values, of which an infinite one stands for the plot's edge. Returns whether it shows."""
        shows = self._y(one) != self._y(other)
        if shows:
            self._add(kind, f"M0,{self._y(one)}H{WIDTH}V{self._y(other)}H0z")
        return shows

    def uprights(self, kind: str, places: Iterable[float]) -> None:
        self._add(kind, "".join(f"M{x},0V{HEIGHT}" for x in dict.fromkeys(map(self._x, places))))

    def columns(self, kind: str, places: Iterable[float], width: float) -> None:
        self._add(kind, "".join(self._bar(x, width, 1) for x in places))

    def bars_below(self, shares: Iterable[Point], width: float) -> None:
        """Each from 0 to 1, in a strip of their own."""
        self.strip = "".join(self._bar(x, width, share) for x, share in shares)

    def _bar(self, x: float, width: float, share: float) -> str:
        return f"M{self._x(x - width / 2)},{HEIGHT}V{HEIGHT * (1 - share):.1f}H{self._x(x + width / 2)}V{HEIGHT}z"

    def _add(self, kind: str, path: str) -> None:
        if path:
            self.layers.append(Layer(kind, path))

    def _x(self, place: float) -> float:
        if self._last <= self._first:
            return WIDTH / 2
        return _scaled((place - self._first) / (self._last - self._first), WIDTH)

    def _y(self, value: float | Decimal) -> float:
        bottom, top = self._ticks[0], self._ticks[-1]
        return _scaled(float((top - _exact(value)) / (top - bottom)), HEIGHT)


class Drawing(NamedTuple):
    plot: Plot
    first: str  # the labels of its two ends
    last: str
    legend: dict[str, str]  # what each kind of layer means


def _exact(value: float | Decimal) -> Decimal:
    """The difference of two floats can overflow, and 0.1 is no round float."""
    return Decimal(str(value))


def _scaled(share: float, size: int) -> float:
    return round(size * min(1.0, max(0.0, share)), 1)


def _ticks(values: Sequence[Decimal], is_count: bool) -> list[Decimal]:
    """Two or more round numbers, evenly spaced and rising, with all values between the first and the last."""
    low, high = min(values, default=Decimal(0)), max(values, default=Decimal(0))
    if high - low <= max(abs(low), abs(high)).scaleb(-15):  # as good as equal, so they are shown against zero
        low, high = min(low, Decimal(0)), max(high, Decimal(0))
    if low == high:
        high = Decimal(1)
    least_step = (high - low) / _MOST_STEPS
    round_steps = (Decimal(factor).scaleb(least_step.adjusted()) for factor in (1, 2, 5, 10))
    step = next(step for step in round_steps if step >= least_step)
    if is_count:
        step = max(step, Decimal(1))
    lowest, highest = (low / step).to_integral_value(ROUND_FLOOR), (high / step).to_integral_value(ROUND_CEILING)
    return [step * multiple for multiple in range(int(lowest), int(highest) + 1)]


def _in_full(tick: Decimal) -> str:
    return f"{tick.normalize():,f}"


def _with_exponent(tick: Decimal) -> str:
    return f"{tick.normalize():e}".replace("+", "") if tick else "0"


def _outline(points: Sequence[Point]) -> list[Point]:
    """Each slice keeps its ends, its highest and its lowest, so that no spike is lost."""
    kept = []
    for _, group in groupby(points, key=lambda point: point[0] * _SLICES // WIDTH):
        within = list(group)
        heights = [y for _, y in within]
        indexes = {0, heights.index(min(heights)), heights.index(max(heights)), len(within) - 1}
        kept += [within[index] for index in sorted(indexes)]
    return list(dict.fromkeys(kept))
