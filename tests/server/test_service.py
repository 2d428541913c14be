"""Real replicas: where they are started, and how they stop."""

import socket
import sys

import anyio
import httpx
import pytest

from tests.server.service import FORECAST, as_owner, bearer, running_service
from tests.suites import put

pytestmark = pytest.mark.anyio
# It says that it has begun, and then waits to be let go.
SLOW = "#!/bin/sh\ntouch '{0}/begun'\nuntil [ -e '{0}/go' ]; do sleep 0.05; done\necho paused\n"
PAUSE = FORECAST | {"action_type": "pause"}


@pytest.fixture
def ada(cli, places, tmp_path):
    put(places.home.root, "policies/actions.toml", '[actions.pause]\neffects = []\nrun = ["tools/slow"]\n')
    put(places.home.root, "policies/autonomy.toml", "[promoted.pause]\ndaily_cap = 5\n")
    put(places.home.root, "tools/slow", SLOW.format(tmp_path))
    (places.home.tools / "slow").chmod(0o755)
    as_owner(cli, "init")
    return bearer(as_owner(cli, "token", "add", "ada")["token"])


async def test_replicas_started_in_any_folder_agree_on_who_filed_where(ada, places, tmp_path):
    (tmp_path / "go").touch()
    (places.home.root / ".git").mkdir()  # an owner may well keep the policies in git
    other_address = ["--host", "127.0.0.2"] if sys.platform == "linux" else []
    shop = ada | {"Setpoint-Workspace": "/src/my%20shop"}
    with running_service("/") as one, running_service(places.home.root, *other_address) as two:
        for hours, (mode, headers, workspace) in enumerate([("auto", ada, ""), ("legacy", shop, "/src/my shop")]):
            filed = await one.call(headers, "file_prediction", mode, **PAUSE, arguments={"hours": hours})
            id = filed.structured_content["id"]
            assert (filed.structured_content["agent"], filed.structured_content["workspace"]) == ("ada", workspace)
            assert (await two.call(ada | {"Setpoint-Workspace": "elsewhere"}, "take_action", mode, id=id)).is_error
            assert (await two.call(headers, "take_action", mode, id=id)).structured_content["state"] == "taken"
        assert two.get("/hooks/policy", ada | {"Host": "other.test"}).status_code == 421


async def until(is_so):
    with anyio.fail_after(30):
        while not is_so():
            await anyio.sleep(0.02)


def is_shut(service):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(service.url).port)) != 0


async def test_on_sigterm_actions_finish_and_are_answered_while_streams_are_dropped(ada, tmp_path, mode):
    async def stop_in_mid_action():
        await until((tmp_path / "begun").exists)
        service.process.terminate()
        await until(lambda: is_shut(service))
        await anyio.sleep(0.7)  # longer than a stop with nothing to wait for
        (tmp_path / "go").touch()

    with running_service("/") as service:
        async with service.agent(ada, "legacy"), service.agent(ada, mode) as agent:  # the first keeps a stream open
            id = (await agent.call_tool("file_prediction", PAUSE)).structured_content["id"]
            await agent.list_tools()
            async with anyio.create_task_group() as meanwhile:
                meanwhile.start_soon(stop_in_mid_action)
                taken = (await agent.call_tool("take_action", {"id": id})).structured_content
            await until(lambda: service.process.poll() is not None)
        assert (taken["state"], taken["output"], service.process.returncode) == ("taken", "paused", 0)
        assert "Traceback" not in service.process.stderr.read()


async def test_on_sigterm_an_action_whose_client_has_gone_is_still_recorded(ada, cli, tmp_path):
    with running_service("/") as service:
        async with service.agent(ada, "legacy") as agent, anyio.create_task_group() as calls:
            id = (await agent.call_tool("file_prediction", PAUSE)).structured_content["id"]
            calls.start_soon(agent.call_tool, "take_action", {"id": id})
            await until((tmp_path / "begun").exists)
            calls.cancel_scope.cancel()
        service.process.terminate()
        await until(lambda: is_shut(service))
        await anyio.sleep(0.7)
        (tmp_path / "go").touch()
        assert service.process.wait(30) == 0
    assert "paused" in (await anyio.to_thread.run_sync(cli, "audit", "export")).out


def test_token_list_names_the_agents_and_no_secret(cli, places):
    assert cli("token", "list", "--json").json == {"tokens": []}
    assert not places.home.ledger.exists()
    as_owner(cli, "init")
    tokens = {name: as_owner(cli, "token", "add", name)["token"] for name in ("ci", "ada", "gone")}
    as_owner(cli, "token", "revoke", "gone")
    listed = cli("token", "list").out
    assert [line.split()[0] for line in listed.splitlines()] == ["ada", "ci"]
    assert tokens["ada"] not in listed


def test_no_auth_cannot_be_put_behind_a_public_name(cli):
    outcome = cli("serve", "--http", "--no-auth", "--allow-host", "setpoint.test")
    assert (outcome.status, "loopback only" in outcome.err) == (2, True)
