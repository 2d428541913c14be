import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from mcp_setpoint.ledger.ledger import open_ledger
from tests.autonomy.desk import Desk
from tests.suites import put


@contextmanager
def serving(text):
    """Answers every GET as `server.answer` says, and keeps what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers))
            status, body = server.answer
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer, server.host = [], (200, text), f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class OwnersHome:
    """The owner's side of one home: its files, and its commands."""

    def __init__(self, home, cli):
        self.home, self.cli = home, cli

    def write(self, actions, script="", secrets=""):
        put(self.home.root, "policies/actions.toml", actions)
        put(self.home.root, "tools/tool", f"#!/bin/sh\n{script}\n").chmod(0o755)
        put(self.home.root, "secrets.env", secrets)

    def apply(self, actions, script="", secrets=""):
        self.write(actions, script, secrets)
        self.at_desk(lambda desk: desk.apply(actions))

    def at_desk(self, use):
        async def run():
            desk = Desk(self.home)
            async with open_ledger(self.home, lambda: desk.now) as desk.ledger:
                return await use(desk)

        return anyio.run(run)

    def read(self, *flags, **arguments):
        return self.cli("policy", "read", "rate", "--arguments", json.dumps(arguments), *flags)

    def doctors_findings(self):
        checks = self.cli("doctor", "--json").json["checks"]
        return [check for check in checks if check["name"] == "secrets"]


@pytest.fixture
def owner(places, cli):
    return OwnersHome(places.home, cli)
