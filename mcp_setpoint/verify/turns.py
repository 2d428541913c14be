"""A conversation's base: the workspace as its prompt found it, uncommitted work included.

It stands until a verification has passed, so that no later prompt makes a broken change a part of the base.
"""

import contextlib
import zlib
from typing import TYPE_CHECKING

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.site import Site
from mcp_setpoint.verify.memory import Memory

if TYPE_CHECKING:  # most prompts need no look at the workspace, and are not to wait for its imports
    from mcp_setpoint.verify.states import Base

_LONGEST_LOOK = 5.0  # seconds, for which the user's prompt may wait


def begin_turn(site: Site) -> None:
    memory = Memory(site.store, site.workspace)
    name = _name(site.conversation)
    if (memory.folder / name).exists() and not (memory.folder / f"{name}.passed").exists():
        return
    import threading

    memory.save(name, None)  # if the look fails or is slow, the merge base serves, and no later prompt tries again
    memory.forget(f"{name}.passed")
    looking = threading.Thread(target=_keep_base, args=(site, memory, name), daemon=True)
    looking.start()
    looking.join(_LONGEST_LOOK)


def _keep_base(site: Site, memory: Memory, name: str) -> None:
    from mcp_setpoint.verify.states import look
    from mcp_setpoint.workspace.git import Tree

    with contextlib.suppress(SetpointError, OSError):  # a verification meets the same fault, and explains it
        memory.save(name, look(Tree(site.workspace, site.home.root), memory).state)


def base_of(memory: Memory, conversation: str) -> "Base | None":
    from mcp_setpoint.verify.states import Base, State

    stored = memory.load(_name(conversation))
    return Base(State(*stored), "the turn's base") if stored else None


def note_verdict(memory: Memory, conversation: str, *, passed: bool) -> None:
    if passed:
        memory.write(f"{_name(conversation)}.passed", b"")
    else:
        memory.forget(f"{_name(conversation)}.passed")


def _name(conversation: str) -> str:
    return f"turns/{zlib.crc32(conversation.encode(errors='replace')):08x}"
