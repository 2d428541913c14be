"""The checks on every agents' route, and what a monitor sees. The service runs in this process."""

import contextlib
import sqlite3
from urllib.parse import quote

import anyio
import httpx
import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event
from sqlalchemy.engine import Engine
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import Route

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import add_token, revoke_token
from mcp_setpoint.server import monitoring, service
from mcp_setpoint.server.address import Address, public_name
from mcp_setpoint.server.admission import Authenticator
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.limits import FAILED_AUTHENTICATIONS_PER_MINUTE, MAX_BODY, MAX_WORKSPACE, Allowance
from tests.autonomy.desk import Desk
from tests.server.service import FORECAST, bearer
from tests.suites import make_suite

pytestmark = pytest.mark.anyio
RATE = 40
ROUTES = ["/mcp", "/hooks/who", "/metrics"]
URL = "http://127.0.0.1:8765"


class Team:
    def __init__(self, app, desk):
        self.desk, self.app = desk, app
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=URL)

    async def token(self, name):
        return bearer(await add_token(self.desk.ledger, Owner(), name))

    async def call(self, headers, tool, **arguments):
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app), headers=headers)
        async with http, Client(streamable_http_client(f"{URL}/mcp", http_client=http)) as client:
            return await client.call_tool(tool, arguments)

    async def metrics(self, headers):
        families = text_string_to_metric_families((await self.http.get("/metrics", headers=headers)).text)
        return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}

    @contextlib.contextmanager
    def broken_ledger(self):
        with contextlib.closing(sqlite3.connect(self.desk.home.ledger, isolation_level=None)) as database:
            for table in ("credentials", "head"):
                database.execute(f"ALTER TABLE {table} RENAME TO away_{table}")
            yield
            for table in ("credentials", "head"):
                database.execute(f"ALTER TABLE away_{table} RENAME TO {table}")


@pytest.fixture
async def team(places, monkeypatch):
    def hook_routes(backend):
        async def who(request):
            return JSONResponse([backend.agent(), backend.filer().workspace, len(await request.body())])

        return [Route("/hooks/who", who, methods=["GET", "POST"])]

    monkeypatch.setattr(service, "hook_routes", hook_routes)
    async with contextlib.aclosing(Backend(places.without_workspace())) as backend:
        desk, server = Desk(places.home), build_server(backend, {"autonomy"})
        desk.ledger = await backend.ledger()
        await desk.apply()
        address = Address("127.0.0.1", 8765, ("setpoint.test",))
        app = await service.build_service(server, backend, address, auth=True, rate_limit=RATE)
        async with server.session_manager.run():
            yield Team(app, desk)


@pytest.fixture
async def ada(team):
    return await team.token("ada")


