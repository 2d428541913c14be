"""What `new` puts in a suite.toml: the plan, the `lock` globs, and which other suite's settings it extends."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tomlkit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.evals.settings import FILE_NAME, SuiteConfig
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.text import some_of
from mcp_setpoint.workspace.discovery import config_in, config_or_fault, folders_with_config, has_config, plan_path
from mcp_setpoint.workspace.files import read_document, read_text
from mcp_setpoint.workspace.lock_scope import sourced_files
from mcp_setpoint.workspace.root import inside


class NewSettings(NamedTuple):
    folder: str  # of the suite.toml that takes them
    plan: str | None = None
    lock: Sequence[str] = ()
    extends: str | None = None
    notes: Sequence[str] = ()  # for the user


def settings_for(survey: Survey, suite: str, plan: str | None, globs: Sequence[str]) -> NewSettings:
    workspace = survey.site.workspace
    if has_config(workspace, suite):
        return _added_to(workspace, config_in(workspace, suite), plan, globs)

    parent = _nearest_above(workspace, suite)
    is_new = not in_suite(survey.evals, suite)
    siblings = []
    if is_new and not (parent and parent.services):
        siblings = _siblings_with_services(workspace, suite)
    settings = NewSettings(suite, plan, globs)
    if siblings:
        settings = _extending(survey, settings, siblings[0], siblings[1:])
    elif parent and not plan and (not globs or _using_suite_dir(survey, suite, parent)):
        return NewSettings(parent.folder, lock=globs)
    elif parent:
        settings = _extending(survey, settings, parent, [])
    return _keeping(survey, settings, parent) if parent else settings


def write_settings(workspace: Path, settings: NewSettings) -> list[str]:
    """Returns the file, if it was made. One that exists keeps its comments and its order."""
    path = f"{settings.folder}/{FILE_NAME}"
    file = inside(workspace, path)
    is_new = not file.exists()
    before = "" if is_new else read_document(workspace, path)
    document = tomlkit.parse(before)
    if settings.extends:
        document["extends"] = settings.extends
    if settings.plan:
        document["plan"] = settings.plan
    held = document.unwrap().get("lock", [])
    held = held if isinstance(held, list) else [held]
    if fresh := [glob for glob in dict.fromkeys(settings.lock) if glob not in held]:
        document["lock"] = [*held, *fresh]
    after = tomlkit.dumps(document)
    if after == before:
        return []
    content = after.encode()  # first, since TOML cannot name a file that is not UTF-8
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return [path] if is_new else []


def _added_to(workspace: Path, own: SuiteConfig, plan: str | None, globs: Sequence[str]) -> NewSettings:
    held = plan_path(workspace, own)
    if plan and held and held != plan:
        raise SetpointError(
            f"{own.folder} belongs to another plan, {held}; nothing was written.",
            f"Name a new suite for {plan}, or change `plan` in {own.files[0]}.",
        )
    if plan and not held:
        return NewSettings(own.folder, plan, globs, notes=[f"{own.files[0]} now names the plan {plan}."])
    return NewSettings(own.folder, lock=globs)


def _nearest_above(workspace: Path, suite: str) -> SuiteConfig | None:
    folder = posixpath.dirname(suite)
    while evals_root(folder):
        if has_config(workspace, folder):
            return config_in(workspace, folder)
        folder = posixpath.dirname(folder)
    return None


def _siblings_with_services(workspace: Path, suite: str) -> list[SuiteConfig]:
    """The most recently changed first. One that is faulty, or only passes on another's services, is left out."""
    parent = posixpath.dirname(suite)
    if not evals_root(parent):
        return []
    folders = folders_with_config(workspace, parent)
    siblings = []
    for folder in folders:
        config = config_or_fault(workspace, folder)
        passes_on = config.extends and "services" not in config.given and posixpath.dirname(config.files[1]) in folders
        if config.services and not passes_on:
            siblings.append(config)
    return sorted(siblings, key=lambda config: -(workspace / config.files[0]).stat().st_mtime)


def _extending(survey: Survey, settings: NewSettings, base: SuiteConfig, others: list[SuiteConfig]) -> NewSettings:
    suite = settings.folder
    taken = "its settings"
    if base.services:
        taken += f" and its services ({some_of([service.name for service in base.services])})"
    notes = [f"{suite}/{FILE_NAME} extends {base.folder}, and so takes {taken}."]
    if differing := [other.folder for other in others if other.services != base.services]:
        notes.append(
            f"That suite's {FILE_NAME} was changed most recently. "
            f"Other services are in {some_of(differing)}: change `extends` to take those."
        )
    for helper in _shared_helpers(survey, base)[:3]:
        notes.append(f'Its evals share a helper: source "$SUITE_DIR/{posixpath.relpath(helper, suite)}"')
    return settings._replace(extends=posixpath.relpath(base.folder, suite), notes=notes)


def _shared_helpers(survey: Survey, base: SuiteConfig) -> list[str]:
    sourced = sourced_files(survey.site.workspace, in_suite(survey.evals, base.folder), survey.listed)
    return sorted(path for path in sourced if is_under(path, f"{base.folder}/shared"))


def _keeping(survey: Survey, settings: NewSettings, parent: SuiteConfig) -> NewSettings:
    """A suite.toml of its own hides the parent's, and `extends` passes on neither `plan` nor `lock`."""
    notes = list(settings.notes)
    if parent.lock:
        notes.append(f"It keeps the `lock` patterns of {parent.files[0]}.")
    if users := _using_suite_dir(survey, settings.folder, parent):
        way_up = posixpath.relpath(parent.folder, settings.folder)
        notes.append(f"$SUITE_DIR is now {settings.folder}. Change it to $SUITE_DIR/{way_up} in {some_of(users)}.")
    plan = settings.plan or plan_path(survey.site.workspace, parent)
    return settings._replace(plan=plan, lock=[*_lock_from_anywhere(survey, parent), *settings.lock], notes=notes)


def _lock_from_anywhere(survey: Survey, config: SuiteConfig) -> list[str]:
    """Its patterns, each as it reads from the workspace root."""
    patterns = []
    for pattern in config.lock:
        readings = config.readings(pattern)
        matching = [reading for reading in readings if survey.listed.matching([reading])]
        patterns += matching or [pattern]
    return patterns


def _using_suite_dir(survey: Survey, suite: str, parent: SuiteConfig) -> list[str]:
    """The suite's scripts to which that variable means the parent's folder."""
    scripts = [each.script for each in in_suite(survey.evals, suite) if each.config.folder == parent.folder]
    return [script for script in scripts if "SUITE_DIR" in read_text(survey.site.workspace, script)]
