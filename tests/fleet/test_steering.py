"""No signal winds up, and no nudge contradicts its reading."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_setpoint.rules.fleet.controller import Gains
from mcp_setpoint.rules.fleet.fleet import ActivitySource, Aim, Fleet, Goal
from mcp_setpoint.rules.fleet.frame import NO_FRAME, next_frame
from mcp_setpoint.rules.fleet.observation import Observation, gini
from mcp_setpoint.rules.fleet.signals import Fault
from mcp_setpoint.rules.fleet.steering import LONGEST_PAUSE

START = datetime(2030, 3, 1, tzinfo=UTC)
SOURCE = ActivitySource("log.json", "@", "t", "a", "c", "text", "inward", "error")
FLEET = Fleet(("a", "b", "c"), sources=(SOURCE,), throughput=Aim(10), convergence=Goal(file="goal.json"))
STEERED = ("drift", "imbalance", "throughput")


def seen(items=10, drift=1.0, counts=(9, 0, 0)):
    if not items:
        return Observation(0, 0, None, None, dict.fromkeys("abc", 0), 0, 0)
    return Observation(items, 10, drift, gini(counts), dict(zip("abc", counts, strict=True)), 0, 0)


def run(fleet, observations, before=NO_FRAME, pause=1, convergence=0.5):
    at = max(before.at, START) + (pause - 1) * fleet.frame
    for observation in observations:
        at += fleet.frame
        before = next_frame(fleet, before, at, observation, {FLEET.convergence.name: convergence})
    return before


def nudges(frame):
    return {nudge.signal: nudge for nudge in frame.nudges if nudge.signal in STEERED}


def with_gains(gains):
    return replace(FLEET, drift=Aim(0.3, gains), imbalance=Aim(0.4, gains), throughput=Aim(10, gains))


GAINS = st.builds(Gains, *[st.floats(0, 3)] * 3, st.floats(0, 0.2), st.floats(0, 0.9))
SEEN = st.builds(seen, st.integers(0, 25), st.floats(0, 1), st.tuples(*[st.integers(0, 3)] * 3))
SPELLS = st.lists(st.tuples(SEEN | st.just(Fault("broken")), st.sampled_from([1, 2, 20])), max_size=4)
HISTORIES = SPELLS.map(lambda spells: [each for each, length in spells for _ in range(length)])
CLAIMS = {
    "Too much of": lambda signal, now: signal.error > 0,
    "Stop answering": lambda signal, now: signal.error > 0,
    "If it fits": lambda signal, now: True,
    "If you have a choice": lambda signal, now: min(now.channels.values()) < max(now.channels.values()),
    "Keep the work spread": lambda signal, now: signal.value == 0,
    "Some channels are neglected": lambda signal, now: signal.error > 0,
    "Leave the busy": lambda signal, now: signal.error > 0,
    "Output is below": lambda signal, now: signal.error < 0,
    "Output is above": lambda signal, now: signal.error > 0,
    "Ease off": lambda signal, now: signal.error > 0,
    "Explore": lambda signal, now: signal.value < 0.34,
    "Converge": lambda signal, now: 0.33 < signal.value < 0.67,
    "Ship": lambda signal, now: 0.66 < signal.value < 1,
    "The work on": lambda signal, now: signal.value == 1,
}


@given(GAINS, HISTORIES, SEEN | st.just(Fault("broken")), st.floats(0, 1))
def test_no_nudge_or_advice_says_what_the_reading_denies(gains, history, now, convergence):
    for signal in run(with_gains(gains), [*history, now], convergence=convergence).signals:
        if signal.nudge:
            (holds,) = (holds for words, holds in CLAIMS.items() if signal.nudge.directive.startswith(words))
            assert holds(signal, now)
            assert "exhausted" not in signal.nudge.directive or convergence == 1
        if signal.recommendation:
            assert signal.error > 0 or (signal.name == "throughput" and signal.error < 0)


CHANGES = {
    "no gains": with_gains(Gains(0, 0, 0)),
    "no integral": with_gains(Gains(ki=0)),
    "other gains": with_gains(Gains(ki=0.01)),
    "other targets": replace(FLEET, drift=Aim(0.9), imbalance=Aim(0.6), throughput=Aim(2)),
    "no source": replace(FLEET, sources=()),
    "another mapping": replace(FLEET, sources=(replace(SOURCE, time="at"),)),
    "longer frames": replace(FLEET, frame=timedelta(hours=2)),
}


@settings(max_examples=40)
@given(HISTORIES, st.sampled_from(list(CHANGES.values())), SEEN)
def test_what_a_controller_built_up_ends_with_its_settings(history, changed, now):
    after = run(changed, [now], before=run(FLEET, history))
    assert after.signals == next_frame(changed, NO_FRAME, after.at, now, {FLEET.convergence.name: 0.5}).signals


@settings(max_examples=40)
@given(HISTORIES, st.sampled_from(["no frames", "faults", "idle"]), st.integers(LONGEST_PAUSE, 30), SEEN)
def test_what_a_controller_built_up_ends_with_a_long_pause(history, kind, length, now):
    before = run(FLEET, history)
    if kind == "no frames":
        after = run(FLEET, [now], before, pause=length + 1)
    else:
        after = run(FLEET, [seen(0) if kind == "idle" else Fault("broken")] * length + [now], before)
    fresh = next_frame(FLEET, NO_FRAME, after.at, now, {FLEET.convergence.name: 0.5})
    unread = 2 if kind == "idle" else 4  # no items is a reading of throughput
    assert after.signals[:unread] == fresh.signals[:unread]


@settings(max_examples=40)
@given(GAINS, HISTORIES)
def test_throughput_forgets_an_error_that_has_been_made_good(gains, history):
    *_, throughput = run(with_gains(gains), [*history, seen(10)]).signals
    assert (throughput.nudge, throughput.control.integral) == (None, 0)


@settings(max_examples=40)
@given(HISTORIES)
def test_nudges_end_soon_after_their_cause_has_gone(history):
    assert nudges(run(FLEET, history + [seen(10, drift=0, counts=(3, 3, 3))] * 7)) == {}


def test_after_eight_idle_frames_a_small_shortfall_is_a_small_one():
    assert nudges(run(FLEET, [seen(0)] * 8))["throughput"].intensity == 1
    assert nudges(run(FLEET, [seen(0)] * 8 + [seen(10), seen(9)]))["throughput"].intensity < 0.1


@pytest.mark.parametrize("before", [[0] * 8, [0] * 200, [0] * 8 + list(range(19))])
def test_an_outage_that_is_over_is_not_held_against_a_reading_near_the_target(before):
    fleet = replace(FLEET, throughput=Aim(20))
    near = run(fleet, map(seen, [*before, 19]))
    assert nudges(near)["throughput"].intensity < 0.1
    assert nudges(run(fleet, [seen(10)], near))["throughput"].intensity > 0.3


@pytest.mark.parametrize("items", [[8, 8], [2, 4]])
def test_a_shortfall_that_lasts_still_comes_to_full_intensity(items):
    assert run(FLEET, map(seen, items * 25)).signals[3].is_spent


def test_saturated_drift_ends_with_its_gains_or_after_ninety_days():
    saturated = run(FLEET, [seen()] * 30)
    assert nudges(saturated)["drift"].intensity == 1
    assert nudges(run(CHANGES["no gains"], [seen()], saturated)) == {}
    assert "drift" not in nudges(run(FLEET, [seen(drift=0.1)], saturated, pause=90 * 24))


@pytest.mark.parametrize("unrelated", [{"towards": ("the logs",)}, {"hotlist": "/h"}, {"throughput": Aim(5)}])
def test_a_short_pause_or_an_unrelated_setting_leaves_a_controller_as_it_was(unrelated):
    after = run(replace(FLEET, **unrelated), [seen()], run(FLEET, [seen()] * 30), pause=LONGEST_PAUSE)
    assert nudges(after)["drift"].intensity == 1