async def test_every_route_for_agents_has_the_same_checks(team, ada):
    async def chunks():
        for _ in range(3):
            yield b" " * (MAX_BODY // 2)

    for path in ROUTES:
        for status, said, headers, content in [
            (401, "has no token", {}, b""),
            (401, "unknown or revoked", bearer("wrong"), b""),
            (421, "--allow-host", ada | {"Host": "other.test"}, b""),
            (403, "another site", ada | {"Origin": "http://127.0.0.1:3000"}, b""),
            (413, f"over {MAX_BODY} bytes", ada, b" " * (MAX_BODY + 1)),
            (413, f"over {MAX_BODY} bytes", ada, chunks()),
            (431, f"within {MAX_WORKSPACE}", ada | {"Setpoint-Workspace": "w" * (MAX_WORKSPACE + 1)}, b""),
        ]:
            if (path, status) == ("/metrics", 421):
                continue
            response = await team.http.post(path, headers=headers, content=content)
            assert (response.status_code, said in response.text) == (status, True), (path, response.text)
    assert (await team.http.post("/hooks/who", headers=ada, content=b" " * MAX_BODY)).json() == ["ada", "", MAX_BODY]


async def test_a_refusal_has_its_requests_id_or_none_and_no_legacy_code(team, ada):
    call = '{"jsonrpc": "2.0", "id": 7, "method": "tools/list"}'
    modern = ada | {"Mcp-Protocol-Version": "2026-07-28"}
    for status, code, id, headers, content in [
        (401, 401, 7, {}, call),
        (401, 401, "a", {}, call.replace("7", '"a"')),
        (401, 401, "none", {}, call.replace("7", "null")),
        (401, 401, "none", {}, "[" * 2000),
        (403, 403, "none", ada | {"Origin": "http://other.test"}, call),
        (413, 413, 7, ada, call.replace("}", f', "params": {{"a": "{" " * MAX_BODY}"}}}}')),
        (404, -32600, 7, ada | {"Mcp-Session-Id": "gone"}, call),
        (400, -32700, "none", modern, "{"),
    ]:
        headers = headers | {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        response = await team.http.post("/mcp", headers=headers, content=content)
        answer = response.json()
        assert (response.status_code, answer["error"]["code"], answer.get("id", "none")) == (status, code, id)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_closing_slash_is_answered_and_not_redirected(team, ada, mode):
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(team.app), headers=ada)
    async with http, Client(streamable_http_client(f"{URL}/mcp/", http_client=http), mode=mode) as client:
        assert not (await client.call_tool("list_predictions", {})).is_error
    for path in ("/mcp/", "/hooks/who/", "/metrics/", "/health/"):
        assert not (await team.http.post(path, headers=ada)).is_redirect


async def test_a_replica_is_scraped_by_any_name_but_only_with_a_token(team, ada):
    own_name = {"Host": "replica-2.test:8765"}
    asked = [("/metrics", ada), ("/health", {}), ("/metrics", {}), ("/metrics", ada | {"Origin": "http://a.test"})]
    answers = [await team.http.get(path, headers=headers | own_name) for path, headers in asked]
    assert [answer.status_code for answer in answers] == [200, 200, 401, 403]


async def test_the_workspace_is_the_callers_word_as_one_line_of_text(team, ada):
    for sent, kept in {
        quote("/home/zoë/my shop 100%"): "/home/zoë/my shop 100%",
        "/home/zoë".encode(): "/home/zoë",
        "a%0Ab%1B[2J%00%FF": r"a\nb\x1b[2J\x00\xff",
    }.items():
        assert (await team.http.get("/hooks/who", headers=ada | {"Setpoint-Workspace": sent})).json()[1] == kept


async def test_a_prediction_from_no_workspace_names_none(team, ada):
    filed = await team.call(ada, "file_prediction", **FORECAST)
    assert filed.structured_content["workspace"] == ""
    assert "by ada in" not in filed.content[0].text


async def test_the_server_reads_no_folder_on_the_callers_word(team, ada, workspace):
    make_suite(workspace, {"a": "true"})
    named = ada | {"Setpoint-Workspace": quote(str(workspace))}
    filed = await team.call(named, "file_prediction", **FORECAST, check={"sensor": "evals", "suite": "shop"})
    assert filed.is_error
    assert "this server cannot see" in filed.content[0].text


async def test_a_token_past_its_rate_is_told_how_long_to_wait_and_others_carry_on(team, ada):
    for _ in range(RATE):
        assert (await team.http.get("/hooks/who", headers=ada)).status_code == 200
    for path in ROUTES:
        refusal = await team.http.post(path, headers=ada)
        assert refusal.status_code == 429
        assert 1 <= int(refusal.headers["Retry-After"]) <= 60
        assert f"ada is over the limit of {RATE} requests a minute" in refusal.text
    with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match="over the limit"), flatten_subgroups=True):
        await team.call(ada, "list_predictions")
    assert (await team.http.get("/hooks/who", headers=await team.token("bob"))).status_code == 200
    await revoke_token(team.desk.ledger, Owner(), "ada")
    assert (await team.http.get("/hooks/who", headers=ada)).status_code == 401


def test_an_allowance_has_room_again_exactly_when_it_said():
    allowance = Allowance(2, lambda: now)
    for now in (0, 45):  # noqa: B007
        assert allowance.wait() == 0
        allowance.spend()
    assert allowance.wait() == 15
    now = 60
    assert allowance.wait() == 0
    allowance.spend()
    assert allowance.wait() == 45


async def test_a_flood_of_wrong_tokens_spares_the_database_and_shuts_out_no_right_one(team, ada):
    async def ledger():
        return team.desk.ledger

    async def status(token):
        with pytest.raises(HTTPException) as refusal:
            await authenticator.token(f"Bearer {token}")
        return refusal.value.status_code

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    now, statements = 0, []
    authenticator = Authenticator(ledger, lambda: now)
    assert {await status(number) for number in range(FAILED_AUTHENTICATIONS_PER_MINUTE)} == {401}
    event.listen(Engine, "before_cursor_execute", note)
    assert {await status(number) for number in range(500)} == {429}
    event.remove(Engine, "before_cursor_execute", note)
    assert sum("credentials" in statement for statement in statements) == 1
    assert (await authenticator.token(ada["Authorization"])).agent == "ada"
    await revoke_token(team.desk.ledger, Owner(), "ada")
    assert await status(ada["Authorization"].split()[1]) == 429
    bob, now = await team.token("bob"), 1
    assert (await authenticator.token(bob["Authorization"])).agent == "bob"


