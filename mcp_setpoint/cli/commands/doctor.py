from mcp_setpoint.cli.output import AsJson, show
from mcp_setpoint.places import Places


async def command(places: Places, as_json: AsJson = False) -> None:
    """Check the home, the policy, confinement, and each connected client's server and hooks. Name the trust level."""
    # It brings in the MCP SDK, which `--help` can do without.
    from mcp_setpoint.setup.doctor import diagnose, doctor_view

    view = doctor_view(await diagnose(places))
    show(view, as_json, good=view.ok)
