"""Finding the agent's repository, and staying inside it."""

from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.text import as_named
from mcp_setpoint.workspace.files import exists, real_path


def find_root(start: Path) -> Path | None:
    """The nearest repository at or above `start`, else the nearest folder with evals. Never `~` or above."""
    user = Path.home().resolve()
    folders = [f for f in (start, *start.parents) if not user.is_relative_to(f)]
    for marker in (".git", "setpoint-evals"):
        for folder in folders:
            if exists(folder / marker):
                return folder
    return None


def inside(workspace: Path, path: str) -> Path:
    """The real place of a path that an agent named. No `..` or symlink may lead out of the workspace."""
    if "\0" in path:
        raise SetpointError("The path holds a NUL character.", "Give a plain path from the workspace.")
    if as_named(path) != path and exists(workspace / as_named(path)):
        path = as_named(path)
    real = Path(real_path(str(workspace / path)))
    if not real.is_relative_to(workspace):
        raise SetpointError(f"{path!r} leads outside the workspace.", f"Name a path within {workspace}.")
    return real