async def test_with_the_ledger_down_the_refusal_says_so_and_service_resumes(team, ada):
    with team.broken_ledger():
        for path in (*ROUTES, "/health"):
            refusal = await team.http.get(path, headers=ada)
            assert refusal.status_code == 503
            assert "ledger" in refusal.text
            assert str(team.desk.home.root) not in refusal.text
    for path in ("/hooks/who", "/health"):
        assert (await team.http.get(path, headers=ada)).status_code == 200


async def test_health_needs_no_token_and_says_when_the_policy_is_unapplied(team):
    assert (await team.http.get("/health")).json() == {"status": "ok", "ledger": "reachable", "policy": "applied"}
    (team.desk.home.policies / "actions.toml").write_text("")
    answer = await team.http.get("/health", headers={"Host": "127.0.0.9"})
    assert (answer.status_code, answer.json()["policy"]) == (200, "unapplied")


async def test_health_does_not_wait_for_a_ledger_that_hangs(team, monkeypatch):
    async def hang(*_):
        looks.append(None)
        await released.wait()

    looks, released = [], anyio.Event()
    monkeypatch.setattr(monitoring, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(monitoring, "is_policy_applied", hang)
    assert [(await team.http.get("/health")).status_code for _ in range(3)] == [503] * 3
    released.set()
    assert len(looks) == 1


async def test_metrics_count_calls_and_what_awaits_the_owner_under_labels_no_agent_chose(team, ada):
    await team.desk.promote()
    filed = await team.call(ada, "file_prediction", **FORECAST, action_type="pause")
    await team.call(ada, "take_action", id=(id := filed.structured_content["id"]))
    await team.call(ada, "grade_prediction", id=id, grade="miss", evidence="they rose")
    await team.call(ada, "file_prediction", **FORECAST, action_type="invented_type")
    await team.call(ada, "take_action", id="nothing")
    with pytest.RaisesGroup(MCPError, flatten_subgroups=True):
        await team.call(ada, "invented_tool")
    await team.http.get("/metrics")
    metrics = await team.metrics(ada)
    assert metrics["setpoint_tool_calls_total", "ok", "file_prediction"] == 2
    assert metrics["setpoint_tool_calls_total", "error", "take_action"] == 1
    assert metrics["setpoint_tool_calls_total", "error", "unknown"] == 1
    assert metrics["setpoint_tool_seconds_count", "take_action"] == 2
    assert metrics["setpoint_refusals_total", "401"] == metrics["setpoint_waiting_requests",] == 1
    assert [metrics["setpoint_breaker_tripped", name] for name in ("pause", "pay")] == [1, 0]
    assert "invented" not in str(metrics)


@pytest.mark.parametrize("path", ["/", "/hooks/who"])
async def test_an_allowed_name_is_answered_directly_and_behind_a_proxy(team, ada, path):
    for host, origin, status in [
        ("Setpoint.Test:8765", "http://setpoint.test:8765", 200),
        ("setpoint.test", "https://setpoint.test", 200),
        ("127.0.0.1:8765", "https://setpoint.test", 200),
        ("setpoint.test", "https://setpoint.test:8443", 403),
        ("setpoint.test", "null", 403),
        ("setpoint.test.other.test", "https://setpoint.test", 421),
    ]:
        assert (await team.http.get(path, headers=ada | {"Host": host, "Origin": origin})).status_code == status


def test_a_name_to_allow_may_be_pasted_as_a_url_but_is_never_a_pattern():
    given = ["Setpoint.Test", " https://setpoint.test/mcp", "setpoint.test:8443", "[::1]"]
    assert [public_name(name) for name in given] == ["setpoint.test", "setpoint.test", "setpoint.test:8443", "[::1]"]
    for name in ("*", "*.test", "a.test,b.test", ""):
        with pytest.raises(SetpointError, match="not a host name"):
            public_name(name)
