"""A service to deploy to and to read errors from, on loopback, and a desk whose policy does both."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.oversight import awaiting_review

THROUGHOUT = 'op = "<", value = 0.02, partial = 0.03, after = "10m", every = "2m"'
ACTIONS = """
[actions.deploy]
effects = []
url = "{url}/deploy"
check = {{ sensor = "errors", {check} }}
{more}
[actions.rollback]
effects = []
url = "{url}/rollback"
[sensors.errors]
url = "{url}/errors{path}"
"""
PROMOTED = "[promoted]\ndeploy = { daily_cap = 999 }\nrollback = { daily_cap = 999 }"


class Shop:
    """A deploy says what its error rate will be, and after how many minutes that shows."""

    def __init__(self, desk):
        self.desk, self.url, self.is_down, self.running = desk, "", False, {}

    def answer(self, path, body):
        _, verb, *rest = path.split("/")
        if verb == "errors":
            return (503, "down") if self.is_down else (200, self.errors(unquote(rest[0]) if rest else "shop"))
        if body.get("refused"):
            return 400, "no such version"
        named = body.get("service") or body.get("name") or "shop"
        for service in named if isinstance(named, list) else [named]:
            shows_at = self.desk.now + timedelta(minutes=body.get("shows_in", 0))
            self.running[service.strip().lower()] = body.get("errors", 0), shows_at
        return 200, "done"

    def errors(self, service):
        rate, shows_at = self.running.get(service.strip().lower(), (0, self.desk.now))
        return rate if self.desk.now >= shows_at else 0

    def set_errors(self, rate):
        self.running["shop"] = rate, self.desk.now

    async def apply(self, check=THROUGHOUT, more="", path="/{service}"):
        await self.desk.apply(ACTIONS.format(url=self.url, check=check, more=more, path=path), autonomy=PROMOTED)

    async def act(self, action_type="deploy", due="1h", **arguments):
        filed = await self.desk.file(action_type, due, **arguments)
        if filed.state == "pending":
            await self.desk.approve(filed.id)
        return await self.desk.take(filed.id)

    async def deploy(self, service="shop", **arguments):
        return await self.act(service=service, **arguments)

    async def watch(self, minutes):
        """Time passes with a server running."""
        for _ in range(minutes):
            self.desk.wait(minutes=1)
            await read_due_sensors(self.desk.ledger, self.desk.home)

    async def now(self, prediction):
        return await self.desk.find(prediction.id)

    async def review(self):
        return await awaiting_review(self.desk.ledger)


@contextmanager
def open_shop(desk):
    shop = Shop(desk)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, answer = shop.answer(self.path, body)
            self.wfile.write(f"HTTP/1.0 {status} -\r\n\r\n{json.dumps(answer)}".encode())

        do_POST = do_GET  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        shop.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield shop
        finally:
            server.shutdown()
