"""An owner at the command line and an agent on MCP, sharing one home, in real time."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import time
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from itertools import count

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from tests.doors import PROGRAM
from tests.suites import PASSPHRASE, eventually, put, set_policy

ACTIONS = """
[actions]
pause = { effects = [] }
pay = { effects = ["spends_money"] }
deploy_site = { effects = [] }
echo = { effects = [], run = ["tools/echo"] }
hang = { effects = [], run = ["tools/hang"], timeout = 0.2 }
"""
AUTONOMY = "# Two of each will do.\n[eligibility]\nmin_decisions = 2\nmin_grades = 2  # for now\n"
AT_ONCE = "0.001s"


class Office:
    def __init__(self, cli, home, call):
        self.cli, self.home, self.call, self._numbers = cli, home, call, count()

    def owner(self, *words):
        return self.cli(*words, "--passphrase-stdin", stdin=PASSPHRASE)

    def agent(self, tool, **arguments):
        result = self.call(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.call(tool, arguments)
        assert result.is_error
        return result.content[0].text

    def file(self, action_type="pause", **changes):
        asked = {"outcome": "bounces fall", "due": AT_ONCE, "probability": 0.8}
        action = {"action_type": action_type, "arguments": {"n": next(self._numbers)}} if action_type else {}
        return self.agent("file_prediction", **asked | action | changes)["id"]

    def graded(self, *grades, action_type="pause"):
        ids = [self.file(action_type) for _ in grades]
        if pending := [id for id in ids if self.find(id)["state"] == "pending"]:
            assert self.owner("approve", *pending).status == 0
        for id, grade in zip(ids, grades, strict=True):
            self.agent("take_action", id=id)
            time.sleep(0.002)
            self.agent("grade_prediction", id=id, grade=grade, evidence="the dashboard")
        return ids

    def unknown(self):
        self.owner("approve", id := self.file("hang"))
        assert self.agent("take_action", id=id)["state"] == "unknown"
        return id

    def read_sensors_after(self, **span):
        async def read():
            async with open_ledger(self.home, lambda: datetime.now(UTC) + timedelta(**span)) as ledger:
                await read_due_sensors(ledger, self.home)

        anyio.run(read)

    def find(self, id):
        return self.agent("list_predictions", id=id)["predictions"][0]

    def standing(self, action_type="pause"):
        return self.agent("get_autonomy_status", action_type=action_type)["types"][0]


@contextlib.asynccontextmanager
async def _client(places, loops):
    async with aclosing(Backend(places)) as backend, Client(build_server(backend, set(loops))) as client:
        yield client


@contextlib.contextmanager
def open_office(cli, places):
    for name, script in {"echo": "cat", "hang": "exec sleep 60"}.items():
        put(places.home.root, f"tools/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    set_policy(cli, places.home.root, actions=ACTIONS, autonomy=AUTONOMY, interlocks='never_promote = ["deploy_*"]')
    with mcp_calls(places) as call:
        yield Office(cli, places.home, call)


@contextlib.contextmanager
def mcp_calls(places, loops=("code", "autonomy")):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(_client(places, loops)) as client:
        yield lambda tool, arguments: portal.call(client.call_tool, tool, arguments)


class Terminal:
    """The real program on a pseudo-terminal."""

    def __init__(self, cwd, *words):
        self._keyboard, screen = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        self.process = subprocess.Popen([*PROGRAM, *words], cwd=cwd, start_new_session=True, **streams)
        os.close(screen)
        self.screen, self._seen = b"", 0

    def expect(self, text):
        while (found := self.screen.find(text.encode(), self._seen)) < 0:
            assert select.select([self._keyboard], [], [], 60)[0], self.screen.decode()
            try:
                self.screen += os.read(self._keyboard, 65536)
            except OSError:
                raise AssertionError(self.screen.decode()) from None
        self._seen = found + len(text.encode())

    def answer(self, prompt, typed):
        self.expect(prompt)
        os.write(self._keyboard, f"{typed.strip()}\n".encode())

    def interrupt(self):
        """Once it is reading: Python's `input` misses a signal in the instant between its prompt and its read."""
        state = ["ps", "-o", "state=", "-p", str(self.process.pid)]
        eventually(lambda: subprocess.check_output(state, text=True).startswith("S"))
        self.process.send_signal(signal.SIGINT)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
