"""The service trust level: the server is one user, and the agent another.

It needs root, and a Python and package that other users can read. Without them it skips, or under `-m two_users` fails.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.doors import PROGRAM
from tests.server.service import FORECAST, PASSPHRASE, running_service
from tests.suites import put

pytestmark = pytest.mark.two_users
SERVER, AGENT = 61_001, 61_002  # no accounts are made
SECRET = "the-owners-key"
ACTUATOR = '#!/bin/sh\necho "acted as $(id -u) with ${#KEY} characters: $KEY"\n'
CALL = """
import json, sys, anyio, httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main(url, token, tool, arguments):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
    async with http, Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client:
        result = await client.call_tool(tool, arguments)
    print(json.dumps(result.structured_content or {"error": result.content[0].text}))

anyio.run(main, *json.load(sys.stdin))
"""


def become(user):
    ids = ["--reuid", str(user), "--regid", str(user), "--clear-groups", "--no-new-privs"]
    return [shutil.which("setpriv"), *ids, "env", "-i", "PATH=/usr/bin:/bin", "HOME=/nonexistent"]


def run_as(user, *command, stdin=""):
    return subprocess.run([*become(user), *command], input=stdin, cwd="/", text=True, capture_output=True)


@pytest.fixture
def home(pytestconfig):
    can_switch = os.geteuid() == 0 and shutil.which("setpriv")
    if not can_switch or run_as(AGENT, *PROGRAM, "--version").returncode:
        give_up = pytest.fail if pytestconfig.option.markexpr == "two_users" else pytest.skip
        give_up("needs root, setpriv, and a Python that other users can run")
    with tempfile.TemporaryDirectory() as folder:  # not under pytest's, which only root can enter
        root = Path(folder)
        root.chmod(0o755)
        os.chown(root, SERVER, SERVER)
        yield root / "home"  # the product makes it, so its mode is the product's


def test_the_agent_acts_through_the_server_and_cannot_reach_the_home(home):
    def owner(*arguments):
        ran = run_as(SERVER, *PROGRAM, *arguments, "--home", home, "--json", "--passphrase-stdin", stdin=PASSPHRASE)
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    def call(tool, **arguments):
        ran = run_as(AGENT, sys.executable, "-c", CALL, stdin=json.dumps([service.url, token, tool, arguments]))
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    owner("init")
    put(home, "policies/actions.toml", '[actions.pause]\neffects = []\nrun = ["tools/act"]\nsecrets = ["KEY"]\n')
    for path, text in {"tools/act": ACTUATOR, "secrets.env": f"KEY={SECRET}\n"}.items():
        put(home, path, text)
        os.chown(home / path, SERVER, SERVER)
        (home / path).chmod(0o700 if path == "tools/act" else 0o600)
    owner("policy", "apply")
    token = owner("token", "add", "ada")["token"]
    with running_service("/", "--home", home, prefix=become(SERVER)) as service:
        filed = call("file_prediction", **FORECAST, action_type="pause")
        assert filed["state"] == "pending"
        for attempt in (
            'ls "$0"',
            'cat "$0/secrets.env"',
            'cat "$0/ledger.sqlite"',
            'echo >> "$0/policies/autonomy.toml"',
            'touch "$0/tools/planted"',
            'mv "$0" "$0.aside"',
            f"cat /proc/{service.process.pid}/environ",
        ):
            ran = run_as(AGENT, "sh", "-c", attempt, home)
            assert (ran.returncode != 0, "Permission denied" in ran.stderr) == (True, True), attempt
        approval = run_as(
            AGENT, *PROGRAM, "approve", filed["id"], "--home", home, "--passphrase-stdin", stdin=PASSPHRASE
        )
        assert (approval.returncode, "not readable" in approval.stderr) == (2, True), approval.stderr
        assert "is pending" in call("take_action", id=filed["id"])["error"]
        owner("approve", filed["id"])
        output = call("take_action", id=filed["id"])["output"]
        assert output.startswith(f"acted as {SERVER} with {len(SECRET)} characters")
        assert SECRET not in output
    assert service.process.returncode == 0
    assert run_as(SERVER, *PROGRAM, "audit", "verify", "--home", home).returncode == 0
