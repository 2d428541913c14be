"""A session in a folder that holds the home, such as `~`. There can be no gate there, which is said once."""

import hashlib
import os
import tempfile
from pathlib import Path

from mcp_setpoint.gate.caller import Caller
from mcp_setpoint.hooks.event import Answer


def misplaced_answer(caller: Caller) -> Answer:
    if not _is_first_time(caller):
        return Answer()
    words = (
        f"mcp-setpoint has no gate in {caller.places.root}, because that folder holds its home. "
        "Reading works as usual, but edits are denied. To change files, start the session in your project's folder."
    )
    return Answer(context=words, notice=words)


def _is_first_time(caller: Caller) -> bool:
    """The mark cannot go in the home, which is not to be used from here."""
    name = hashlib.sha256(ascii((os.getuid(), caller.conversation, caller.places.root)).encode()).hexdigest()[:24]
    try:
        Path(tempfile.gettempdir(), f"mcp-setpoint-told-{name}").touch(0o600, exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
