"""Deploys that are graded in real time: two real replicas read a real Prometheus, which scrapes a small service."""

import json
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from benchmarks.replicas import two_replicas
from mcp_setpoint.autonomy.oversight import awaiting_review, reset
from mcp_setpoint.autonomy.status import find_prediction, read_status
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import add_token
from tests.prometheus import running_prometheus
from tests.suites import eventually

pytestmark = pytest.mark.anyio
AFTER = timedelta(seconds=8)
SERVICES = ("shop", "cart", "blog", "wiki")
ACTIONS = """
[actions.deploy]
effects = []
url = "http://{service}/deploy"
check = {{ sensor = "errors", op = "<", value = 0.02, after = "8s", every = "1s" }}
[actions.rollback]
effects = []
url = "http://{service}/rollback"
[sensors.errors]
prometheus = "{prometheus}"
query = 'sum(rate(http_errors_total{{job="shop", service="$service"}}[4s]))'
"""
PROMOTED = "[promoted]\ndeploy = { daily_cap = 99 }\nrollback = { daily_cap = 99 }"


@contextmanager
def running_service():
    """A deploy with `breaks_in` begins to count ten errors a second, after so many seconds."""
    errors, broken_from = dict.fromkeys(SERVICES, 0.0), {}

    def errors_so_far(name):
        now = time.monotonic()
        return errors[name] + 10 * max(now - broken_from.get(name, now), 0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            lines = "".join(f'http_errors_total{{service="{name}"}} {errors_so_far(name)}\n' for name in SERVICES)
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{lines}".encode())

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name = asked["service"]
            errors[name] = errors_so_far(name)
            broken_from[name] = time.monotonic() + asked.get("breaks_in", float("inf"))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a scrape that timed out has hung up
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Team:
    def __init__(self, ledger, token):
        self.ledger, self.token = ledger, token

    async def act(self, replica, action_type, service, **arguments):
        asked = {"outcome": "No errors", "due": "0.1s", "probability": 0.9, "action_type": action_type}
        async with replica.client(self.token) as client:
            filed = await client.call_tool("file_prediction", asked | {"arguments": {"service": service, **arguments}})
            taken = await client.call_tool("take_action", {"id": filed.structured_content["id"]})
        assert not taken.is_error, (filed.content[0].text, taken.content[0].text)
        return taken.structured_content["id"]

    async def ended(self, id):
        """It asks no server, so the replicas read by themselves."""
        with anyio.fail_after(120):
            while (found := await find_prediction(self.ledger, id)).state == "taken":
                await anyio.sleep(0.1)
        return found

    async def confirms_a_good_deploy(self, replica):
        """On a busy machine a reading can be late, and rightly sends a grade to review."""
        for _ in range(4):
            good = await self.ended(await self.act(replica, "deploy", "shop"))
            assert (good.grade, good.moved_at - good.taken_at >= AFTER) == ("hit", True)
            if good.confirmed_by == "sensor":
                return True
        return False


async def test_deploys_are_graded_at_the_owners_time_through_kills(tmp_path, cluster, new_database):
    with running_service() as service, running_prometheus(tmp_path, [service]) as prometheus:
        actions, database = ACTIONS.format(service=service, prometheus=prometheus), new_database("migrated")
        with two_replicas(tmp_path, cluster.url(database), actions=actions, autonomy=PROMOTED) as (first, second):
            async with open_ledger(first.home) as ledger:
                team = Team(ledger, await add_token(ledger, Owner(), "ada"))
                eventually(lambda: all("Serving MCP" in each.log.read_text() for each in (first, second)))
                await roll_one_back_and_leave_one(team, first, second)
                await kill_one_replica_in_the_window(team, first, second)
                await kill_the_other_for_a_whole_window(team, second)
                assert (await verify_ledger(ledger)).fault is None


async def roll_one_back_and_leave_one(team, first, second):
    undone = await team.act(first, "deploy", "cart", breaks_in=600)
    await team.act(second, "rollback", "cart")
    assert await team.confirms_a_good_deploy(first)
    assert [each.state for each in (await awaiting_review(team.ledger)).grades if each.id == undone] == ["overtaken"]


async def kill_one_replica_in_the_window(team, first, second):
    good, bad = await team.act(first, "deploy", "shop"), await team.act(first, "deploy", "blog", breaks_in=1.5)
    first.kill()
    missed = await team.ended(bad)
    [standing] = (await read_status(team.ledger, second.home, "deploy")).standings
    assert (missed.grade, missed.moved_at - missed.taken_at < AFTER, standing.tripped_by) == ("miss", True, bad)
    assert (await team.ended(good)).grade == "hit"
    await reset(team.ledger, second.home, Owner(), "deploy", "The blog is known to be broken")


async def kill_the_other_for_a_whole_window(team, second):
    unwatched = await team.act(second, "deploy", "wiki")
    second.kill()
    await anyio.sleep(AFTER.total_seconds())
    second.start()
    graded = await team.ended(unwatched)
    assert (graded.grade, graded.confirmed, "late" in graded.doubt) == ("hit", False, True)
