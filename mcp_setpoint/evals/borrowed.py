"""Evals in a worktree that has no installed packages. They run in place, so only variables can lead them to any."""

import functools
import os
from collections.abc import Collection
from pathlib import Path

from mcp_setpoint.rules.verify.commands import Command, Project
from mcp_setpoint.runner.supervisors import RunContext
from mcp_setpoint.sandbox.limits import Limits
from mcp_setpoint.verify.borrowing import borrowed_by
from mcp_setpoint.verify.states import ignored_in
from mcp_setpoint.verify.toolchain import Toolchain
from mcp_setpoint.workspace.files import read_text
from mcp_setpoint.workspace.git import Tree

_FOR_PYTHON = ("PYTHONPATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "UV_NO_SYNC")


class BorrowedPackages:
    def __init__(self, tree: Tree, files: Collection[str]) -> None:
        self._workspace, self._files = tree.root, set(files)
        self._own = ignored_in(tree)
        self._borrowed = borrowed_by(tree, self._own, self._files)

    def limits(self, limits: Limits) -> Limits:
        """Node would follow a workspace's link to the main checkout's code. That is hidden, so that it fails aloud."""
        if self._borrowed is None:
            return limits
        linked = [path for path in self._borrowed.linked_code() if not self._workspace.is_relative_to(path)]
        packages = [self._borrowed.root / path for path in self._borrowed.packages]
        return limits._replace(hidden=(*limits.hidden, *linked), shown=(*limits.shown, *packages))

    def context(self, context: RunContext, scratch: Path) -> RunContext:
        """The worktree's own folders come first for Python, ahead of an editable install of the main checkout."""
        if self._borrowed is None:
            return context
        project = Project(self._files, functools.partial(read_text, self._workspace))
        toolchain = Toolchain(self._workspace, self._own, context.env, self._borrowed)
        variables = toolchain.variables(Command("", ""), project, self._workspace, scratch)
        env = context.env | {name: variables[name] for name in _FOR_PYTHON if name in variables}
        if "VIRTUAL_ENV" in variables:
            env = _with_first(env, "PATH", f"{variables['VIRTUAL_ENV']}/bin")
        if "node_modules" in self._borrowed.packages:
            modules = self._borrowed.root / "node_modules"
            env = _with_first(_with_first(env, "PATH", f"{modules}/.bin"), "NODE_PATH", str(modules))
        return context._replace(env=env)


def _with_first(env: dict[str, str], name: str, folder: str) -> dict[str, str]:
    return env | {name: os.pathsep.join(filter(None, [folder, env.get(name)]))}
