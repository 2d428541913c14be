"""One call of a code tool: its steps, and its wait for a run."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from mcp_setpoint.evals import results
from mcp_setpoint.evals.report import short_report
from mcp_setpoint.evals.results import assess_run
from mcp_setpoint.places import Places
from mcp_setpoint.rules.evals.run import Run
from mcp_setpoint.server.claims import CONVERSATION
from mcp_setpoint.server.tools import reply
from mcp_setpoint.site import Site, at_site

Text = Annotated[str, Field(max_length=4000)]
WaitSeconds = Annotated[float, Field(ge=0, le=3600)]
T = TypeVar("T")


class Call:
    def __init__(self, places: Places) -> None:
        self.places, self.began = places, time.monotonic()

    async def do(self, step: Callable[[Site], T]) -> T:
        return await at_site(self.places.home, self.places.workspace, step, CONVERSATION.get())

    async def report(self, run: Run, wait: float, context: Context) -> CallToolResult:
        """Report when the run ends, or just before the wait does. Giving up on the call leaves the run going."""
        # Making the report takes about as long as the look at the workspace that the call began with.
        reserve = max(0.5, 2 * (time.monotonic() - self.began))
        with anyio.move_on_after(self.began + wait - reserve - time.monotonic()):
            await self._follow(run, context)
        return reply(await self.do(lambda site: short_report(assess_run(site, results.find_run(site, run.id)))))

    async def _follow(self, run: Run, context: Context) -> None:
        seen, told, beats, pause = 0, 0.0, 0, 0.02
        while not (now := await self.do(partial(results.progress, run=run, seen=seen))).ended:
            seen += len(now.results)
            if now.results or time.monotonic() - told > 2:
                # Progress must rise with every notice, and some clients drop a call that sends none.
                told, beats = time.monotonic(), 0 if now.results else beats + 1
                message = f"{seen}/{len(run.terms.evals)} evals ended"
                await context.report_progress(seen + beats / (beats + 1000), len(run.terms.evals), message)
            await anyio.sleep(pause := min(pause * 1.3, 0.25))
