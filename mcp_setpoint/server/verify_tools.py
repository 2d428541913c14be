"""The tool that judges a change by the project's own tests."""

import time
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult

from mcp_setpoint.places import Places
from mcp_setpoint.server.call import CodeToolCall, WaitSeconds
from mcp_setpoint.server.tools import RECORDS, StrictServer, reply
from mcp_setpoint.text import inert
from mcp_setpoint.verify.report import Report, short_report

VERIFY_CHANGE = (
    "Judge your changes by the project's own tests, old and new, on the old and the new code: proven, kept, review, "
    "broken or unknown. Call it before you say done, unless the prompt says that tests run when you stop. "
    "If state is running after wait_seconds, call it again."
)
_NOTICE_SECONDS = 2.0  # some clients drop a call that sends no progress


def add_verify_tools(server: StrictServer, places: Places) -> None:
    @server.tool(description=VERIFY_CHANGE, annotations=RECORDS)
    async def verify_change(context: Context, wait_seconds: WaitSeconds = 45) -> Annotated[CallToolResult, Report]:
        return reply(short_report(await verified(CodeToolCall(places), context, wait_seconds)))


async def verified(call: CodeToolCall, context: Context, wait_seconds: float) -> Report:
    """Against the turn's base. If the wait ends first, the tests go on."""
    from mcp_setpoint.verify.starting import Request, Verification  # the server starts sooner without them

    verification = await call.do(lambda site: Verification(site, Request(of_turn=True)))
    notices = 0
    while True:
        report = await anyio.to_thread.run_sync(verification.report)
        elapsed = time.monotonic() - call.began
        if report.state != "running" or elapsed >= wait_seconds - 0.5:
            return report
        if elapsed > notices * _NOTICE_SECONDS:
            notices += 1
            await context.report_progress(notices, None, inert(report.summary))
        await anyio.sleep(0.05)
