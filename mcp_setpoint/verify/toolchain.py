"""The project's own environment: its Python, its programs, and the variables that lead imports to the copy."""

import glob
import hashlib
import json
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from mcp_setpoint.rules.verify.change import SOURCE, is_test_file
from mcp_setpoint.rules.verify.commands import PYTEST, Command, Project, is_under_any, plain_line, scripts_of
from mcp_setpoint.verify.ignored import Ignored, is_environment
from mcp_setpoint.workspace.files import entries, read_text, status_of

# A client may start the server with next to no PATH. These come after whatever it has.
_USUAL_PROGRAMS = (
    *("/usr/local/bin", "/opt/homebrew/bin", "/usr/local/go/bin", "~/.local/bin", "~/.bun/bin", "~/.cargo/bin"),
    *("~/.volta/bin", "~/.local/share/mise/shims", "~/.asdf/shims", "~/.pyenv/shims", "~/.nvm/versions/node/*/bin"),
)
# Where Poetry, Pipenv, virtualenvwrapper and Hatch keep environments.
_ENVIRONMENTS = (
    *("~/.cache/pypoetry/virtualenvs/*", "~/Library/Caches/pypoetry/virtualenvs/*", "~/.virtualenvs/*"),
    *("~/.local/share/virtualenvs/*", "~/.local/share/hatch/env/virtual/*/*/*"),
)
_SITE_PACKAGES = "lib/python*/site-packages"
_RECORDS_OF_INSTALLS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_SWAYS_TESTS = r"PYTEST_|PYTHON(?!DONTWRITE)|NODE_|GO[A-Z]|CGO_|DJANGO_|CI$|TZ$"
_NATIVE_SOURCE = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs")
_NATIVE_BUILT = (".so", ".pyd", ".node", ".dylib")


