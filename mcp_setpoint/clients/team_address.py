"""Which addresses a token may be sent to."""

import re
from urllib.parse import urlsplit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.network.route import is_loopback

_URL = re.compile(r"https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(/[\w.~%-]+)*/*", re.ASCII | re.IGNORECASE)


def team_url(typed: str) -> str:
    """The address of the MCP endpoint, however much of its end was typed."""
    try:
        parts = urlsplit(typed.strip())
        is_plain = _URL.fullmatch(typed.strip()) and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain:  # it is not quoted, since it may hold a password
        remedy = "Write it like https://setpoint.example.com/mcp, with no user, password or query."
        raise SetpointError("--url is not the address of a team server.", remedy)
    url = f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/').removesuffix('/mcp')}/mcp"
    if parts.scheme == "http" and not is_loopback(url):
        problem = f"The token would cross the network to {parts.hostname} unencrypted."
        raise SetpointError(problem, "Use https, through a reverse proxy. Plain http is for loopback only.")
    return url
