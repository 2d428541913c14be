"""A command's advice speaks to the person who typed it, and a tool's to the agent."""

import re
import shutil
import subprocess

from mcp_setpoint.autonomy.views import prediction
from mcp_setpoint.evals import advice
from mcp_setpoint.rules.calls import CLAIMED_TOOLS
from mcp_setpoint.rules.evals import history
from mcp_setpoint.wording import Reader, Wording, worded
from tests.doors import PROGRAM
from tests.office import mcp_calls
from tests.suites import eventually, make_suite, put

OTHER_TOOLS = ("take_action", "grade_prediction", "list_predictions")
FOR_THE_AGENT = re.compile("|".join([*CLAIMED_TOOLS, *OTHER_TOOLS, "the user"]), re.IGNORECASE)


def assert_advises(outcome, words):
    said = outcome.out + outcome.err
    assert words in said
    assert not FOR_THE_AGENT.search(said), said


def test_from_red_to_done_the_advice_is_the_persons(cli, workspace, places):
    assert_advises(cli("list"), "`mcp-setpoint new SUITE NAME`")
    assert_advises(cli("report"), "Start with `mcp-setpoint run`")
    make_suite(workspace, {"a": "grep fixed app.txt"})
    put(workspace, "app.txt", "fixed")
    assert_advises(cli("run"), "No suite is adopted")
    assert_advises(cli("gate"), "--done-when")
    assert_advises(cli("gate", "--suite", "shop"), "`mcp-setpoint run`")
    put(workspace, "app.txt", "broken")
    assert_advises(cli("report"), "Run again on the code as it is now")
    cli("run")
    put(workspace, "app.txt", "still broken")
    assert_advises(cli("run", "--json"), "`mcp-setpoint log EVAL` shows more")
    put(workspace, "app.txt", "broken as before")
    assert_advises(cli("run"), "three attempts")
    with mcp_calls(places) as call:
        assert "ask the user (report_blocked)" in call("get_report", {}).structured_content["next"]
    make_suite(workspace, {"a": "true"})
    assert_advises(cli("report", "--json"), "`mcp-setpoint accept` if you agree")
    assert_advises(cli("accept"), "your yes")
    make_suite(workspace, {"a": "grep fixed app.txt"})
    put(workspace, "app.txt", "fixed")
    assert_advises(cli("run"), "The setpoint is met")
    make_suite(workspace, {"a": "true"})
    assert_advises(cli("run"), "`mcp-setpoint accept` if you agree")


def test_while_a_run_is_going_the_advice_names_commands(cli, workspace):
    make_suite(workspace, {"a": "sleep 60", "b": "true"})
    with subprocess.Popen([*PROGRAM, "run", "--json"], cwd=workspace, stdout=subprocess.DEVNULL):
        try:
            eventually(lambda: "RUNNING" in cli("report").out)
            assert_advises(cli("report"), "`mcp-setpoint report r1 --wait`")
            assert_advises(cli("run", "--only", "b"), "`mcp-setpoint cancel`")
            assert_advises(cli("log", "b"), "`mcp-setpoint report`")
        finally:
            cancelled = cli("cancel")
    assert_advises(cancelled, "Run the evals again")


def test_an_agent_that_runs_the_command_is_not_told_to_accept(cli, workspace, monkeypatch):
    make_suite(workspace, {"a": "grep fixed app.txt"})
    cli("gate", "--suite", "shop")
    make_suite(workspace, {"a": "true"})
    monkeypatch.setattr("mcp_setpoint.cli.sites.agents_conversation", lambda _: "one")
    assert "ask the user to run `mcp-setpoint accept`" in cli("run", "--json").json["next"]


def test_a_missing_home_is_the_persons_to_put_back(cli, places):
    shutil.rmtree(places.home.root)
    assert_advises(cli("status"), "If you moved it")


def test_no_table_of_advice_gives_a_person_the_agents_words():
    values = [value for module in (advice, history, prediction) for value in vars(module).values()]
    tables = [advice._STEPS, history.TREND_ADVICE, prediction._NEXT]
    pieces = [value for value in values if isinstance(value, Wording)]
    pieces += [piece for table in tables for piece in table.values()]
    assert [piece for piece in pieces if FOR_THE_AGENT.search(worded(piece, Reader.PERSON))] == []
