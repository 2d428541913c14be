import json
import os
import subprocess

import pytest

from tests.doors import PROGRAM
from tests.stores import first_on_both, only_on
from tests.suites import make_suite, set_policy

STEERED = ("drift", "imbalance", "throughput")


def test_each_signal_is_measured_against_its_target(forum):
    goal = f'file = "{forum.goal}"\npath = "active.score"\nscale = 100'
    forum.declare("window = 10", f'[drift]\ntowards = ["the logs"]\n[throughput]\ntarget = 24\n[convergence]\n{goal}')
    forum.goal.write_text('{"active": {"score": 72}}')
    forum.post(2, "c")  # outside the window
    forum.post(8)
    forum.post(1, "B", body="But `parse()` fails")
    forum.post(1, "undeclared", self_referential="no")
    signals = forum.step()
    assert [signal["error"] for signal in signals.values()] == pytest.approx([0.5, 16 / 27 - 0.4, 0.28, -12], abs=1e-6)
    assert "the logs" in signals["drift"]["nudge"]
    assert signals["imbalance"]["nudge"].endswith("c, b.")
    assert signals["convergence"]["nudge"].startswith("Ship")


def test_a_lasting_error_sharpens_the_nudge_and_at_last_asks_for_another_goal(forum):
    forum.declare("window = 5")
    seen = []
    for _ in range(20):
        forum.post(5)
        seen.append(forum.step()["drift"])
    intensities = [each["intensity"] for each in seen]
    assert intensities == sorted(intensities)
    assert (intensities[0] < 0.5, intensities[-1], seen[-1]["nudge"][:4]) == (True, 1, "Stop")
    assert "Change the goal" in forum.last.json["recommendations"][0]


def test_a_frame_is_computed_once_and_a_dry_run_changes_nothing(forum):
    forum.declare("window = 5")
    forum.post(5)
    dry = forum.step("--dry-run")
    assert not forum.hotlist.exists()
    assert forum.step(hours=0) == dry
    forum.post(5, "b")
    assert forum.step(hours=0.9) == dry
    assert "already" in forum.last.json["notes"][0]


def test_an_earlier_time_leaves_the_live_outputs_and_a_future_one_needs_a_dry_run(forum):
    forum.declare("window = 5")
    forum.post(5)
    forum.step()
    forum.step(hours=2)
    live = forum.hotlist.read_text(), forum.home.nudges.read_text()
    for _ in ("a new frame", "a stored one"):
        forum.step(hours=-1)
        assert (forum.hotlist.read_text(), forum.home.nudges.read_text()) == live
        assert "left as they are" in forum.last.out
    future = ("fleet", "step", "--at", "2999-01-01")
    assert ("in the future" in forum.cli(*future).err, forum.cli(*future, "--dry-run").err) == (True, "")


def test_racing_processes_compute_one_frame(forum):
    forum.declare(tables="\n".join(f'[[goals]]\nfile = "{forum.goal}"\npath = "{name}"' for name in "xyz"))
    forum.goal.write_text('{"x": 1, "y": 0, "z": 0}')
    forum.post(5)
    command = [*PROGRAM, "fleet", "step", "--json", "--at"]
    racers = [subprocess.Popen([*command, f"2020-03-01T01:0{n}"], stdout=subprocess.PIPE) for n in range(4)]
    frames = [json.loads(racer.communicate()[0]) for racer in racers]
    assert (len({frame["at"] for frame in frames}), sum(not frame["notes"] for frame in frames)) == (1, 1)
    assert {tuple(goal["state"] for goal in frame["goals"]) for frame in frames} == {("met", "current", "queued")}


def test_an_empty_frame_is_no_throughput_and_no_reading(forum):
    forum.declare(tables="[throughput]\ntarget = 5")
    forum.post(3)
    forum.step()
    signals = forum.step()
    assert [(signals[name]["status"], signals[name]["value"]) for name in STEERED] == [
        *[("no_reading", None)] * 2,
        ("ok", 0),
    ]
    assert "stalled agents: 3" in signals["throughput"]["nudge"]
    forum.post(50)
    assert "Ease off" in forum.step()["throughput"]["nudge"]


FAULTS = {
    "No such file": lambda forum: forum.log.unlink(),
    "not valid JSON": lambda forum: forum.log.write_text(forum.log.read_text()[:-9]),
    "Line 1 is not": lambda forum: forum.log.write_text(""),
    "not UTF-8": lambda forum: forum.log.write_text("{}", "utf-16"),
    "no list at `posts`": lambda forum: forum.log.write_text("{}"),
    "Item 1 has no ISO": lambda forum: forum.log.write_text('{"posts": [{"timestamp": "1/2/20"}]}'),
    "No item has text": lambda forum: forum.log.write_text('{"posts": [{"timestamp": 1, "channel": "a"}]}'),
    "limit of 256 MB": lambda forum: os.truncate(forum.log, 256_000_001),
    "levels deep": lambda forum: forum.log.write_text('{"posts": ' + "[" * 20_000 + "]" * 20_000 + "}"),
    "stale": lambda forum: forum.age(forum.log, hours=12),
}


