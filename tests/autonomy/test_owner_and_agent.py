"""The whole loop through its doors: the owner's commands and the agent's tools."""

import json

import pytest

from tests.office import AUTONOMY, open_office
from tests.suites import eventually, make_suite, put


@pytest.fixture
def office(cli, places, store):
    with open_office(cli, places) as office:
        yield office


def test_a_type_is_promoted_capped_tripped_reset_and_demoted(office, cli, places):
    assert "owner decisions (0 of 2)" in office.owner("promote", "pause", "--daily-cap", 1).err
    office.graded("hit", "hit")
    assert "promote pause --daily-cap" in cli("inbox").out
    assert office.owner("review", "--confirm").status == 0
    assert "promoted, 0 of 1" in office.owner("promote", "Pause", "--daily-cap", 1).out
    [missed] = office.graded("miss")
    assert office.find(missed)["cleared_by"] == "autonomy"
    assert f"breaker tripped by {missed}" in cli("status").out
    assert {"Its breaker", "The daily c"} == {reason[:11] for reason in office.find(office.file())["reasons"]}
    assert office.owner("reset", "pause", "--note", "a holiday", "--json").json["tripped"] is False
    assert "a holiday" in office.call("get_autonomy_status", {}).content[0].text
    assert "not tripped" in office.owner("reset", "pause", "--note", "again").err
    assert office.owner("demote", "pause", "--json").json["promoted"] is False
    assert (places.home.policies / "autonomy.toml").read_text().strip() == AUTONOMY.strip()


def test_an_interlocked_type_cannot_be_promoted_even_by_force(office, places):
    for name in ("pay", "deploy-site", "forecast"):
        outcome = office.owner("promote", name, "--daily-cap", 1, "--force")
        assert (outcome.status, "never promotable" in outcome.err) == (2, True)
    assert (places.home.policies / "autonomy.toml").read_text() == AUTONOMY


def test_promoting_applies_no_other_edit_and_says_so(office, places):
    put(places.home.policies, "autonomy.toml", AUTONOMY + "[promoted.echo]\ndaily_cap = 99\n")
    assert "unapplied changes" in office.owner("promote", "pause", "--daily-cap", 1, "--force").err
    assert (office.standing()["promoted"], office.standing("echo")["promoted"]) == (True, False)
    assert office.find(office.file())["state"] == "pending"


def test_the_review_sends_some_grades_back_with_a_note_and_confirms_the_rest(office, cli):
    sound, doubtful = office.graded("hit", "hit")
    assert [grade["id"] for grade in cli("review", "--json").json["grades"]] == [sound, doubtful]
    assert office.owner("review", "--dispute", doubtful).status == 2
    reviewed = office.owner("review", "--confirm", "--dispute", doubtful, "--note", "wrong day", "--json")
    assert reviewed.json == {"confirmed": [sound], "disputed": [doubtful], "missed": []}
    assert "owner's note: wrong day" in office.call("list_predictions", {"due_only": True}).content[0].text
    assert office.standing()["graded"] == 1
    office.agent("grade_prediction", id=doubtful, grade="Partial", evidence="the right day")
    assert office.owner("review", "--confirm", "--json").json["confirmed"] == [doubtful]
    status = cli("status").out
    assert "pause 100% of 2 75% of 2 0.065 manual" in " ".join(status.split())
    assert "80% 75% 2 ###############....." in " ".join(cli("status", "pause").out.split())
    office.owner("void", doubtful, "--note", "an outage")
    assert (office.find(doubtful)["note"], office.standing()["hit_rate"]) == ("an outage", 1)


def test_a_settled_action_is_never_offered_to_the_agent_again(office, cli):
    id = office.unknown()
    assert f"settle {id} --taken" in cli("inbox").out
    assert office.owner("settle", id).status == 2
    assert office.owner("settle", id, "--taken", "--note", "it went out").status == 0
    assert "do not repeat" in office.find(id)["next"]
    assert "used once" in office.refusal("take_action", id=id)


def test_the_agent_acts_only_when_cleared_and_claims_a_hit_only_when_due(office):
    id = office.file(due="1h")
    assert "Wait for the owner" in office.refusal("take_action", id=id)
    office.owner("approve", id)
    assert "Go ahead" in office.agent("take_action", id=id)["next"]
    assert "not due until" in office.refusal("grade_prediction", id=id, grade="hit", evidence="seen")
    assert "'miss'" in office.refusal("grade_prediction", id=id, grade="mis", evidence="seen")
    assert office.agent("grade_prediction", id=id, grade="miss", evidence="seen")["state"] == "graded"


def test_the_longest_output_evidence_and_note_stay_text_and_under_8_kb(office, cli):
    words = "a\x1b[2J" + "🙂" * 1990
    id = office.file("echo", outcome=words, arguments={"body": words * 3})
    office.owner("approve", id, "--note", words)
    results = [office.call("take_action", {"id": id})]
    results.append(office.call("grade_prediction", {"id": id, "grade": "miss", "evidence": words}))
    for result in results:
        assert result.structured_content["output"]
        assert max(len(json.dumps(result.structured_content)), len(result.content[0].text.encode())) < 8000
    assert "\x1b" not in cli("review").out + results[1].content[0].text


def test_the_evals_sensor_wants_the_whole_unchanged_suite_green_after_filing(office, cli, workspace):
    def forecast(suite, due="1h"):
        return office.file(None, due=due, check={"sensor": "evals", "suite": suite})

    for suite in ("fixed", "weakened", "half", "earlier"):
        make_suite(workspace, {f"{suite}-a": "true", f"{suite}-b": f"test -e {suite}.txt"}, suite)
    assert "Unknown suite" in office.refusal(
        "file_prediction", outcome="green", due="1h", probability=0.5, check={"sensor": "evals", "suite": "nonesuch"}
    )
    put(workspace, "earlier.txt", "")
    assert cli("run", "earlier").status == 0
    ids = [forecast(suite) for suite in ("fixed", "weakened", "half", "earlier")]
    put(workspace, "fixed.txt", "")
    make_suite(workspace, {"weakened-b": "true"}, "weakened")
    assert cli("run", "--only", "fixed-a", "--only", "fixed-b", "--only", "half-a").status == 0
    assert cli("run", "weakened").status == 0
    assert "graded by the sensor" in office.refusal("grade_prediction", id=ids[1], grade="hit", evidence="green")
    office.read_sensors_after(hours=2)
    assert [office.find(id)["grade"] for id in ids] == ["hit", "miss", "miss", "miss"]
    soon = forecast("fixed", due="0.001s")
    assert eventually(lambda: office.find(soon)["grade"]) == "miss"


def test_the_evals_sensor_waits_for_a_run_that_started_in_time(office, workspace):
    make_suite(workspace, {"slow": "touch started; until [ -e release ]; do sleep 0.05; done"})
    id = office.file(None, due="1h", check={"sensor": "evals", "suite": "shop"})
    office.agent("run_evals", wait_seconds=0)
    eventually((workspace / "started").exists)
    office.read_sensors_after(hours=2)
    assert "still going" in office.find(id)["sensor_fault"]
    put(workspace, "release", "")
    assert office.agent("get_report")["green"]
    office.read_sensors_after(hours=3)
    assert office.find(id)["grade"] == "hit"
