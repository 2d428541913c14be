"""The MCP server, with the tools of the loops that were asked for."""

from collections.abc import Collection
from importlib.metadata import version

from mcp.server.request_state import RequestStateSecurity

from mcp_setpoint.server.autonomy_tools import add_autonomy_tools
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.fleet_tools import add_fleet_tools
from mcp_setpoint.server.gate_tools import add_gate_tools
from mcp_setpoint.server.guidance import add_prompts, instructions
from mcp_setpoint.server.late_answers import ANSWER_SECONDS, explain_lapsed_answer
from mcp_setpoint.server.run_tools import add_run_tools
from mcp_setpoint.server.tools import StrictServer
from mcp_setpoint.server.verify_tools import add_verify_tools


def build_server(backend: Backend, loops: Collection[str]) -> StrictServer:
    loops = {loop for loop in loops if loop != "fleet" or backend.has_fleet()}
    server = StrictServer(
        "setpoint",
        title="mcp-setpoint",
        version=version("mcp-setpoint"),
        instructions=instructions(loops),
        log_level="WARNING",
        request_state_security=RequestStateSecurity.ephemeral(ttl=ANSWER_SECONDS),
    )
    server.middleware.insert(0, explain_lapsed_answer)  # outside the SDK's check of the state
    server.places = backend.places
    if "code" in loops:
        add_gate_tools(server, backend)
        add_run_tools(server, backend.places)
        add_verify_tools(server, backend.places)
        add_prompts(server)
    if "autonomy" in loops:
        add_autonomy_tools(server, backend)
    if "fleet" in loops:
        add_fleet_tools(server, backend)
    return server
