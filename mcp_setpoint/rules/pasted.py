"""What a web page or a word processor leaves in a shell command that is copied from it."""

import re

from mcp_setpoint.errors import SetpointError

NO_BREAK_SPACE = r"[\u00a0\u2007\u202f]"


def typed_command(command: str, place: str) -> str:
    """The shell would take `npm start` with a no-break space for one word, and say that it is not found."""
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", command)
    if re.search(NO_BREAK_SPACE, unquoted):
        raise SetpointError(f"{place} has a no-break space: {command[:80]!r}.", "Type a plain space in its place.")
    return command
