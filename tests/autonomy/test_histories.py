"""The real use cases against the naive model, on generated histories."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.rules.autonomy.policy import Check
from tests.autonomy import model
from tests.autonomy.desk import ACTUATED, ADA
from tests.autonomy.model import Entry, Model, RefusalError

ACTIONS = f'{ACTUATED}\n[sensors.gauge]\nrun = ["tools/gauge"]\n'
CHECK = Check("gauge", "<", 2, partial=3)
READINGS = {"1": "hit", "2": "partial", "3": "miss", "broken": None}
THRESHOLDS = f"""
[eligibility]
window = {model.WINDOW}
min_decisions = {model.MIN_DECISIONS}
min_grades = {model.MIN_GRADES}
clean_streak = {model.STREAK}
"""
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def among(*choices):
    """A choice that is listed twice is drawn twice as often."""
    return st.sampled_from(choices)


GRADES = among("hit", "hit", "hit", "partial", "miss")
WORKSPACES = among(*["/shop"] * 5, "/other")
REQUESTS = st.fixed_dictionaries(
    {
        "kind": among(*["pause"] * 9, "pay", "mystery", "forecast"),
        "campaign": among(*"abcdeabcde", "fail", "crash"),
        "hours": among(*[48] * 7, 49),
        "workspace": WORKSPACES,
        "probability": among(0.9, 0.5, 0, 1),
        "wait": among(MINUTE, MINUTE, HOUR, 5 * DAY),
        "fixed_time": among(False, False, True),
    }
)
PLAIN = {
    "kind": "pause",
    "campaign": "a",
    "hours": 48,
    "workspace": "/shop",
    "probability": 0.9,
    "wait": MINUTE,
    "fixed_time": False,
}


def having(*states):
    return precondition(lambda history: any(entry.state in states for entry in history.model.entries))


class History(RuleBasedStateMachine):
    def __init__(self, portal, open_desk, reached):
        super().__init__()
        self.call, self.reached, self.opened = portal.call, reached, ExitStack()
        self.desk = self.opened.enter_context(portal.wrap_async_context_manager(open_desk()))
        self.model = Model(self.desk.now)
        self.gauge = self.desk.home.root.with_suffix(".gauge")

    def teardown(self):
        with self.opened:
            assert self.call(verify_ledger, self.desk.ledger).fault is None

    def both(self, name, modelled, real):
        """One move in each. They refuse together or not at all."""
        tripped = set(self.model.tripped)
        try:
            getattr(self.model, name)(*modelled)
        except RefusalError:
            with pytest.raises(SetpointError):
                self.call(getattr(self.desk, name), *real)
            self.reached[f"{name} refused"] += 1
        else:
            self.call(getattr(self.desk, name), *real)
            self.reached[name] += 1
        self.reached[f"tripped by {name}"] += bool(self.model.tripped - tripped)

    def move(self, name, entry, *details):
        self.both(name, (entry, *details), (entry.id, *details))

    def pick(self, data, *states):
        entries = [entry for entry in reversed(self.model.entries) if not states or entry.state in states]
        return entries[data.draw(st.integers(0, len(entries) - 1))]

    @invariant()
    def they_agree(self):
        found = self.call(self.desk.predictions)
        assert [(p.id, p.state, p.cleared_by, p.grade, p.confirmed) for p in found] == [
            (e.id, e.state, e.by, e.grade, e.confirmed) for e in self.model.entries
        ]
        for view in self.call(self.desk.standings):
            expected = self.model.standing(view.action_type)
            assert {key: getattr(view, key) for key in expected} == pytest.approx(expected), view.action_type
            assert sum(b.graded for b in view.calibration) == len(self.model.grades(view.action_type, "graded"))
            self.reached["eligible"] += view.eligible
        assert self.desk.acts() == self.model.acts

    @initialize(cap=among(2, 1, 3), earned=st.booleans(), eager=among(0, 2, 4))
    def begin(self, cap, earned, eager):
        self.desk.install_actuator()
        self.desk.install("gauge", f"cat '{self.gauge}'")
        self.apply("UTC", None)
        for _ in range(model.MIN_DECISIONS * earned):
            self.act_and_grade(PLAIN, "hit")
            self.move("confirm", self.model.entries[-1])
        self.promote("pause", cap, force=not earned, demote_first=False)
        self.ask([PLAIN | {"campaign": campaign} for campaign in "abcd"[:eager]])

    @rule(zone=among("UTC", "Asia/Tokyo", "America/Havana"), interlock=among(*[None] * 4, "forbid", "never_promote"))
    def apply(self, zone, interlock):
        self.model.zone, self.model.interlock, self.model.unapplied = zone, interlock, False
        if interlock:  # a policy that promotes an interlocked type cannot be applied
            self.model.caps.clear()
        promoted = "".join(f"[promoted.{kind}]\ndaily_cap = {cap}\n" for kind, cap in self.model.caps.items())
        autonomy = f'timezone = "{zone}"\n{THRESHOLDS}{promoted}'
        interlocks = f'{interlock} = ["pa?se"]' if interlock else ""
        self.call(partial(self.desk.apply, ACTIONS, autonomy=autonomy, interlocks=interlocks))

    @having("cleared")
    @rule()
    def edit_without_applying(self):
        (self.desk.home.policies / "interlocks.toml").write_text('forbid = ["unfinished"]')
        self.model.unapplied = True

    def file(self, kind, campaign, hours, workspace, probability, wait, fixed_time, checked=False):
        arguments = {} if kind == "forecast" else {"campaign": campaign, "hours": hours}
        due = self.model.now + wait if fixed_time else None
        entry = self.model.file(Entry(kind, arguments, workspace, probability, wait, due, checked))
        said = due.isoformat() if due else f"{wait.total_seconds():.0f}s"
        options = {"filer": replace(ADA, workspace=workspace), "check": CHECK if checked else None}
        filed = self.call(partial(self.desk.file, kind, said, probability, **options, **arguments))
        entry.id = entry.id or filed.id
        assert (filed.id, filed.state, [r.rule for r in filed.reasons]) == (entry.id, entry.state, entry.reasons)
        self.reached.update(entry.reasons)
        return entry

    def take(self, entry, workspace):
        self.both("take", (entry, workspace), (entry.id, replace(ADA, workspace=workspace)))

    def act(self, request, checked=False):
        entry = self.file(**request, checked=checked)
        if entry.state == "pending":
            self.move("approve", entry)
        self.take(entry, entry.workspace)
        return entry

    @rule(requests=st.lists(REQUESTS, min_size=1, max_size=3))
    def ask(self, requests):
        for request in requests:
            self.file(**request)

    @rule(request=REQUESTS, then=among(MINUTE, 4 * DAY))
    def act_and_leave_ungraded(self, request, then):
        self.act(request)
        self.wait(then)
        self.file(**request)

    @rule(request=REQUESTS, grade=GRADES)
    def act_and_grade(self, request, grade):
        entry = self.act(request)
        self.wait(HOUR)
        self.move("grade", entry, grade)

    @rule(request=REQUESTS, grade=GRADES, reset=st.booleans(), demoted=among(False, False, True), regrade=GRADES)
    def quarrel(self, request, grade, reset, demoted, regrade):
        if demoted:
            self.both("demote", ["pause"], ["pause"])
        self.act_and_grade(request, grade)
        entry = self.model.entries[-1]
        self.move("dispute", entry)
        if demoted:
            self.promote("pause", 2, force=True, demote_first=False)
        if reset:
            self.reset(entry.kind)
        self.move("grade", entry, regrade)

    @rule(request=REQUESTS, reading=among(*READINGS))
    def act_and_measure(self, request, reading):
        self.act(request, checked=True)
        self.move_clock(2 * DAY)  # past any retry's delay, even if the clock was set back
        self.gauge.write_text(reading)
        due = [e for e in self.model.entries if e.checked and e.state in ("taken", "open") and e.due <= self.model.now]
        for entry in due[1:]:  # they would be read together, and graded in no fixed order
            self.move("void", entry)
        self.call(read_due_sensors, self.desk.ledger, self.desk.home)
        if due and not READINGS[reading]:
            due[0].misread = True
        elif due:
            self.model.count(due[0], READINGS[reading])
            self.reached["measured"] += 1

    @rule(span=among(MINUTE, 10 * MINUTE, 12 * HOUR, 3 * DAY, 7 * DAY, -13 * HOUR))
    def wait(self, span):
        """What comes due meanwhile fails to be read, so only `act_and_measure` grades by sensor."""
        self.move_clock(span)
        self.gauge.write_text("broken")
        self.call(read_due_sensors, self.desk.ledger, self.desk.home)
        for entry in self.model.entries:
            entry.misread |= entry.checked and entry.state in ("taken", "open") and entry.due <= self.model.now

    def move_clock(self, span):
        self.desk.now += span
        self.model.wait(span)

    @having("pending")
    @rule(data=st.data(), answer=among("approve", "reject"))
    def decide(self, data, answer):
        self.move(answer, self.pick(data, "pending"))

    @rule(request=REQUESTS, answer=among("reject", "void"), approved=st.booleans(), then=among(MINUTE, DAY))
    def refuse_and_ask_again(self, request, answer, approved, then):
        entry = self.file(**request)
        if approved:
            self.move("approve", entry)
        self.move(answer, entry)
        self.wait(then)
        self.file(**request)

    @having("cleared")
    @rule(data=st.data(), workspace=WORKSPACES)
    def use_a_clearance(self, data, workspace):
        self.take(self.pick(data, "cleared"), workspace)

    @having("unknown")
    @rule(data=st.data(), taken=st.booleans())
    def settle(self, data, taken):
        self.move("settle", self.pick(data, "unknown"), taken)

    @having("taken", "open", "disputed")
    @rule(data=st.data(), grade=GRADES)
    def grade(self, data, grade):
        self.move("grade", self.pick(data, "taken", "open", "disputed"), grade)

    @having("graded")
    @rule(data=st.data(), answer=among("dispute", "dispute", "confirm", "void"))
    def review(self, data, answer):
        self.move(answer, self.pick(data, "graded"))

    @precondition(lambda history: history.model.entries)
    @rule(data=st.data(), name=among("approve", "reject", "confirm", "dispute", "void"), grade=GRADES)
    def try_any_move(self, data, name, grade):
        self.move(name, self.pick(data))
        self.move("settle", self.pick(data), True)
        self.move("grade", self.pick(data), grade)
        self.take(self.pick(data), "/shop")

    @rule(kind=among(*["pause"] * 5, "pay"), cap=among(1, 2, 3), force=st.booleans(), demote_first=st.booleans())
    def promote(self, kind, cap, force, demote_first):
        if demote_first:
            self.both("demote", [kind], [kind])
        self.both("promote", (kind, cap, force), (kind, cap, force))

    @precondition(lambda history: history.model.tripped)
    @rule(kind=among("pause", "pause", "pause", "pay"))
    def reset(self, kind):
        self.both("reset", [kind], [kind])


def test_the_engine_agrees_with_a_naive_model_on_histories_that_reach_every_stage(open_desk, store):
    reached = Counter()
    phases = [Phase.generate]  # shrinking a history on a real ledger takes many minutes
    runs = 12 if store.name == "sqlite" else 5
    budget = settings(phases=phases, max_examples=runs, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    with start_blocking_portal() as portal:
        run_state_machine_as_test(lambda: History(portal, open_desk, reached), settings=budget)
    print("Reached:", dict(sorted((+reached).items())))
    stages = {"eligible", "promoted", "daily_cap", "repeat", "tripped", "dispute", "reset", "rejected_before"}
    assert len(stages & set(+reached)) >= (len(stages) if store.name == "sqlite" else 3)
