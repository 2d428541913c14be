"""Running the hook and the server as a client would. Each returns what went wrong, or None."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path

import anyio
import mcp
from mcp.client.stdio import get_default_environment, stdio_client

from mcp_setpoint.clients.catalog import HOOK_SECONDS, Client
from mcp_setpoint.clients.launch import Launch

CONVERSATION = "mcp-setpoint-doctor"


async def hook_fault(client: Client, launch: Launch, workspace: Path) -> str | None:
    """It is asked about an edit in the home, which it must deny whatever the gate's state."""
    target = f"{launch.home}/probe"
    payload = json.dumps({"cwd": str(workspace), **_edit_of(target, client)}).encode()
    line = shlex.join(launch.hook(client.name))
    env = get_default_environment()
    try:
        with tempfile.TemporaryFile() as stdin, anyio.fail_after(HOOK_SECONDS):  # a pipe breaks if the hook dies first
            stdin.write(payload)
            stdin.seek(0)
            done = await anyio.run_process(line, stdin=stdin, cwd=workspace, env=env)
    except TimeoutError:
        return f"It gave no answer in {HOOK_SECONDS} s."
    except subprocess.CalledProcessError as error:
        return f"It exited with status {error.returncode}. {_last_line(error.stderr.decode(errors='replace'))}"
    reply = done.stdout.decode(errors="replace").strip()
    denied = reply.startswith("{") and "is the owner's home" in reply  # a hook that has failed denies too
    return None if denied else f"Asked about an edit in the home, it answered: {reply or 'nothing'}"


async def server_fault(launch: Launch, workspace: Path) -> str | None:
    program, *arguments = launch.serve()
    server = mcp.StdioServerParameters(command=program, args=arguments, cwd=workspace)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            with anyio.fail_after(HOOK_SECONDS):
                async with mcp.Client(stdio_client(server, errors)) as session:
                    tools = [tool.name for tool in (await session.list_tools()).tools]
        except Exception as error:  # the SDK's, in groups; the server's standard error says more
            errors.seek(0)
            return f"It did not answer. {_last_line(errors.read()) or repr(error)}"
    return None if "check_gate" in tools else "It does not offer check_gate."


def _edit_of(path: str, client: Client) -> dict[str, object]:
    arguments = {"file_path": path, "content": "probe"}
    if client.name == "opencode":
        return {"input": {"tool": "write", "sessionID": CONVERSATION}, "output": {"args": arguments}}
    call = {"tool_name": "Write", "tool_input": arguments}
    return {"hook_event_name": client.events.tool, "session_id": CONVERSATION, **call}


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