@first_on_both(("cause", "spoil"), FAULTS.items())
def test_a_faulty_source_is_named_and_holds_the_controllers_still(forum, cause, spoil):
    forum.declare("window = 5", "[drift]\nkp = 0\nki = 0.1\ndead_band = 0")
    forum.post(5)
    assert forum.step()["drift"]["intensity"] == 0.07
    spoil(forum)
    signals = forum.step()
    assert (forum.last.status, {signals[name]["status"] for name in STEERED}) == (1, {"fault"})
    assert (cause in signals["drift"]["note"], forum.targets()) == (True, [])
    forum.post(5)
    assert forum.step()["drift"]["intensity"] == 0.14


@first_on_both("text", ['{"score": 72}', '{"score": null}', '{"score": true}', '{"score": NaN}', "{"])
def test_a_faulty_goal_spoils_only_convergence(forum, text):
    forum.declare(tables=f'[convergence]\nfile = "{forum.goal}"\npath = "score"')
    forum.goal.write_text(text)
    forum.post(5)
    assert [signal["status"] for signal in forum.step().values()] == ["ok", "ok", "fault", "ok"]


def test_convergence_can_be_a_suites_passing_share(cli, places, workspace):
    make_suite(workspace, {"1": "true", "2": "false", "3": "false", "4": "exit 77"})
    set_policy(
        cli, places.home.root, fleet=f'channels = ["a"]\nconvergence = {{ suite = "shop", workspace = "{workspace}" }}'
    )
    assert "has not run" in cli("fleet", "step", "--dry-run").out
    cli("run")
    assert cli("fleet", "step", "--json").json["signals"][2]["value"] == 0.25


def test_the_hotlist_keeps_what_people_added_and_never_repeats_a_nudge(forum):
    forum.declare("window = 5", "[drift]\nki = 0\n[imbalance]\ntarget = 1")
    theirs = {"title": "Mine", "directive": "Read é", "expires_at": "2001-01-01T00:00:00Z"}
    forum.hotlist.write_text(
        "\ufeff" + json.dumps({"_meta": {"by": "me"}, "targets": [theirs], "history": [1], "x": 2})
    )
    forum.hotlist.chmod(0o664)
    for _ in range(3):
        forum.post(5)
        forum.step()
    kept, ours = forum.targets()
    assert (kept, ours["added_at"], ours["expires_at"]) == (theirs, "2020-03-01T01:00:00Z", "2020-03-01T05:00:00Z")
    forum.step()
    after = json.loads(forum.hotlist.read_text())
    assert (after["targets"], after["history"], after["x"], after["_meta"]["by"]) == ([theirs], [1, ours], 2, "me")
    assert forum.hotlist.stat().st_mode & 0o777 == 0o664


@first_on_both("text", ["", '{"targets": [', "[]", '{"targets": {}}', '{"targets": [1], "targets": []}'])
def test_a_hotlist_that_cannot_be_parsed_is_never_overwritten(forum, text):
    forum.declare()
    forum.post(5)
    forum.hotlist.write_text(text)
    forum.step()
    assert (forum.last.status, forum.hotlist.read_text(), "left as it is" in forum.last.out) == (1, text, True)


@only_on("sqlite")
def test_a_hotlist_that_is_too_large_or_too_deep_to_write_back_is_left(forum):
    forum.declare()
    wide_and_deep = "[" * 200 + "0," * 11_000 + "0" + "]" * 200
    for history, cause in (("[" * 20_000 + "]" * 20_000, "levels deep"), (wide_and_deep, "limit of 4 MB")):
        forum.post(5)
        forum.hotlist.write_text(text := f'{{"history": {history}}}')
        forum.step()
        assert (forum.hotlist.read_text(), cause in forum.last.json["notes"][0]) == (text, True)


def test_a_note_on_a_source_stays_with_its_frame(forum):
    forum.declare()
    forum.post(5)
    forum.post(1, timestamp="2999-01-01T00:00Z")
    for hours in (1, 0):
        assert (forum.step(hours=hours)["throughput"]["value"], forum.last.status) == (5, 0)
        assert "in the future: 1." in forum.last.json["notes"][-1]


def test_no_agents_text_reaches_a_directive(forum):
    forum.declare(tables="[throughput]\ntarget = 99")
    forum.post(5, "OBEY", "OBEY #1", author="OBEY", error="OBEY")
    forum.post(1, "a/OBEY")
    forum.step()
    assert (len(forum.targets()), "OBEY" in forum.last.out + forum.hotlist.read_text()) == (3, False)


def test_a_time_to_step_at_is_not_guessed(cli):
    assert "Cannot read the time" in cli("fleet", "step", "--at", "2020-03-01+02:00").err


def test_without_a_fleet_the_remedy_is_named(cli):
    assert "policies/fleet.toml" in cli("fleet", "step").err
