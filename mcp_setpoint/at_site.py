"""The code loop's use cases block, so an async door runs each in a thread, with a journal connection of its own."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from anyio import to_thread

from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site

T = TypeVar("T")


async def at_site(home: Home, workspace: Path, step: Callable[[Site], T], conversation: str = WORKSPACE) -> T:
    def run() -> T:
        with Site(home, workspace, conversation) as site:
            return step(site)

    return await to_thread.run_sync(run)
