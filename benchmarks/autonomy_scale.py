"""What three MCP tools cost at 100,000 predictions, against 100. Each is called over stdio, on a real server."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from history import fill
from mcp import Client, StdioServerParameters
from timing import PRODUCT, medians, print_ratios

from mcp_setpoint.home.home import Home

SIZES, ROUNDS = (100, 100_000), 51


def new_requests() -> Iterator[dict[str, Any]]:
    """All different, or the server would only return the first again."""
    asked = {"outcome": "Bounces fall below 2%.", "due": "12h", "probability": 0.8, "action_type": "pause_campaign"}
    return (asked | {"arguments": {"campaign": f"autumn-{number}", "hours": 4}} for number in count())


class Agent:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self._portal, self._client = portal, client
        self._requests, self._cleared = new_requests(), []

    def get_autonomy_status(self) -> None:
        self._call("get_autonomy_status", {})

    def file_prediction(self) -> None:
        filed = self._call("file_prediction", next(self._requests))
        assert filed["state"] == "cleared", filed["reasons"]
        self._cleared.append(filed["id"])

    def take_action(self) -> None:
        assert self._call("take_action", {"id": self._cleared.pop()})["state"] == "taken"

    def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, start_blocking_portal() as portal, ExitStack() as servers:
        subprocess.run(["git", "init", "-q", workspace := Path(folder, "shop")], check=True)
        agents = {}
        for size in SIZES:
            portal.call(fill, home := Home(Path(folder, f"home-{size}")), size)
            serve = StdioServerParameters(command=PRODUCT, args=["serve", "--home", str(home.root)], cwd=workspace)
            agents[size] = Agent(portal, servers.enter_context(portal.wrap_async_context_manager(Client(serve))))
        for tool in ("get_autonomy_status", "file_prediction", "take_action"):  # the last two add to the history
            rivals = {f"{tool} at {size:,}": getattr(agent, tool) for size, agent in agents.items()}
            print_ratios(medians(rivals, ROUNDS))


if __name__ == "__main__":
    main()
