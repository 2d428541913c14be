"""take_action with wait_seconds: what ends the wait, and when it must not act."""

import contextlib
import json
import os
import sqlite3
import subprocess
from datetime import timedelta

import anyio
import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from mcp_setpoint.autonomy import waiting
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.team import Team
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import Access, revoke_token
from mcp_setpoint.rules.autonomy.prediction import Filer
from mcp_setpoint.setup.homes import set_up_home
from tests.doors import PROGRAM
from tests.server.in_process import open_team, until
from tests.server.service import running_service

pytestmark = pytest.mark.anyio
LONG = 3600
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture
async def team(places, monkeypatch):
    monkeypatch.setattr(waiting, "POLL_SECONDS", 0.02)
    async with open_team(places) as team:
        yield team


@pytest.fixture
async def ada(team):
    return await team.token("ada")


class Waiter:
    """One call. Its first notice of progress says that it is waiting."""

    def __init__(self):
        self.is_waiting, self.result, self.scope = anyio.Event(), None, anyio.CancelScope()

    async def call(self, agent, id):
        async def note(*_):
            self.is_waiting.set()

        with self.scope:
            self.result = await agent.call_tool("take_action", {"id": id, "wait_seconds": LONG}, progress_callback=note)

    @property
    def view(self):
        assert not self.result.is_error, self.result.content[0].text
        return self.result.structured_content


@contextlib.asynccontextmanager
async def waiting_for(id, service, headers, mode="auto"):
    """The call is waiting when the block begins, and has ended when the block has."""
    waiter = Waiter()
    with anyio.fail_after(90):
        async with service.agent(headers, mode) as agent, anyio.create_task_group() as calls:
            await agent.list_tools()  # or it would ask once it has the result, when the server may be gone
            calls.start_soon(waiter.call, agent, id)
            await waiter.is_waiting.wait()
            yield waiter


async def assert_an_approval_finds_no_call(team, id):
    await until(lambda: team.server.actions_under_way == 0)
    await team.desk.approve(id)
    assert ((await team.desk.find(id)).state, team.desk.acts()) == ("cleared", [])


async def test_it_acts_when_the_owner_approves(store, team, ada, mode):
    id = await team.file("ada", hours=2)
    async with waiting_for(id, team, ada, mode) as waiter:
        await team.desk.approve(id)
    assert (waiter.view["state"], team.desk.acts()) == ("taken", [{"hours": 2}])


async def test_still_pending_is_a_result_only_for_a_call_that_waited(team, ada):
    id = await team.file("ada")
    view = await team.result(ada, "take_action", id=id, wait_seconds=0.1)
    assert (view["state"], "Do not act" in view["next"]) == ("pending", True)
    assert "is pending" in await team.refusal(ada, "take_action", id=id)
    for seconds in (-1, LONG + 1, "nan"):
        assert "wait_seconds" in await team.refusal(ada, "take_action", id=id, wait_seconds=seconds)
    await team.desk.approve(id)
    assert (await team.result(ada, "take_action", id=id, wait_seconds=LONG))["state"] == "taken"


async def test_a_rejection_that_it_waited_for_is_a_result_with_the_note(team, ada):
    id = await team.file("ada")
    async with waiting_for(id, team, ada) as waiter:
        await team.desk.reject(id)
    assert (waiter.view["state"], waiter.view["note"], team.desk.acts()) == ("rejected", "not now", [])
    assert (await team.result(ada, "take_action", id=id, wait_seconds=LONG))["state"] == "rejected"


async def test_so_is_a_lapse_that_nothing_else_has_recorded(store, team, ada):
    id, ledger = await team.file("ada"), await team.backend.ledger()
    async with waiting_for(id, team, ada) as waiter:
        later = ledger.clock() + timedelta(days=8)
        ledger.clock = lambda: later
    assert waiter.view["state"] == "expired"


async def test_only_the_filer_waits(team, ada):
    id = await team.file("ada")
    for headers, words in [
        (await team.token("bo"), "Unknown prediction"),
        (await team.token("auditor", Access.ALL), "nothing was done"),
        (ada | {"Setpoint-Workspace": "elsewhere"}, "nothing was done"),
    ]:
        assert words in await team.refusal(headers, "take_action", id=id, wait_seconds=LONG)


async def test_of_two_calls_that_wait_only_one_is_told_to_go_ahead(team, ada):
    id = await team.file("ada", "pay")
    async with waiting_for(id, team, ada) as one, waiting_for(id, team, ada) as other:
        await team.desk.approve(id)
    assert sorted(waiter.result.is_error for waiter in (one, other)) == [False, True]


async def test_it_waits_on_when_a_clearance_goes_back_to_the_owner(team, ada, monkeypatch):
    async def sending_back_once(*_):
        monkeypatch.setattr(waiting, "take_action", take_action)
        return pending

    take_action, pending = waiting.take_action, await team.desk.find(await team.file("ada"))
    monkeypatch.setattr(waiting, "take_action", sending_back_once)
    async with waiting_for(pending.id, team, ada) as waiter:
        await team.desk.approve(pending.id)
    assert (waiter.view["state"], waiting.take_action) == ("taken", take_action)


