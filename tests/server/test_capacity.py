"""What one token holds open costs no other token anything, and locks out none of its own clients."""

import contextlib

import anyio
import httpx
import pytest

from mcp_setpoint.server import capacity
from mcp_setpoint.server.limits import MAX_KEPT_BODY
from tests.server.in_process import open_team, until
from tests.server.service import as_owner, bearer, running_service
from tests.server.test_waiting import ACCEPT, HELLO, message, waiting_call

pytestmark = pytest.mark.anyio
MODERN = "2026-07-28"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
LISTEN = message("subscriptions/listen", 1, notifications={"toolsListChanged": True}, _meta=ENVELOPE)
LISTENING = ACCEPT | {"Mcp-Protocol-Version": MODERN, "Mcp-Method": "subscriptions/listen"}


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(capacity, "SESSIONS_PER_TOKEN", 3)
    monkeypatch.setattr(capacity, "SESSIONS_IN_ALL", 5)
    monkeypatch.setattr(capacity, "SUBSCRIPTIONS_PER_TOKEN", 2)
    monkeypatch.setattr(capacity, "REQUESTS_PER_TOKEN", 4)
    monkeypatch.setattr(capacity, "REQUESTS_IN_ALL", 8)


@pytest.fixture
async def team(places):
    async with open_team(places) as team:
        yield team


async def initialize(team, token, **more):
    return await team.http.post("/mcp", headers=token | ACCEPT, json=message("initialize", 1, **HELLO | more))


async def new_session(team, token):
    """The headers that go with its requests."""
    opened = (await initialize(team, token)).raise_for_status()
    return token | ACCEPT | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}


async def answers(team, *opened):
    pings = [await team.http.post("/mcp", headers=session, json=message("ping", 9)) for session in opened]
    return [ping.status_code for ping in pings]


def held_by_the_sdk(team):
    return len(team.server.session_manager._server_instances)


async def subscribe(held, http, token):
    return await held.enter_async_context(http.stream("POST", "/mcp", headers=token | LISTENING, json=LISTEN))


async def test_a_token_that_never_closes_a_session_loses_its_oldest_and_no_other_token_does(team):
    ada, bos = await team.token("ada"), await new_session(team, await team.token("bo"))
    adas = [await new_session(team, ada) for _ in range(capacity.SESSIONS_PER_TOKEN + 5)]
    assert await answers(team, bos, adas[4], adas[5], adas[-1]) == [200, 404, 200, 200]
    assert held_by_the_sdk(team) == capacity.SESSIONS_PER_TOKEN + 1
    assert (await team.http.get("/health")).json()["status"] == "ok"


async def test_with_no_auth_all_callers_share_one_cap(small, places):
    async with open_team(places, auth=False) as team:
        assert await answers(team, *[await new_session(team, {}) for _ in range(4)]) == [404, 200, 200, 200]


async def test_sessions_in_use_outlast_those_that_were_left(small, team):
    ada = await team.token("ada")
    listening, used, left = [await new_session(team, ada) for _ in range(3)]
    async with team.http.stream("GET", "/mcp", headers=listening):
        await answers(team, used)
        await new_session(team, ada)
        assert await answers(team, listening, used, left) == [200, 200, 404]


async def test_streams_that_were_left_open_lock_out_no_new_client(small, team):
    ada = await team.token("ada")
    async with contextlib.AsyncExitStack() as held:
        streams = []
        for _ in range(4):
            session = await new_session(team, ada)
            streams.append(await held.enter_async_context(team.http.stream("GET", "/mcp", headers=session)))
        await streams[0].aread()  # it ends with its session
        assert ([stream.status_code for stream in streams], held_by_the_sdk(team)) == ([200] * 4, 3)


async def test_a_session_with_a_call_under_way_is_never_closed(small, team):
    ada, id = await team.token("ada"), await team.file("ada")
    async with contextlib.AsyncExitStack() as held:
        for session in [await new_session(team, ada) for _ in range(3)]:
            await team.http.post("/mcp", headers=session, json=message("notifications/initialized"))
            await held.enter_async_context(team.http.stream("POST", "/mcp", headers=session, json=waiting_call(id)))
        await until(lambda: team.server.actions_under_way == 3)
        refusal = await initialize(team, ada)
        assert (refusal.status_code, "3 sessions" in refusal.json()["error"]["message"]) == (429, True)
        assert (await initialize(team, await team.token("bo"))).status_code == 200
    await until(lambda: team.server.actions_under_way == 0)
    assert (await initialize(team, ada)).status_code == 200


