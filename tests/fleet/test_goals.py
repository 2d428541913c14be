import json
from dataclasses import replace
from datetime import timedelta

import pytest

from mcp_setpoint.fleet.views import agents_view
from mcp_setpoint.rules.fleet.fleet import Aim, Fleet, Goal
from mcp_setpoint.rules.fleet.frame import NO_FRAME, next_frame
from mcp_setpoint.rules.fleet.observation import Observation
from mcp_setpoint.rules.fleet.signals import Fault, Unmet

HEALTHY = Observation(10, 10, 0.3, 0, {"a": 10}, 0, 0)
DRIFTING = replace(HEALTHY, drift=1)
IDLE = Observation(0, 0, None, None, {"a": 0}, 0, 0)


class Queue:
    """Goals of one letter each, stepped by the rules alone."""

    def __init__(self, names, file=None):
        self.frame = NO_FRAME
        self.apply(names, file)

    def apply(self, names, file=None):
        goals = tuple(Goal(file or f"/{name}.json", goal=name) for name in names)
        self.fleet = Fleet(("a",), throughput=Aim(10), goals=goals)

    def step(self, seen=HEALTHY, times=1, **readings):
        readings = {goal.name: 0.5 for goal in self.fleet.goals if goal.name not in self.ended()} | readings
        for _ in range(times):
            self.frame = next_frame(self.fleet, self.frame, self.frame.at + timedelta(hours=1), seen, readings)
        return " ".join(f"{goal.name}:{goal.state}" for goal in self.frame.queue.goals)

    def ended(self):
        return {goal.name for goal in self.frame.queue.ended}

    def told(self):
        return {nudge.signal: nudge.directive for nudge in self.frame.nudges}


def test_a_met_goal_gives_way_in_the_same_frame_and_every_agent_hears_of_it_once():
    queue = Queue("ABCD")
    assert (queue.step(B=1), "goal" in queue.told()) == ("A:current B:queued C:queued D:queued", False)
    assert queue.step(A=1, B=1, C=0) == "A:met B:met C:current D:queued"
    assert queue.told() == {
        "goal": "Leave the last goal. The fleet now works on C.",
        "convergence": "Explore: try different approaches to C.",
    }
    views = [agents_view(queue.frame, f"n{n}") for n in range(20)]
    assert {(view.nudges[0].signal, *(goal.goal for goal in view.goals)) for view in views} == {("goal", "B", "C")}
    assert (queue.step(A=0), "goal" in queue.told()) == ("A:met B:met C:current D:queued", False)


def test_a_goal_is_announced_until_it_has_a_reading_and_a_fault_never_ends_it():
    queue = Queue("ABC")
    queue.step(A=1, B=Fault("missing"))
    assert queue.step(DRIFTING, times=40, B=Fault("missing")) == "A:met B:current C:queued"
    assert ("works on B" in queue.told()["goal"], queue.frame.signals[2].status) == (True, "fault")


def test_the_end_of_the_queue_is_told_until_a_goal_is_added():
    queue = Queue("A")
    assert (queue.step(A=1), queue.frame.signals[2].value) == ("A:met", 1)
    queue.step(IDLE)
    assert "no goal is left" in queue.frame.recommendations[0]
    assert queue.told()["throughput"].endswith("Ask for a new goal.")
    queue.apply("AB")
    assert (queue.step(IDLE), queue.frame.recommendations) == ("A:met B:current", [])
    assert "new goal" not in queue.told()["throughput"]


def test_an_end_stands_however_the_queue_is_rearranged():
    queue = Queue("ABC")
    queue.step(A=1)
    for names, states in (
        ("CBA", "C:current B:queued A:met"),
        ("B", "B:current"),
        ("", ""),
        ("ADB", "A:met D:current B:queued"),
    ):
        queue.apply(names)
        assert queue.step() == states


def test_one_result_does_not_meet_every_goal_that_is_read_at_its_place():
    queue = Queue("ABC", file="/seeds.json")
    assert queue.step(times=3, A=1, B=1, C=1) == "A:met B:current C:queued"
    assert list(queue.told()) == ["goal"]
    queue.step(B=0.1)
    assert queue.step(B=1, C=1) == "A:met B:met C:current"


def test_a_suite_that_is_only_stale_has_not_come_down():
    queue = Queue("AB", file="/suite")
    queue.step(A=1, B=1)
    queue.step(B=Unmet(1, "stale"))
    assert queue.step(B=1) == "A:met B:current"


@pytest.mark.parametrize(("seen", "frames"), [(DRIFTING, 19), (IDLE, 17)])
def test_a_goal_is_exhausted_when_nudges_are_spent_and_the_next_starts_afresh(seen, frames):
    queue = Queue("ABC")
    assert queue.step(seen, times=frames - 1) == "A:current B:queued C:queued"
    assert queue.step(seen) == "A:exhausted B:current C:queued"
    assert queue.frame.recommendations == []


def test_an_outage_costs_one_goal_and_not_the_whole_queue():
    assert Queue("ABC").step(IDLE, times=99) == "A:exhausted B:current C:queued"


def test_a_goal_that_still_gains_or_a_fleet_that_does_well_exhausts_nothing():
    queue = Queue("AB")
    for hundredths in range(40):
        queue.step(DRIFTING, A=hundredths / 100)
    assert queue.step(replace(HEALTHY, items=99), times=40) == "A:current B:queued"


def test_the_last_goal_stays_though_exhausted_until_it_has_a_successor():
    queue = Queue("A")
    assert queue.step(DRIFTING, times=30) == "A:current"
    assert "none follows it" in queue.frame.recommendations[-1]
    queue.apply("AB")
    assert queue.step(DRIFTING) == "A:exhausted B:current"


def declare(forum):
    table = f'goal = "{{0}}"\nfile = "{forum.goal}"\npath = "{{0}}"\n'
    forum.declare(
        tables=f"[convergence]\n{table.format('x')}[[goals]]\n{table.format('y')}[[goals]]\n{table.format('z')}"
    )
    forum.post(5)


def states(forum, *flags, hours=1, **scores):
    if scores:
        forum.goal.write_text(json.dumps(scores))
    forum.step(*flags, hours=hours)
    return [goal["state"] for goal in forum.last.json["goals"]]


def test_only_a_stored_frame_at_the_front_moves_the_queue(forum):
    declare(forum)
    unmoved, moved = ["current", "queued", "queued"], ["met", "current", "queued"]
    assert states(forum, hours=3, x=0.5, y=0) == unmoved
    assert states(forum, hours=-1, x=1, y=0) == unmoved
    assert states(forum, "--dry-run", hours=2) == moved
    forum.age(forum.goal, hours=13)
    assert (states(forum, hours=0), forum.last.status) == (unmoved, 1)
    assert states(forum, x=1, y=0) == moved
    assert "works on y" in forum.targets()[0]["directive"]
    assert states(forum, "--dry-run", hours=0, x=0, y=0) == states(forum) == moved
    shown = forum.cli("fleet", "step", "--at", forum.now.isoformat()).out
    assert "Goal (met at 2020-03-01T05:00:00Z): x\nGoal (current since 2020-03-01T05:00:00Z): y\n" in shown
