"""The demo's stage: a temporary workspace and home, an agent on a real server, and an owner at a real command line."""

import json
import os
import re
import secrets
import shlex
import shutil
import sys
import tempfile
import textwrap
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import TextContent
from rich.console import Console
from rich.text import Text

from mcp_setpoint.cli.demo.campaigns import campaign_service, point_starters
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.package import bundled
from mcp_setpoint.places import Places
from mcp_setpoint.sandbox.mechanism import choose
from mcp_setpoint.text import inert

_PROGRAM = (sys.executable, "-P", "-m", "mcp_setpoint")
# Lines of a reply that repeat the request or the policy, or advise the agent. The tour leaves them out.
_ROUTINE = re.compile(r"^(  (arguments:|predicts:|filed:|lapses:|said \d)|sensor \w|Next: ).*\n?", re.MULTILINE)

OWNERS_WAIT = "1s"  # in place of the starter's hour: the example service shows a change at once

Result = dict[str, Any]


class Stage:
    client: Client

    def __init__(self, folder: Path) -> None:
        self.workspace, self.home = folder / "orders", folder / "home"
        self.passphrase = secrets.token_hex(6)
        self.env = {**os.environ, "MCP_SETPOINT_HOME": str(self.home), "XDG_CACHE_HOME": str(folder / "cache")}
        self.env["XDG_STATE_HOME"] = str(folder / "state")
        self.env["no_proxy"] = "127.0.0.1"  # both example services are here, whatever proxy the user has
        self._console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
        self._steps = 0

    def part(self, title: str, setting: str) -> None:
        self._console.print()
        self._console.rule(Text(title, "bold"), align="left")
        self.narrate(setting, indent=0)

    def step(self, title: str) -> None:
        self._steps += 1
        self._console.print(Text(f"\n{self._steps}. {title}", "bold"))

    def narrate(self, text: str, style: str = "", indent: int = 3) -> None:
        for line in inert(text).splitlines():
            margin = " " * indent
            folded = textwrap.fill(line, self._console.width, initial_indent=margin, subsequent_indent=margin + "    ")
            self._console.print(Text(folded, style), soft_wrap=True)

    async def agent(self, tool: str, *, quiet: bool = False, **arguments: Any) -> Result:
        result = await self.client.call_tool(tool, arguments)
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        if not quiet:
            spelt = ", ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
            self.narrate(f"agent> {tool}({spelt})", "cyan")
            self._quote(text)
        expect(not result.is_error, text)
        return dict(result.structured_content or {})

    async def owner(
        self, *arguments: str, quiet: bool = False, headline: bool = False, refusal: str | None = None
    ) -> None:
        """With `refusal`, the command must fail, and in those words."""
        command = [*_PROGRAM, *arguments, "--passphrase-stdin"]
        given = f"{self.passphrase}\n".encode()
        done = await anyio.run_process(command, input=given, cwd=self.workspace, env=self.env, check=False)
        said = (done.stdout + done.stderr).decode()
        if not quiet:
            self.narrate(f"owner$ mcp-setpoint {shlex.join(arguments)}", "magenta")
            self._quote(said.partition("\n")[0] if headline else said)
        expect(done.returncode and refusal in said if refusal else not done.returncode, said)

    async def open_console(self) -> None:
        from mcp_setpoint.server.address import Address
        from mcp_setpoint.server.transports import serve_console

        def show(url: str) -> None:
            self.narrate(f"Sign in with the passphrase {self.passphrase}   Ctrl-C ends the demo.", "bold", indent=0)
            if sys.stdout.isatty():  # a text browser would wait for the server, so not in this thread
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        await serve_console(Places(self.home, self.workspace), Address("127.0.0.1", 0), show)

    def _quote(self, reply: str) -> None:
        self.narrate(_ROUTINE.sub("", reply).rstrip(), indent=5)


def expect(held: object, otherwise: str) -> None:
    """Nothing here is canned, so the tour checks each step, and stops if one goes otherwise."""
    if not held:
        raise SetpointError(f"The demo did not go as planned: {otherwise}", "The output above shows the last step.")


@asynccontextmanager
async def open_stage() -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="setpoint-demo-") as folder, campaign_service() as (address, key):
        stage = Stage(Path(folder).resolve())
        shutil.copytree(bundled("examples") / "orders", stage.workspace, copy_function=shutil.copyfile)
        point_starters(Home(stage.home), address, key, after=OWNERS_WAIT)
        if choose() is None:
            stage.narrate("No confinement works on this machine, so the demo's own home switches it off.", "yellow")
            (stage.home / "policies" / "code.toml").write_text('[evals]\nsandbox = "off"\n')
        await stage.owner("init", quiet=True)
        server = StdioServerParameters(
            command=_PROGRAM[0], args=[*_PROGRAM[1:], "serve"], cwd=stage.workspace, env=stage.env
        )
        async with Client(server) as stage.client:
            yield stage
