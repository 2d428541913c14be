"""Making a home that hooks rely on. Only `init` and `connect` do."""

import os
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.gate.lineage import UNKNOWN, agents_conversation
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal.journal import Journal


def require_user(home: Home, command: str) -> None:
    """For what needs no passphrase. The hook refuses these commands in plain sight, and this in a script."""
    conversation = agents_conversation(home)
    if conversation is None or _is_empty(home.journal):  # that one knows of no agent, and these commands replace it
        return
    if conversation == UNKNOWN:
        raise SetpointError(
            f"`mcp-setpoint {command}` is for the user, and the journal {home.journal}, "
            "which tells an agent's commands from the user's, cannot be read.",
            "The user runs it in their own terminal. If the journal is damaged, they move it aside first.",
        )
    raise SetpointError(
        f"`mcp-setpoint {command}` is for the user, and this was started from an agent's session.",
        "The user runs it in their own terminal.",
    )


def _is_empty(file: Path) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) == 0


def needs_init(home: Home) -> bool:
    """From files alone, so that connecting never waits for a database."""
    return not os.path.lexists(home.applied) and not home.has_database()


def set_up_home(home: Home) -> None:
    """Also closes one that was left open to other users, and replaces a journal that is lost."""
    home.make_folder()
    with Journal(home, anew_if_lost=True):
        home.mark_set_up()
