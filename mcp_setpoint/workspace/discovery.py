"""Finding a workspace's evals, its plans and its existing test command."""

import os
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.evals import settings
from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.evals.settings import Metadata, SuiteConfig, read_config, read_metadata
from mcp_setpoint.rules.evals.suite import SCRIPT, Eval, natural, shortest_names
from mcp_setpoint.rules.gate.setpoint import PLAN_FOLDERS
from mcp_setpoint.workspace.files import (
    BUILT_MARKERS,
    DEPENDENCIES,
    entries,
    read_bytes,
    read_text,
    read_whole,
    unreadable,
    walk,
)
from mcp_setpoint.workspace.worktrees import checkout_holding, is_nested_worktree

_Found = dict[str, tuple[Metadata, SuiteConfig]]


def find_evals(workspace: Path) -> list[Eval]:
    found: _Found = {}
    _search(workspace, "", SuiteConfig(), found)
    paths = sorted(found, key=natural)
    names = shortest_names(paths)
    return [Eval(path, names[path], *found[path]) for path in paths]


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name in DEPENDENCIES or name.lower().removeprefix("se-") == "00-template"


def find_plans(workspace: Path) -> list[str]:
    """The Markdown files where plans are kept, newest first."""
    folders = [f for f in PLAN_FOLDERS if (workspace / f).resolve().is_relative_to(workspace)]
    paths = [path for folder in folders for path in walk(workspace, folder) if path.lower().endswith(".md")]
    paths = [path for path in paths if checkout_holding(workspace / path, workspace) == workspace]
    return sorted(paths, key=lambda path: -os.lstat(workspace / path).st_mtime)


def _search(workspace: Path, folder: str, config: SuiteConfig, found: _Found) -> None:
    """An eval takes its settings from the nearest suite.toml above it."""
    root = evals_root(folder)
    try:
        listed = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries(f"{workspace}/{folder}")}
    except OSError as error:
        if isinstance(error, PermissionError) and not root:  # a lock names any eval that is hidden this way
            return
        raise unreadable(folder, error) from error
    if ".git" in listed and is_nested_worktree(workspace, folder):
        return
    if root:
        if settings.FILE_NAME in listed:
            config = _config_in(workspace, folder)
        if SCRIPT in listed and folder != root:
            readmes = sorted([name for name in listed if name.lower() == "readme.md"])
            readme = read_text(workspace, f"{folder}/{readmes[0]}") if readmes else ""
            found[folder] = read_metadata(readme), config
    elif folder and not BUILT_MARKERS.isdisjoint(listed):
        return
    for name, is_folder in listed.items():
        if is_folder and not is_passed_over(name):
            _search(workspace, f"{folder}/{name}" if folder else name, config, found)


def _config_in(workspace: Path, folder: str) -> SuiteConfig:
    path = f"{folder}/{settings.FILE_NAME}"
    text = read_whole(workspace, path)
    if not text and read_bytes(workspace, path) is None:  # its `lock` would be lost without a word
        raise SetpointError(f"{path} is not a file within the workspace.", "Put the file itself there.")
    return read_config(text, folder)
