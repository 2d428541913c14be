"""The fleet loop's tools, which are listed only where a fleet is declared."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from mcp_setpoint.errors import nearest
from mcp_setpoint.fleet.views import ReportedView, SteeringView, agents_view
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.tools import READS, RECORDS, StrictServer, reply

REPORT_ACTIVITY = (
    "Report one finished item of work, so that the fleet can be steered. channel: where it went, or the path of the "
    "file it changed. self_referential: it only answers other items; if left out, that is read from the text."
)
GET_STEERING = (
    "The fleet's signals, and the nudges for this agent in this frame. Call it before you choose your next item."
)


def add_fleet_tools(server: StrictServer, backend: Backend) -> None:
    @server.tool(description=REPORT_ACTIVITY, annotations=RECORDS)
    async def report_activity(
        agent: str, channel: str, text: str = "", self_referential: bool | None = None, error: bool = False
    ) -> Annotated[CallToolResult, ReportedView]:
        from mcp_setpoint.fleet.frames import report_activity

        ledger = await backend.ledger()
        reporter = backend.agent()
        fleet, item = await report_activity(ledger, reporter, agent, channel, text, self_referential, error)
        declared = fleet.channel_of(channel)
        note = None
        if not declared:
            note = f"That channel is not declared, so balance leaves it out. {nearest(channel, fleet.channels)}"
        return reply(ReportedView(True, bool(item.self_referential), declared, note))

    @server.tool(description=GET_STEERING, annotations=READS)
    async def get_steering(
        agent: Annotated[str, Field(max_length=200)] | None = None,
    ) -> Annotated[CallToolResult, SteeringView]:
        from mcp_setpoint.fleet.frames import step

        taken = await step(await backend.ledger(), backend.places.home)
        return reply(agents_view(taken.frame, agent))
