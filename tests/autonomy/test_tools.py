import functools
import json
import subprocess
import sys

import pytest
from anyio import to_thread
from mcp import Client

from mcp_setpoint.server.autonomy_tools import add_autonomy_tools
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.tools import StrictServer
from tests.stores import first_on_both

pytestmark = pytest.mark.anyio
PAUSE = {"outcome": "bounces fall", "due": "12h", "probability": 0.8, "action_type": "pause_campaign"}


@pytest.fixture
async def call(places, store):
    server, backend = StrictServer("setpoint"), Backend(places)
    server.places = places
    add_autonomy_tools(server, backend)
    async with Client(server) as client:
        yield client.call_tool
    await backend.aclose()


async def test_a_request_waits_and_the_agent_then_reads_the_owners_answer(call, cli):
    async def run(*words):
        return await to_thread.run_sync(functools.partial(cli, *words, stdin="open sesame now\n"))

    filed = (await call("file_prediction", PAUSE | {"outcome": "calm\x1b[2J"})).structured_content
    assert filed["state"] == "pending"
    await run("init", "--passphrase-stdin")
    assert "calm\\x1b[2J" in (await run("inbox")).out
    assert (await run("approve", filed["id"])).status == 2
    assert (await run("approve", filed["id"], "--note", "go on", "--passphrase-stdin")).status == 0
    [found] = (await call("list_predictions", {"id": filed["id"]})).structured_content["predictions"]
    assert (found["state"], found["cleared_by"], found["note"]) == ("cleared", "owner", "go on")
    status = (await call("get_autonomy_status", {})).structured_content
    assert status | {"job": None} == (await run("status", "--json")).json


@first_on_both(
    ("changes", "said"),
    [
        ({"probability": 85}, "0.85"),
        ({"probability": float("nan")}, "probability"),
        ({"probability": True}, "probability"),
        ({"due": "2001-01-01"}, "not in the future"),
        ({"outcome": " \u200b"}, "outcome is empty"),
        ({"outcome": "x" * 100_000}, "within 2000"),
        ({"arguments": {"a": "x" * 100_000}}, "within 32000"),
        ({"arguments": {"a": json.loads("[" * 40 + "]" * 40)}}, "Flatten"),
        ({"check": {"sensor": "evls", "op": "<", "value": 1}}, "'evals'"),
        ({"check": {"sensor": "evals"}}, "takes a suite"),
    ],
)
async def test_bad_input_is_refused_with_its_remedy_and_not_recorded(call, changes, said):
    result = await call("file_prediction", PAUSE | changes)
    assert result.is_error
    assert said in result.content[0].text
    assert (await call("list_predictions", {})).structured_content["predictions"] == []


@pytest.mark.parametrize("argument", ["id", "state", "action_type", "cursor"])
async def test_an_unknown_name_is_an_error_rather_than_an_empty_list(call, argument):
    result = await call("list_predictions", {argument: "nonesuch"})
    assert (result.is_error, "Unknown" in result.content[0].text) == (True, True)


async def test_the_largest_inputs_give_results_under_8_kb_and_pages_that_miss_nothing(call):
    huge = PAUSE | {"outcome": "a" + "🙂" * 1999, "arguments": {"body": "🙂" * 7000}}
    results = [await call("file_prediction", huge | {"action_type": f"{'字' * 60}{n}"}) for n in range(12)]
    filed, listed, cursor = [result.structured_content["id"] for result in results], [], ""
    while cursor is not None:
        results.append(await call("list_predictions", {"cursor": cursor}))
        listed += [found["id"] for found in results[-1].structured_content["predictions"]]
        cursor = results[-1].structured_content["cursor"]
    assert listed == filed[::-1]
    for result in [*results, await call("get_autonomy_status", {})]:
        assert not result.is_error
        assert max(len(json.dumps(result.structured_content)), len(result.content[0].text.encode())) < 8000


def test_importing_the_tools_loads_no_heavy_library():
    script = "import sys, mcp_setpoint.server.autonomy_tools; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sqlalchemy", "alembic", "argon2", "httpx"} & set(loaded)
