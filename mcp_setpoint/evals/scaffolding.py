"""New evals: stubs that fail until they are written, or a wrapper around an existing test command."""

import functools
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.rules.evals import script
from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.evals.suite import resolve_suite, suites_holding
from mcp_setpoint.rules.evals.wrapping import is_judged_by_tests
from mcp_setpoint.rules.globs import is_under, literal, matcher
from mcp_setpoint.rules.verify.commands import Project
from mcp_setpoint.workspace.discovery import is_passed_over
from mcp_setpoint.workspace.files import read_text
from mcp_setpoint.workspace.lock_scope import RUNNER_SETTINGS
from mcp_setpoint.workspace.root import inside

_OPENING = '#!/usr/bin/env bash\nset -euo pipefail\nsource "$SETPOINT_HELPERS"\n\n'
_STUB = """\
# Drive the real system from outside, and check what a user would see. For example:
#   request POST "$API_URL/orders" '{"sku": "mug"}'
#   assert_status "new order" 202
#   poll_json "order shipped" 20 "$API_URL/orders/$(json_get id)" status shipped
fail "this eval has not been written yet"
"""
_README = "# {name}\n\n{purpose}\n\n**Timeout**: {timeout}s · **Isolation**: destructive\n"
_BY_TESTS = "\n**Judged by**: tests\n"
_TESTS = (
    "tests/**",
    "test/**",
    "spec/**",
    "**/__tests__/**",
    "**/test_*.py",
    "**/*_test.*",
    "**/*.test.*",
    "**/*.spec.*",
)


@dataclass(frozen=True)
class MadeView:
    suite: str
    files: list[str]
    locked: list[str]

    def text(self) -> str:
        lock = [f"Adopting the suite also locks: {', '.join(self.locked)}"] if self.locked else []
        step = f"Next: read them over, then adopt the suite: mcp-setpoint gate --suite {shlex.quote(self.suite)}"
        return "\n".join([*(f"Made {file}" for file in self.files), *lock, step])


def new_evals(survey: Survey, name: str, evals: Sequence[str], command: str | None) -> MadeView:
    if command is not None and (len(evals) != 1 or not command.strip()):
        raise SetpointError("A command makes one eval.", "Give one NAME, and the command in quotes.")
    workspace = survey.site.workspace
    suite = _folder(survey, posixpath.normpath(name))
    globs = []
    if command and not _can_be_compared(survey, command):
        globs = _tests_behind(command, survey.listed)
        command = _script_guard(workspace, command) + command
    files = _write_evals(workspace, suite, evals, command)
    if globs:
        _add_to_lock(workspace, _folder_of_settings(Survey(survey.site), suite), globs)
    return MadeView(suite, files, globs)


def _folder(survey: Survey, name: str) -> str:
    suites = suites_holding(survey.eval_paths)
    if any(f"/{suite}".endswith(f"/{name}") for suite in suites):
        return resolve_suite(name, suites)
    return name if evals_root(name) else f"setpoint-evals/{name}"


def _can_be_compared(survey: Survey, command: str) -> bool:
    """That takes a result for each test, and a commit. Tests that cannot be compared are locked instead."""
    project = Project(survey.listed, functools.partial(read_text, survey.site.workspace))
    has_commit = bool(survey.tree.commit_named("HEAD"))
    return has_commit and is_judged_by_tests(command, project)


def _tests_behind(command: str, files: Collection[str]) -> list[str]:
    """Globs for the tests that the command runs: those that it names, or else all that look like tests."""
    named = [path for path in script.test_paths(command) if any(is_under(file, path) for file in files)]
    globs = sorted(map(literal, named))
    if not globs:
        globs = [glob for glob in _TESTS if any(map(matcher([glob]), files))]
    for runners, settings in RUNNER_SETTINGS.items():
        if re.search(runners, command):
            globs += settings
    return globs


def _write_evals(workspace: Path, suite: str, names: Sequence[str], command: str | None) -> list[str]:
    """Returns the files made. Nothing is written unless every name is good and free."""
    for name in (*suite.split("/"), *names):
        if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
            raise SetpointError(f"{name[:100]!r} cannot name a folder.", "Use letters, digits and hyphens.")
        if is_passed_over(name):
            raise SetpointError(f"Folders named {name} are not searched for evals.", "Choose another name.")
    folders = {name: inside(workspace, f"{suite}/{name}") for name in names}
    taken = [name for name, folder in folders.items() if folder.exists()]
    if taken:
        raise SetpointError(f"{suite}/{taken[0]} exists already; nothing was written.", "Choose another name.")
    if command:
        body = f"{command}\n"
        purpose = "The project's own tests pass."
        timeout = 900
    else:
        body = _STUB
        purpose = "Say here what this eval proves."
        timeout = 120
    made = []
    for name, folder in folders.items():
        folder.mkdir(parents=True)
        (folder / "test.sh").write_text(_OPENING + body, "utf-8")
        (folder / "test.sh").chmod(0o755)
        readme = _README.format(name=name, purpose=purpose, timeout=timeout)
        if command and not script.gives_no_results(command):
            readme += _BY_TESTS
        (folder / "README.md").write_text(readme, "utf-8")
        made += [f"{suite}/{name}/test.sh", f"{suite}/{name}/README.md"]
    return made


def _script_guard(workspace: Path, command: str) -> str:
    """package.json must stay free for new dependencies, so only the script that the command runs is pinned."""
    named = re.search(r"\b(?:npm|pnpm|yarn) (?:run )?([\w:-]+)", command)
    if not named:
        return ""
    try:
        pinned = json.loads(read_text(workspace, "package.json"))["scripts"][named[1]]
    except (ValueError, LookupError, TypeError):
        return ""
    if not isinstance(pinned, str):
        return ""
    return f'assert_json "the package\'s script" scripts.{named[1]} {shlex.quote(pinned)} "$(cat package.json)"\n'


def _folder_of_settings(survey: Survey, suite: str) -> str:
    """That of the suite.toml that governs the suite, if one does: a nearer one would hide that one's services."""
    for each in survey.evals:
        if each.suite == suite:
            return each.config.folder or suite
    return suite


def _add_to_lock(workspace: Path, folder: str, globs: Sequence[str]) -> None:
    file = inside(workspace, f"{folder}/suite.toml")
    document = tomlkit.parse(file.read_text("utf-8-sig") if file.exists() else "")
    held = document.unwrap().get("lock", [])
    held = held if isinstance(held, list) else [held]
    if fresh := [glob for glob in globs if glob not in held]:
        document["lock"] = [*held, *fresh]
        file.write_text(tomlkit.dumps(document), "utf-8")
