"""Which of the clients' settings start this program. A script can take them away where no hook sees it."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcp_setpoint.sandbox.limits import hook_settings
from mcp_setpoint.workspace.files import entries, is_folder, read_bytes, real_path
from mcp_setpoint.workspace.worktrees import main_checkout_of

_OUR_COMMAND = rb"mcp[-_]setpoint\W+(?:args\W+)?(?:hook|serve)\b"  # as a line or as a list, in JSON, TOML or JavaScript


def hook_entries(workspace: Path, at_least: Iterable[tuple[str, int]] = ()) -> tuple[tuple[str, int], ...]:
    """Each file that names our hook or server, and how often. `at_least` is an earlier count that still stands."""
    counts = dict(at_least)
    for file in _settings_files(workspace):
        real = Path(real_path(file))  # the user's own are often links into a repository of dotfiles
        found = len(re.findall(_OUR_COMMAND, read_bytes(real.parent, real.name) or b""))
        name = file.removeprefix(f"{workspace}/")
        if found > counts.get(name, 0):
            counts[name] = found
    return tuple(counts.items())


def has_hooks_only(client: str, workspace: Path) -> bool:
    """Claude Code, started in a worktree beside the main checkout, runs that checkout's hooks but not its server."""
    main = main_checkout_of(workspace) if client == "claude" else None
    if main is None or workspace.is_relative_to(main):
        return False
    return _names_server(main) and not _names_server(workspace)


def _names_server(checkout: Path) -> bool:
    return re.search(_OUR_COMMAND, read_bytes(checkout, ".mcp.json") or b"") is not None


def _settings_files(workspace: Path) -> Iterator[str]:
    for place in hook_settings(workspace):
        if not os.access(place, os.R_OK):  # nor can the client read it
            continue
        if is_folder(place):
            yield from (entry.path for entry in entries(place))
        else:
            yield place
