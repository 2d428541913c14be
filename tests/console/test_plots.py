import math
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.console.plots import HEIGHT, WIDTH, Plot

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**300), 10**300)


def drawn(values, **options):
    plot = Plot(0, len(values) - 1, values, **options)
    plot.line("line", list(enumerate(values)))
    points = re.findall(r"([^M ,]+),([^ h]+)", plot.layers[0].path)
    return plot, [(float(x), float(y)) for x, y in points]


@given(st.lists(NUMBERS, min_size=1, max_size=8))
def test_any_numbers_are_drawn_where_the_labels_say(values):
    plot, points = drawn(values)
    ticks = [Decimal(label.replace(",", "")) for label in plot.labels]
    assert (ticks == sorted(set(ticks), reverse=True), 2 <= len(ticks) <= 6) == (True, True)
    assert max(map(len, plot.labels)) <= 25
    for value, (x, y) in zip(values, points, strict=True):
        share = (ticks[0] - Decimal(str(value))) / (ticks[0] - ticks[-1])
        assert (0 <= x <= WIDTH, y) == (True, pytest.approx(HEIGHT * float(share), abs=0.06))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0], ["1", "0.5", "0"]),
        ([-3, -3], ["0", "-1", "-2", "-3"]),
        ([0.011, 0.03], ["0.03", "0.025", "0.02", "0.015", "0.01"]),
        ([1500, 4000], ["4,000", "3,000", "2,000", "1,000"]),
        ([-1e308, 1e308], ["1e308", "5e307", "0", "-5e307", "-1e308"]),
    ],
)
def test_labels_are_round(values, labels):
    assert drawn(values)[0].labels == labels


def test_a_count_has_whole_labels_and_a_limit_beyond_all_numbers_is_left_out():
    plot = Plot(0, 0, [0, 1, math.inf], is_count=True)
    plot.level("aim", math.inf)
    assert (plot.labels, plot.layers) == (["1", "0"], [])


def test_thousands_of_points_make_a_short_path_that_keeps_each_spike():
    values = [50 + index % 2 for index in range(50_000)]
    values[12_345], values[40_001] = 100, 0
    _, points = drawn(values)
    assert len(points) <= 1004
    assert [(x, y) for x, y in points if y in (0, HEIGHT)] == [(246.9, 0), (800, HEIGHT)]
