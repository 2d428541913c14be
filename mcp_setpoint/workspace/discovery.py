"""Finding a workspace's evals, its plans and its existing test command."""

import os
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_setpoint.errors import SetpointError, nearest, unknown
from mcp_setpoint.rules.evals import settings
from mcp_setpoint.rules.evals.extending import extended
from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.evals.metadata import Metadata, readme_among
from mcp_setpoint.rules.evals.settings import SuiteConfig, read_config
from mcp_setpoint.rules.evals.suite import SCRIPT, Eval, natural, shortest_names
from mcp_setpoint.rules.gate.setpoint import PLAN_FOLDERS
from mcp_setpoint.workspace.files import BUILT_MARKERS, DEPENDENCIES, entries, exists, read_document, unreadable, walk
from mcp_setpoint.workspace.root import inside
from mcp_setpoint.workspace.worktrees import checkout_holding, is_nested_worktree

if TYPE_CHECKING:
    from mcp_setpoint.rules.plans.plan import Plan

_Found = dict[str, tuple[Metadata, SuiteConfig]]


def find_evals(workspace: Path, is_worth_a_look: Callable[[str], bool] = lambda _folder: True) -> list[Eval]:
    """`is_worth_a_look` can rule out folders that lie outside those of evals, and below the top level."""
    found: _Found = {}
    waiting = [("", SuiteConfig())]
    while waiting:
        folder, config = waiting.pop()
        if "/" not in folder or evals_root(folder) or is_worth_a_look(folder):
            waiting += _search(workspace, folder, config, found)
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


def plan_of(workspace: Path, name: str) -> tuple[str, "Plan"]:
    """The plan's path from the workspace root, and what it holds. That may be no criterion."""
    from mcp_setpoint.rules.plans.plan import read_plan  # slow to import, and most runs read no plan

    file = inside(workspace, name)
    if not file.is_file():
        raise unknown("plan", name, find_plans(workspace))
    path = str(file.relative_to(workspace))
    plan = read_plan(read_document(workspace, path))
    if plan.unread:
        raise SetpointError(f"{path} cannot be read whole: {plan.unread.why}.", plan.unread.remedy)
    return path, plan


def plan_path(workspace: Path, config: SuiteConfig) -> str | None:
    """From the workspace root. It may be written from there, or from the suite.toml."""
    if not config.plan:
        return None
    for path in (config.plan, posixpath.join(config.folder, config.plan)):
        file = (workspace / path).resolve()
        if file.is_relative_to(workspace) and file.is_file():
            return str(file.relative_to(workspace))
    return config.plan


def plans_of(workspace: Path, evals: Iterable[Eval]) -> list[str]:
    """Those that they belong to."""
    plans = [plan_path(workspace, config) for config in dict.fromkeys(each.config for each in evals)]
    return list(dict.fromkeys(filter(None, plans)))


def has_config(workspace: Path, folder: str) -> bool:
    path = f"{folder}/{settings.FILE_NAME}"
    try:
        return exists(workspace / path)
    except OSError as error:
        raise unreadable(path, error) from error


def config_in(workspace: Path, folder: str) -> SuiteConfig:
    """The folder's suite.toml, with what it takes from those that it extends."""
    chain = [_own_config(workspace, folder)]
    while chain[-1].extends:
        base = _extended_folder(workspace, chain[-1])
        folders = [config.folder for config in chain]
        if base in folders:
            problem = f"{chain[-1].files[0]}: `extends` goes round in a circle: {' → '.join([*folders, base])}."
            raise SetpointError(problem, "Remove `extends` from one of them.")
        chain.append(_own_config(workspace, base))
    config = chain.pop()
    while chain:
        config = extended(chain.pop(), config)
    return config


def config_or_fault(workspace: Path, folder: str) -> SuiteConfig:
    """A faulty suite.toml stops its own evals, and no others."""
    try:
        return config_in(workspace, folder)
    except SetpointError as error:
        return SuiteConfig(folder, files=(f"{folder}/{settings.FILE_NAME}",), fault=str(error))


def folders_with_config(workspace: Path, parent: str) -> list[str]:
    """Those directly within `parent`."""
    found = []
    for entry in entries(workspace / parent):
        folder = f"{parent}/{entry.name}"
        if entry.is_dir(follow_symlinks=False) and not is_passed_over(entry.name) and has_config(workspace, folder):
            found.append(folder)
    return sorted(found)


def _search(workspace: Path, folder: str, config: SuiteConfig, found: _Found) -> list[tuple[str, SuiteConfig]]:
    """Returns the folders to search next. An eval takes its settings from the nearest suite.toml above it."""
    root = evals_root(folder)
    try:
        listed = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries(f"{workspace}/{folder}")}
    except OSError as error:
        if isinstance(error, PermissionError) and not root:  # a lock names any eval that is hidden this way
            return []
        raise unreadable(folder, error) from error
    if ".git" in listed and is_nested_worktree(workspace, folder):
        return []
    if root:
        if settings.FILE_NAME in listed:
            config = config_or_fault(workspace, folder)
        if SCRIPT in listed and folder != root:
            found[folder] = _metadata_in(workspace, folder, listed), config
    elif folder and not BUILT_MARKERS.isdisjoint(listed):
        return []
    within = [name for name, is_folder in listed.items() if is_folder and not is_passed_over(name)]
    return [(f"{folder}/{name}" if folder else name, config) for name in within]


def _metadata_in(workspace: Path, folder: str, names: Iterable[str]) -> Metadata:
    readme = readme_among(names)
    if readme is None:
        return Metadata()
    from mcp_setpoint.rules.evals.readme import read_metadata  # slow to import, and a server starts without it

    try:
        return read_metadata(read_document(workspace, f"{folder}/{readme}"))
    except SetpointError as error:
        return Metadata(fault=str(error).removeprefix(f"{folder}/"))


def _extended_folder(workspace: Path, config: SuiteConfig) -> str:
    """Links are followed, so that a lock names the file that is really read."""
    written = (config.extends or "").removesuffix(settings.FILE_NAME)
    place = f"{config.files[0]}: extends = {config.extends!r}"
    try:
        folder = str(inside(workspace, posixpath.join(config.folder, written)).relative_to(workspace))
    except SetpointError:
        raise SetpointError(f"{place} leads outside the workspace.", "Name a suite within it.") from None
    if evals_root(folder) and has_config(workspace, folder):
        return folder
    parent = posixpath.dirname(config.folder)
    others = []
    if evals_root(parent):
        others = [other for other in folders_with_config(workspace, parent) if other != config.folder]
    remedy = "Give the folder of a suite that has one, as a path from this file."
    if others:
        remedy += " " + nearest(written, [posixpath.relpath(other, config.folder) for other in others])
    raise SetpointError(f"{place}, but there is no {folder}/{settings.FILE_NAME} among the evals.", remedy)


def _own_config(workspace: Path, folder: str) -> SuiteConfig:
    return read_config(read_document(workspace, f"{folder}/{settings.FILE_NAME}"), folder)
