"""What `serve` loads before its first tool list. benchmarks/startup.py measures the time."""

import json
import re
import subprocess

from tests.doors import PROGRAM

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
SLOW = r"sqlalchemy|mcp_setpoint\.rules\.(?:plans\.\w+|evals\.(?:covers|grouping|fields|readme|prose))"


def test_the_first_tool_list_waits_for_no_reader_of_plans_or_readmes(workspace, tmp_path):
    command = [PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    log = tmp_path / "imports"
    with log.open("w") as errors, subprocess.Popen(command, cwd=workspace, stderr=errors, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin)

        send(id=1, method="initialize", params=HELLO)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        tools = json.loads(server.stdout.readline())["result"]["tools"]
        imported = [line.rpartition("|")[2].strip() for line in log.read_text().splitlines()]
    assert "check_gate" in [tool["name"] for tool in tools]
    assert "mcp_setpoint.gate.adoption" in imported
    assert [name for name in imported if re.fullmatch(SLOW, name)] == []
