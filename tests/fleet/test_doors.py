import json
import subprocess
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import anyio
import pytest
from mcp import Client

from mcp_setpoint.fleet import frames
from mcp_setpoint.fleet.frames import report_activity, step
from mcp_setpoint.home.nudges import cached_nudges, nudges_in
from mcp_setpoint.hooks.event import Event
from mcp_setpoint.hooks.main import respond
from mcp_setpoint.ledger import fleet as store
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from tests.doors import PROGRAM, http_server
from tests.stores import first_on_both, only_on
from tests.suites import eventually, set_policy

pytestmark = pytest.mark.usefixtures("store")
FLEET = 'channels = ["api", "web"]\nreports_per_minute = 3\nwindow = 2\n'


def with_agent(places, work):
    async def session():
        async with aclosing(Backend(places)) as backend, Client(build_server(backend, {"autonomy", "fleet"})) as client:
            return await work(client)

    return anyio.run(session)


def test_the_tools_are_listed_only_for_a_declared_fleet(cli, places):
    async def names(client):
        return {tool.name for tool in (await client.list_tools()).tools}

    before = with_agent(places, names)
    set_policy(cli, places.home.root, fleet=FLEET)
    assert with_agent(places, names) - before == {"report_activity", "get_steering"}


def test_reports_are_limited_and_come_back_as_nudges_for_a_share_of_agents(cli, places, workspace):
    set_policy(cli, places.home.root, fleet=f'{FLEET}frame = "30d"\noutputs.prompts = ["{workspace}"]')

    async def work(client):
        reports = [{"agent": "ada", "channel": "api/x.py", "text": "As #3 says"}] * 4
        reports += [{"agent": "bo", "channel": "wbe", "text": "As #3 says"}, {"agent": "\x1b", "channel": "api"}]
        results = [await client.call_tool("report_activity", report) for report in reports]
        assert [result.is_error for result in results] == [False, False, False, True, False, True]
        assert "Did you mean 'web'" in results[4].content[0].text
        return [(await client.call_tool("get_steering", {"agent": f"n{n}"})).structured_content for n in range(30)]

    answers = with_agent(places, work)
    assert [signal["value"] for signal in answers[0]["signals"]] == [1, 0.5, None, 4]
    assert 0 < sum(bool(answer["nudges"]) for answer in answers) < 30
    assert b"As #3" not in b"".join(file.read_bytes() for file in places.home.root.glob("ledger*"))
    for n, answer in enumerate(answers):
        context = respond("claude", Event("prompt", f"n{n}", str(workspace), "hello"), places.home.root).context
        assert [line for line in context.split("\n") if "Fleet" in line] == [
            f"Fleet: {n['directive']}" for n in answer["nudges"]
        ]
    for folder, now in ((workspace.parent, 0), (workspace, 2**33)):
        assert not any(cached_nudges(places.home, folder, f"n{n}", now) for n in range(30))


def test_old_reports_are_pruned_but_for_what_a_sample_needs(cli, places):
    set_policy(cli, places.home.root, fleet=FLEET)
    times = (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=n) for n in range(99))

    async def work():
        async with open_ledger(places.home, lambda: next(times)) as ledger:
            for n in range(8):
                await report_activity(ledger, "local", f"n{n}", "api", "x", None, False)
            await step(ledger, places.home)
            async with ledger.reading() as connection:
                return await store.reported(connection, *[ledger.clock()] * 2, earlier=99)

    assert [item.agent for item in anyio.run(work)] == ["n7", "n6", "n5"]


@only_on("sqlite")
def test_calls_that_come_together_read_the_sources_once(cli, places, monkeypatch):
    set_policy(cli, places.home.root, fleet=FLEET)
    monkeypatch.setattr(frames, "sense_activity", sense := Mock(wraps=frames.sense_activity))

    async def work():
        async with open_ledger(places.home) as ledger, anyio.create_task_group() as calls:
            for _ in range(5):
                calls.start_soon(step, ledger, places.home, datetime(2020, 1, 1, tzinfo=UTC))

    anyio.run(work)
    assert sense.call_count == 1


@pytest.mark.parametrize("door", ["watch", "serve"])
def test_frames_follow_one_another_unasked(cli, places, workspace, door):
    set_policy(cli, places.home.root, fleet=f'{FLEET}frame = "1s"')

    def two_frames():
        first = eventually(lambda: places.home.nudges.exists() and json.loads(places.home.nudges.read_text())["frame"])
        assert eventually(lambda: json.loads(places.home.nudges.read_text())["frame"] > first)

    if door == "serve":
        with http_server(workspace, "--no-auth"):
            two_frames()
    else:
        with subprocess.Popen([*PROGRAM, "fleet", "watch"], stdout=subprocess.DEVNULL) as watcher:
            try:
                two_frames()
            finally:
                watcher.terminate()


def nudged_in(cli, places, folder):
    async def work():
        async with open_ledger(places.home) as ledger:
            for name in ("ada", "bo"):
                await report_activity(ledger, "local", name, "api", "As #3 says", None, False)

    anyio.run(work)
    stepped = cli("fleet", "step", "--json").json
    assert stepped["nudges"]
    reached = any(cached_nudges(places.home, folder, f"n{n}", 0) for n in range(30))
    return reached, any("reach no prompt" in note for note in stepped["notes"])


@first_on_both(("prompts", "named"), [("", False), ("[]", False), ('["/"]', True), ('["~/"]', True)])
def test_nudges_reach_only_folders_that_the_owner_names_who_is_told_if_none(cli, places, scratch_user, prompts, named):
    outputs = f"outputs.prompts = {prompts}" if prompts else ""
    set_policy(cli, places.home.root, fleet=f'{FLEET}frame = "30d"\n{outputs}')
    assert nudged_in(cli, places, scratch_user / "shop") == (named, not named)
    assert ("reach no prompt" in cli("policy", "check").out) is not named


@only_on("sqlite")
def test_the_root_that_an_older_server_or_cache_filled_in_is_not_a_named_folder(workspace):
    steering = {"frame": 0, "expires_at": 1, "nudges": [["drift", 1, "Cite something."]]}
    reached = [bool(nudges_in(steering | {"folders": [each]}, workspace, "ada", 0)) for each in ("/", str(workspace))]
    assert reached == [False, True]