class Toolchain:
    def __init__(self, workspace: Path, ignored: Ignored, env: Mapping[str, str]) -> None:
        self._workspace, self._ignored, self._env = workspace, ignored, env
        usual = [found for each in _USUAL_PROGRAMS for found in sorted(glob.glob(os.path.expanduser(each)))[-1:]]
        self._path = list(dict.fromkeys([*os.get_exec_path(dict(env)), *usual]))

    def line(self, command: Command, project: Project) -> str:
        """As it is run: after a build, where the tests import what was built."""
        line = command.line
        if line.startswith(PYTEST) and not self._python_for(command.folder):
            program = "pytest" if shutil.which("pytest", path=os.pathsep.join(self._path)) else "python3 -m pytest"
            line = line.replace(PYTEST, program, 1)
        builds = [f"({build})" for build in self._builds(command, project)]
        return "; ".join([*builds, str(command._replace(line=f"{{ {line}\n}}"))])

    def variables(self, command: Command, project: Project, root: Path) -> dict[str, str]:
        """`root` is where the tests see the copy."""
        folders = list(_at_and_above(command.folder))
        programs = [str(root / folder / "node_modules/.bin") for folder in folders]
        variables = {"PWD": str(root), "REPO_ROOT": str(root), "PYTHONPYCACHEPREFIX": ""}
        python = self._python_for(command.folder)
        if python:
            programs.append(str(python / "bin"))
            variables |= {"VIRTUAL_ENV": str(python), "UV_PROJECT_ENVIRONMENT": str(python), "UV_NO_SYNC": "1"}
        variables["PATH"] = os.pathsep.join([*programs, *self._path])
        sources = [*self._editable_sources(python), *_source_folders(command.folder, project)]
        if sources:
            outside = self._env.get("PYTHONPATH", "").replace(str(self._workspace), str(root)).split(os.pathsep)
            paths = [*filter(None, outside), *(str(root / folder) for folder in sources)]
            variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
        package = project.package(command.folder)
        for key in ("name", "version"):
            if isinstance(package.get(key), str) and "\0" not in package[key]:
                variables |= {f"npm_package_{key}": package[key], "npm_lifecycle_event": "test"}
        return variables

    def fingerprint(self) -> str:
        """It changes when a package is installed or removed, or anything else that sways tests from outside git."""
        lent = [self._workspace / path for path in self._ignored.lent]
        pythons = [*lent, *filter(None, [self._python_for("")])]
        watched = [self._workspace / path for path in self._ignored.copied if re.search(rf"\.env|\.so$|{SOURCE}", path)]
        watched += [folder / name for folder in lent for name in _RECORDS_OF_INSTALLS]
        stamps: dict[str, object] = {str(path): status.st_mtime_ns for path in watched if (status := status_of(path))}
        for folder in (*lent, *(found for each in pythons for found in each.glob(_SITE_PACKAGES))):
            stamps[str(folder)] = sorted(
                entry.name for entry in entries(folder) if not entry.name.startswith((".", "__p"))
            )
        for name in ("python3", "pytest", "node", "bun", "go"):
            if program := shutil.which(name, path=os.pathsep.join(self._path)):
                stamps[os.path.realpath(program)] = os.stat(program).st_mtime_ns
        variables = {name: value for name, value in self._env.items() if re.match(_SWAYS_TESTS, name)}
        return hashlib.sha256(json.dumps([stamps, variables], sort_keys=True).encode()).hexdigest()

    def stale_extension(self, changed: Collection[str]) -> str | None:
        """A compiled module that every run would share, although the change is to its source."""
        if not any(path.endswith(_NATIVE_SOURCE) for path in changed):
            return None
        return next((path for path in self._ignored.copied if path.endswith(_NATIVE_BUILT)), None)

    def _python_for(self, folder: str) -> Path | None:
        """The nearest environment in the workspace, else the one that is active, else one that was made for it."""
        own = [path for path in self._ignored.lent if is_environment(self._workspace / path)]
        found = []
        for above in _at_and_above(folder):
            found += [self._workspace / path for path in own if posixpath.dirname(path) == above]
        found += [Path(self._env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if self._env.get(name)]
        found += [self._workspace / path for path in own]
        with_pytest = [each for each in found if any(each.glob(f"{_SITE_PACKAGES}/pytest"))]
        return (
            next(iter(with_pytest), None) or next(self._environments_elsewhere(folder), None) or next(iter(found), None)
        )

    def _environments_elsewhere(self, folder: str) -> Iterator[Path]:
        project = self._workspace / folder
        for pattern in _ENVIRONMENTS:
            for each in map(Path, glob.glob(os.path.expanduser(pattern))):
                is_named = read_text(each, ".project").strip() == str(project)
                if is_named or any(is_under_any(source, [folder]) for source in self._editable_sources(each)):
                    yield each

    def _editable_sources(self, python: Path | None) -> Iterator[str]:
        """The folders of the workspace that an editable install puts on the path, by a .pth file or a finder."""
        for packages in python.glob(_SITE_PACKAGES) if python else ():
            named = []
            for file in packages.glob("*.pth"):
                named += read_text(packages, file.name).splitlines()
            for file in packages.glob("_*editable*.py"):
                named += map(os.path.dirname, re.findall(r"""[:,] ['"](/.*?)['"]""", read_text(packages, file.name)))
            for path in named:
                folder = Path(os.path.realpath(packages / path.strip().replace("\0", "")))
                if folder.is_relative_to(self._workspace) and not folder.is_relative_to(os.path.realpath(packages)):
                    yield "/".join(folder.relative_to(self._workspace).parts)

    def _builds(self, command: Command, project: Project) -> Iterator[str]:
        for folder in dict.fromkeys(map(posixpath.dirname, self._ignored.built)):
            scripts = scripts_of(project.package(folder))
            if "build" not in scripts:
                continue
            build = plain_line("npm run build", scripts)
            if build not in command.line and self._is_imported(folder, command, project):
                yield f'{Command(folder, "")}PATH="$PWD/node_modules/.bin:$PATH" && {{ {build}\n}}'

    def _is_imported(self, folder: str, command: Command, project: Project) -> bool:
        """Whether what a package builds is asked for: by its folder or its name from a test, or by another package."""
        name = re.escape(str(project.package(folder).get("name")))
        outputs = [posixpath.basename(path) for path in self._ignored.built if posixpath.dirname(path) == folder]
        by_path = rf"""["'](?:\.\./)*\.\.?(?:/(?:{"|".join(map(re.escape, outputs))})\b|/?["'])"""
        for path in project.files:
            if not re.search(r"\.[cm]?[jt]sx?$", path) or not is_under_any(path, [command.folder]):
                continue
            is_own = is_under_any(path, [folder])
            if is_own and not (is_test_file(path) or "test" in path):
                continue
            asked = rf"""["']{name}["'/]|{by_path}""" if is_own else rf"""["']{name}["'/]"""
            if re.search(rf"(?:from|import|require)\s*\(?(?:{asked})", project.text(path)):
                return True
        return False


def _at_and_above(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


def _source_folders(folder: str, project: Project) -> Iterator[str]:
    """These come before an installed copy of the project, which would be the same code on both sides."""
    if not any(path.endswith(".py") for path in project.files):
        return
    yield folder
    for each in dict.fromkeys([folder, *project.folders_with("pyproject.toml", "setup.py")]):
        source = posixpath.join(each, "src")
        is_package = f"{source}/__init__.py" in project.files
        if not is_package and any(path.startswith(f"{source}/") and path.endswith(".py") for path in project.files):
            yield source
