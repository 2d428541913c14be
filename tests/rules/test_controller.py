from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simple_pid import PID

from mcp_setpoint.rules.fleet.controller import Control, Gains, update
from mcp_setpoint.rules.fleet.nudge import Nudge
from mcp_setpoint.rules.fleet.observation import gini
from mcp_setpoint.rules.fleet.simulation import ROOM_TARGET, Plant, compare, heat_room, score

SHARE, GAIN = st.floats(0, 1), st.floats(0, 5)


def outputs(gains, measurements, target=0.3):
    control = Control()
    return [(control := update(control, gains, target, measured)).output for measured in measurements]


@given(st.tuples(GAIN, GAIN, GAIN), SHARE, st.lists(st.tuples(SHARE, st.floats(0.05, 3))), st.sampled_from([0, -1]))
def test_without_dead_band_and_filter_it_agrees_with_simple_pid(terms, target, samples, low):
    theirs = PID(*(-term for term in terms), setpoint=target, sample_time=None, output_limits=(low, 1))
    control, gains = Control(), Gains(*terms, dead_band=0, smoothing=0)
    for measured, dt in samples:
        control = update(control, gains, target, measured, dt=dt, limits=(low, 1))
        assert control.output == pytest.approx(theirs(measured, dt=dt), abs=1e-9)


def test_an_error_within_the_dead_band_moves_nothing():
    assert outputs(Gains(kd=0, dead_band=0.05), [0.34] * 50) == [0] * 50


def test_a_long_saturation_unwinds_as_fast_as_a_short_one():
    short, long = (outputs(Gains(), [1] * frames + [0.1] * 9)[-9:] for frames in (30, 3000))
    assert long == pytest.approx(short, abs=1e-6)
    assert long[0] < 1


def test_the_derivative_is_filtered_and_ignores_a_new_target():
    gains = Gains(kp=0, ki=0, kd=1, smoothing=0.5)
    assert outputs(gains, [0, 0.4, 0.4, 0.4]) == pytest.approx([0, 0.2, 0.1, 0.05])
    assert update(update(Control(), gains, 0.9, 0.5), gains, 0.1, 0.5).output == 0


@pytest.mark.parametrize("delay", [1, 2, 3])
def test_on_the_reference_model_it_beats_on_off_and_leaves_no_offset(delay):
    scores = {name: score(traces, 0.3) for name, traces in compare(Plant(delay=delay), Gains(), range(20)).items()}
    assert scores["pid"].rms_error <= scores["on/off"].rms_error / 3
    assert scores["pid"].movement <= scores["on/off"].movement / 5
    assert abs(scores["pid"].offset) < 0.005 < scores["proportional"].offset


def test_a_proportional_heater_settles_where_theory_says_and_an_on_off_one_never_does():
    traces = {name: trace.values[-20:] for name, (trace,) in heat_room().items()}
    loop_gain = 0.2 * 30
    assert traces["proportional"] == pytest.approx([ROOM_TARGET - 10 / (1 + loop_gain)] * 20, abs=0.001)
    assert max(traces["on/off"]) - min(traces["on/off"]) > 1


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=20).filter(any))
def test_gini_is_half_the_relative_mean_difference(counts):
    assert gini(counts) == pytest.approx(
        sum(abs(a - b) for a, b in combinations(counts, 2)) / len(counts) / sum(counts)
    )


@pytest.mark.parametrize("intensity", [0, 0.1, 0.5, 1])
def test_intensity_is_the_share_reached_and_each_frame_draws_afresh(intensity):
    nudge = Nudge("drift", intensity, "")
    first, second = ({n for n in range(5000) if nudge.reaches(f"agent-{n}", frame)} for frame in (3600.0, 7200.0))
    assert len(first) / 5000 == pytest.approx(intensity, abs=0.025)
    assert len(first & second) / 5000 == pytest.approx(intensity**2, abs=0.025)


def test_simulate_uses_the_owners_gains_and_says_that_it_is_a_model(cli, places):
    assert "not a live fleet" in cli("fleet", "simulate", "--seeds", 1).out
    places.home.policies.mkdir(parents=True)
    (places.home.policies / "fleet.toml").write_text('channels = ["a"]\ndrift = { ki = 0, kd = 0 }')
    errors = {
        run["controller"]: run["rms_error"] for run in cli("fleet", "simulate", "--seeds", 1, "--json").json["fleet"]
    }
    assert errors["pid"] == errors["proportional"] < errors["none"]
