"""Asking a service's `ready` address."""

import contextlib
import socket
from urllib.parse import urlsplit

from mcp_setpoint.rules.secrets import is_this_machine
from mcp_setpoint.sandbox.limits import Limits

_PORTS = {"http": 80, "https": 443}


def is_well_formed(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_within_reach(url: str, limits: Limits) -> bool:
    """The worker asks it, unconfined, so it must be an address that the evals could ask themselves."""
    if limits.network:
        return True
    parts = urlsplit(url)
    is_literal = not (parts.hostname or "").endswith(".localhost")  # such a name may go to a name server
    return is_this_machine(parts.netloc) and is_literal and parts.port not in limits.closed_ports


def is_closed(url: str) -> bool:
    """Nothing listens there. A service that is only slow, or unwell, has not died."""
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), timeout=2).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def answers(url: str) -> bool:
    """One plain request: no proxy and no redirect, since the worker is not confined and the URL is the agent's."""
    import http.client

    try:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(parts.netloc, timeout=2)) as connection:
            connection.request("GET", f"{parts.path or '/'}?{parts.query}".rstrip("?"))
            return connection.getresponse().status < 404  # a refusal to a stranger still shows that it is up
    except (OSError, ValueError, http.client.HTTPException):
        return False
