import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_setpoint.ledger.ledger import open_ledger
from tests.autonomy.desk import Desk


class Receiver(ThreadingHTTPServer):
    """A service on loopback. Each path or ntfy topic is a channel, and answers with its status; None hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.statuses, self.messages = {}, []
        self.reached, self.released = threading.Event(), threading.Event()

    def url(self, channel):
        return f"json://owner:hunter2-token@127.0.0.1:{self.server_port}/{channel}?rto=120"

    def got(self, channel):
        return [message for name, message in self.messages if name == channel]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        channel = message.get("topic") or self.path.strip("/")
        self.server.messages.append((channel, message))
        self.server.reached.set()
        if (status := self.server.statuses.get(channel, 200)) is None:
            self.server.released.wait()
            return
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
async def desk(places, receiver, store):
    desk = Desk(places.home)
    async with open_ledger(desk.home, lambda: desk.now) as desk.ledger:
        desk.home.secrets.write_text(f"CHAT={receiver.url('chat')}\nPHONE={receiver.url('phone')}\n")
        yield desk
