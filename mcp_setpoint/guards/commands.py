"""Before a shell command. Only what its text shows can be refused; other writes are found when the turn ends."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.gate.caller import Caller
from mcp_setpoint.guards.named_files import Wildcards, is_shut_off, why_private
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.snapshot import Guards
from mcp_setpoint.rules.calls import Edit, patch_edits
from mcp_setpoint.rules.shell.expansion import UNKNOWN
from mcp_setpoint.rules.shell.meaning import Line, Own, read_line
from mcp_setpoint.rules.shell.programs import AGENTS_COMMANDS, OWNERS_COMMANDS, Write
from mcp_setpoint.workspace.files import exists

if TYPE_CHECKING:
    from mcp_setpoint.site import Site


def line_of(command: str, home: Home, cwd: Path) -> Line:
    """The shell's variables are taken to be the hook's: both have them from the client."""
    folders = (cwd, *cwd.parents) if "--show-toplevel" in command else ()
    top = next((str(folder) for folder in folders if exists(folder / ".git")), UNKNOWN)
    return read_line(command, str(cwd), {"MCP_SETPOINT_HOME": str(home.root), **os.environ}, top)


def why_owners(line: Line, home: Home, cwd: Path) -> str | None:
    """Refuses the owner's commands, and reading the owner's private files."""
    for own in filter(_is_owners, line.own):
        command = own.arguments[0].replace("\0", "…")[:40]
        return f"`mcp-setpoint {command}` is for the owner. Ask the user to run it in their own terminal."
    return why_private(home, cwd, line.reads)


def _is_owners(own: Own) -> bool:
    """All that is not the agent's is the owner's, commands yet to be added included."""
    words = own.arguments
    if not words or _asks_for_help(words) or words[0] in (*AGENTS_COMMANDS, "--version"):
        return False
    is_dry_run = words[:2] == ("fleet", "step") and "--dry-run" in words
    if is_dry_run or words[:2] in (("policy", "check"), ("fleet", "simulate")):
        return False
    return not own.guessed or words[0] in OWNERS_COMMANDS


def _asks_for_help(words: tuple[str, ...]) -> bool:
    """After another option, `--help` could be its value."""
    return next((word for word in words if word.startswith("-")), None) in ("--help", "-h")


def why_not_write(caller: Caller, line: Line, guards: Guards) -> str | None:
    """For a line that may write. A journal that cannot be used raises, as it does for an edit."""
    gate_calls = sum(own.arguments[:1] == ("gate",) and not _asks_for_help(own.arguments) for own in line.own)
    if gate_calls > 1:  # the second would find no claim, and pass for the user's own
        return "Run each `mcp-setpoint gate` in a call of its own, or use check_gate."
    with caller.site() as site:
        if line.writes and (why := _why_not_those_files(caller, site, line, guards)):
            return why
        if any(change.command not in ("add", "commit") for change in line.git_changes):
            from mcp_setpoint.guards.git_cleanups import why_removes_hooks

            if why := why_removes_hooks(site.home, site.workspace, line.git_changes):
                return why
        if gate_calls:
            site.leave_claim("gate", {})
    return None


def _why_not_those_files(caller: Caller, site: "Site", line: Line, guards: Guards) -> str | None:
    from mcp_setpoint.guards.checkouts import Checkouts
    from mcp_setpoint.guards.paths import OffLimits, target_of

    checkouts = Checkouts(site, guards.protect)
    has_left = caller.places.root != caller.checkout_from(site)  # for a submodule, or another repository
    elsewhere = OffLimits(site.home.root, caller.places.root, guards.protect) if has_left else None
    for write in _written(line):
        target = target_of(caller.cwd, write.path, removes=write.how == "removes")
        if elsewhere and (why := elsewhere.why_not(target)):
            return why
        may_be_real = write.how != "doubtful" or exists(write.path)
        if why := checkouts.why_not(target, may_be_locked=may_be_real):
            return why
    return None


def _written(line: Line) -> Iterator[Write]:
    """One for each file, with its wildcards expanded."""
    wildcards = Wildcards()
    for write in dict.fromkeys(line.writes):
        paths = wildcards.paths(os.path.expanduser(write.path))
        if write.named_after:
            sources = wildcards.paths(os.path.expanduser(write.named_after))
            paths = [os.path.join(paths[-1], os.path.basename(source.rstrip("/"))) for source in sources]
        for path in paths:
            is_left_as_it_is = write.how == "creates" and os.path.lexists(path)
            if not is_left_as_it_is and not is_shut_off(os.path.dirname(os.path.normpath(path)) + "/."):
                yield Write(path, write.how)


def edits_of(line: Line) -> tuple[Edit, ...]:
    """Those that it makes with `apply_patch`."""
    edits = []
    for patch in dict.fromkeys(line.patches):
        for edit in patch_edits(patch.text):
            edits.append(edit._replace(path=edit.path and os.path.join(os.path.expanduser(patch.folder), edit.path)))
    return tuple(edits)
