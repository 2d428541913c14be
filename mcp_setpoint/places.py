"""The two places that a use case works in, kept apart: the agent can write all of the workspace."""

from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home, MisplacedHomeError, find_home
from mcp_setpoint.workspace.root import find_root


class Places:
    def __init__(self, home: Path | None = None, workspace: Path | None = None, *, cwd: Path | None = None):
        if workspace and not workspace.expanduser().is_dir():
            raise SetpointError(f"The workspace {workspace} is not a folder.", "Check --workspace.")
        self.as_given = (home, workspace)
        self.cwd = (cwd or _working_folder()).resolve()
        self._root = workspace.expanduser().resolve() if workspace else find_root(self.cwd)
        self._home = find_home(home)
        self.has_workspace = True

    def without_workspace(self) -> "Places":
        """For a team's service, whose agents work elsewhere: the folder that it was started in means nothing."""
        places = Places(*self.as_given, cwd=self.cwd)
        places.has_workspace, places._root = False, self._root if self.as_given[1] else None
        return places

    @property
    def home(self) -> Home:
        """The owner may work from any folder, `~` included, so only a real workspace is held against it."""
        if self._root:
            self._keep_apart(self._root)
        return self._home

    @property
    def root(self) -> Path:
        """The workspace, before it is checked."""
        return self._root or self.cwd

    @property
    def workspace(self) -> Path:
        self._keep_apart(self.root)
        return self.root

    @property
    def holds_home(self) -> bool:
        """Whether the workspace does, so that it cannot be used as one."""
        return self._is_home_in(self.root)

    def _is_home_in(self, workspace: Path) -> bool:
        # A link in the workspace that points at a safe home is no safer: the agent can point it elsewhere.
        given = self._home.as_given
        steps = [step.parent.resolve() / step.name for step in (given, *given.parents) if step.is_symlink()]
        return any(step.is_relative_to(workspace) for step in (self._home.root, *steps))

    def _keep_apart(self, workspace: Path) -> None:
        if self._is_home_in(workspace):
            raise MisplacedHomeError(
                f"The home {self._home.as_given} is inside the workspace {workspace}, where the agent could write it.",
                "Work from your project's folder, or choose a --home outside it.",
            )


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise SetpointError("The working folder no longer exists.", "Start again in one that does.") from None