async def test_only_a_session_that_is_opened_or_closed_changes_the_count(small, team):
    ada, bo = await team.token("ada"), await team.token("bo")
    first, second, closed = [await new_session(team, ada) for _ in range(3)]
    assert (await team.http.post("/mcp", headers=ada | ACCEPT, json=message("ping", 1))).status_code == 400
    for path, headers in [("/mcp", first | bo), ("/mcp", first | LISTENING), ("/hooks/none", first)]:
        assert (await team.http.delete(path, headers=headers)).is_error
    assert (await team.http.delete("/mcp", headers=closed)).status_code == 200
    await new_session(team, ada)
    assert await answers(team, first, second) == [200, 200]
    for _ in range(3):
        await new_session(team, ada)
    assert held_by_the_sdk(team) == 3


async def test_when_all_tokens_together_have_too_many_the_largest_holder_gives_one_up(small, team):
    ada, bo, cy = [await team.token(name) for name in ("ada", "bo", "cy")]
    opened = [await new_session(team, token) for token in (bo, bo, ada, ada, ada, cy)]
    assert await answers(team, *opened) == [200, 200, 404, 200, 200, 200]


async def test_what_stays_in_memory_must_be_small(team):
    ada, padding = await team.token("ada"), {"_meta": ENVELOPE | {"padding": "x" * MAX_KEPT_BODY}}
    session = await new_session(team, ada)
    for headers in (ada, session):
        assert (await initialize(team, headers, **padding)).status_code == 413
    large = message("subscriptions/listen", 1, notifications={}, **padding)
    assert (await team.http.post("/mcp", headers=ada | LISTENING, json=large)).status_code == 413


async def test_a_token_with_all_its_subscriptions_open_can_still_call_and_others_subscribe(small, team):
    ada, bo = await team.token("ada"), await team.token("bo")
    async with contextlib.AsyncExitStack() as held:
        streams = [await subscribe(held, team.http, token) for token in (ada, ada, ada, bo)]
        assert [stream.status_code for stream in streams] == [200, 200, 429, 200]
        assert b"acknowledged" in await anext(streams[-1].aiter_bytes())
        assert (await team.result(ada, "list_predictions"))["predictions"] == []


async def test_health_says_when_the_replica_can_take_no_more_and_not_when_one_token_can_not(small, team):
    async def fill(token):
        for session in [await new_session(team, token) for _ in range(2)]:
            await subscribe(held, team.http, token)
            await held.enter_async_context(team.http.stream("GET", "/mcp", headers=session))

    async def statuses():
        replies = [await team.http.get("/metrics", headers=token) for token in (ada, cy)]
        health = await team.http.get("/health")
        return [reply.status_code for reply in (*replies, health)], health.json()["status"]

    ada, bo, cy = [await team.token(name) for name in ("ada", "bo", "cy")]
    async with contextlib.AsyncExitStack() as held:
        await fill(ada)
        assert await statuses() == ([429, 200, 200], "ok")
        await fill(bo)
        assert await statuses() == ([429, 503, 503], "full")
    await until(lambda: len(team.listening.server_state.tasks) == 0)
    assert await statuses() == ([200, 200, 200], "ok")


@pytest.mark.parametrize(("limit", "admitted"), [("-n 128", 32), ("-S -n 128", 40)])
async def test_one_token_cannot_use_up_the_files_that_the_process_may_open(cli, limit, admitted):
    await anyio.to_thread.run_sync(as_owner, cli, "init")
    ada = bearer((await anyio.to_thread.run_sync(as_owner, cli, "token", "add", "ada"))["token"])
    with running_service("/", prefix=["sh", "-c", f'ulimit {limit} && exec "$@"', "sh"]) as service:
        async with (
            httpx.AsyncClient(base_url=service.url, trust_env=False) as http,
            contextlib.AsyncExitStack() as held,
        ):
            statuses = [(await subscribe(held, http, ada)).status_code for _ in range(40)]
            assert statuses == [200] * admitted + [429] * (40 - admitted)
            assert service.get("/health").status_code == 200