async def test_it_waits_out_a_failure_of_the_ledger(team, ada):
    id, failures = await team.file("ada"), []
    async with waiting_for(id, team, ada) as waiter:
        event.listen(Engine, "handle_error", note := lambda context: failures.append(context))
        with contextlib.closing(sqlite3.connect(team.desk.home.ledger, isolation_level=None)) as database:
            database.execute("ALTER TABLE predictions RENAME TO away")
            await until(lambda: len(failures) > 1)
            database.execute("ALTER TABLE away RENAME TO predictions")
        event.remove(Engine, "handle_error", note)
        await team.desk.approve(id)
    assert waiter.view["state"] == "taken"


async def test_a_token_that_is_revoked_meanwhile_does_not_act_though_its_name_has_another(team, ada, mode):
    id = await team.file("ada")
    async with waiting_for(id, team, ada, mode) as waiter:
        await revoke_token(team.desk.ledger, Owner(), "ada")
        await team.token("ada")
        await team.desk.approve(id)
    assert ("was revoked" in waiter.result.content[0].text, team.desk.acts()) == (True, [])


async def test_a_cancelled_call_does_not_act(team, ada, mode):
    id = await team.file("ada")
    async with waiting_for(id, team, ada, mode) as waiter:
        waiter.scope.cancel()
        await assert_an_approval_finds_no_call(team, id)


def message(method, id=None, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})


def waiting_call(id):
    arguments = {"id": id, "wait_seconds": LONG}
    return message("tools/call", 2, name="take_action", arguments=arguments, _meta={"progressToken": 1})


async def test_a_call_whose_client_hangs_up_and_leaves_its_session_open_does_not_act(team, ada):
    id = await team.file("ada")
    opened = await team.http.post("/mcp", headers=ada | ACCEPT, json=message("initialize", 1, **HELLO))
    headers = ada | ACCEPT | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
    await team.http.post("/mcp", headers=headers, json=message("notifications/initialized"))
    async with team.http.stream("POST", "/mcp", headers=headers, json=waiting_call(id)) as reply:
        assert b"notifications/progress" in await anext(reply.aiter_bytes())
    await assert_an_approval_finds_no_call(team, id)
    assert (await team.http.post("/mcp", headers=headers, json=message("ping", 3))).status_code == 200


async def send(server, *messages):
    await server.stdin.send("".join(f"{json.dumps(each)}\n" for each in messages).encode())


@contextlib.asynccontextmanager
async def waiting_over_stdio(id, workspace, *flags):
    command = [*PROGRAM, "serve", "--loops", "autonomy", *map(str, flags)]
    with anyio.fail_after(90):
        async with await anyio.open_process(
            command, cwd=workspace, env=os.environ, stderr=subprocess.DEVNULL
        ) as server:
            await send(
                server, message("initialize", 1, **HELLO), message("notifications/initialized"), waiting_call(id)
            )
            printed = b""
            while b"notifications/progress" not in printed:
                printed += await server.stdout.receive()
            yield server


async def test_over_stdio_the_server_ends_with_its_client_and_does_not_act(team, workspace):
    id = (await team.desk.file(filer=Filer("local", str(workspace)))).id
    async with waiting_over_stdio(id, workspace) as server:
        await server.stdin.aclose()
        assert await server.wait() == 0
    await assert_an_approval_finds_no_call(team, id)


@pytest.mark.parametrize("ending", ["cancelled", "hung up", "killed"])
async def test_a_members_server_passes_on_the_progress_and_the_end_of_a_call(team, ada, workspace, tmp_path, ending):
    set_up_home(home := Home(tmp_path / "member"))
    Team(home, url := f"{team.url}/mcp").join(ada["Authorization"].split()[1], "a test")
    id = (await team.desk.file(filer=Filer("ada", str(workspace)))).id
    async with waiting_over_stdio(id, workspace, "--home", home.root, "--url", url) as member:
        if ending == "cancelled":
            await send(member, message("notifications/cancelled", requestId=2))
        elif ending == "hung up":
            await member.stdin.aclose()
        else:
            member.kill()
        await assert_an_approval_finds_no_call(team, id)


async def test_a_server_that_stops_answers_that_it_is_still_pending(team, ada, mode):
    id = await team.file("ada")
    with running_service("/") as replica:
        async with waiting_for(id, replica, ada, mode) as waiter:
            replica.process.terminate()
        await until(lambda: replica.process.poll() is not None)
    assert (waiter.view["state"], replica.process.returncode) == ("pending", 0)


async def test_an_agent_has_only_so_many_calls_waiting_and_others_still_may(team, ada, monkeypatch):
    monkeypatch.setattr(waiting, "WAITS_PER_AGENT", 1)
    first, second, bos = await team.file("ada", n=1), await team.file("ada", n=2), await team.file("bo")
    async with waiting_for(first, team, ada):
        assert "which is the limit" in await team.refusal(ada, "take_action", id=second, wait_seconds=LONG)
        assert (await team.result(await team.token("bo"), "take_action", id=bos, wait_seconds=0.1))["id"] == bos
        await team.desk.reject(first)
    assert (await team.result(ada, "take_action", id=second, wait_seconds=0.1))["state"] == "pending"
