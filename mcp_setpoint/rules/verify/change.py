"""A change: which of its files are tests and which are code, and what the two crossed runs must therefore take."""

import difflib
import functools
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from mcp_setpoint.rules.verify.commands import Project, commands_for, read_package, scripts_of

SOURCE = r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|rb|php|cs|swift|c|cc|cpp|h|sh)$"
_TEST_FILE = (
    r"(?:^|/)(?:test_[^/]*\.py|tests?\.(?:py|[cm]?[jt]sx?)|test-[^/]*\.[cm]?[jt]s)$"
    r"|[._-](?:test|spec)(?:-d)?\.(?:py|[cm]?[jt]sx?|go|rb|sh)$|[a-z]Tests?\.(?:java|kt|cs|php)$"
)
_FOR_TESTS = (
    r"(?:^|/)(?:tests?|__tests?__|testdata|__(?:snapshots|mocks|fixtures)__|test[_-]?(?:util|helper|support)s?)[/.]"
    r"|\.(?:snap|snapshot|golden|ambr)$"
)
_MAY_BE_FOR_TESTS = r"(?:.*?/)??(?:specs?|e2e|testing)/"  # if it holds a test
_SETTINGS = (
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|(?:site|user)customize\.py"
    r"|(?:jest|vitest)[.\w-]*\.(?:[cm]?[jt]s|json)|vite\.config\.[cm]?[jt]s|bunfig\.toml|node\.config\.json"
    r"|\.mocharc\.\w+|(?:setup[_-]?[Tt]ests?|tests?[_.-]?[Ss]etup)\.[cm]?[jt]sx?|nextest\.toml|phpunit\.xml[.\w]*)$"
)
_SHADOWS_RUNNER = r"^(?:src/)?(?:pytest|_pytest|pluggy|unittest|xdist|setpoint_pytest)(?:\.py$|/__(?:init|main)__\.py$)"
_TASK_FILES = {"make": ("Makefile", "GNUmakefile", "makefile"), "just": ("justfile",), "task": ("Taskfile.yml",)}
_NAMES_SET_UP = (
    r"\b(?:setupFiles\w*|global(?:Setup|Teardown)|preload|testEnvironment|(?:testR|r)unner|snapshot\w+)"
    r"""["']?\s*[:=]\s*(\[[^\]]*\]|.*)"""
)
_PACKAGE_KEYS = ("jest", "vitest", "mocha", "ava", "tap", "wireit")
_TOOL_TABLES = ("pytest", "tox", "poe", "taskipy")
_PYTEST_SECTION = r"(?ms)^\[tool:pytest\].*?(?=^\[|\Z)"
# What a test file can do to the tests in other files, where they share a process.
_REACHES_OTHERS = (
    r"(?m)^\s*(?!(?:self|cls)\b)(?P<changed>\w+)(?:\.\w+|\[.*\])+ *=[^=]|(?<![.\w])(?:setattr|exec)\(|\.start\(\)"
    r"|_pytest\.(?!monkeypatch|capture|logging)|plugin|hookimpl|\.session\b|scope=.(?:session|package)|mock\.module\("
    r"|^[a-z_][\w.]*\(.*\)$"
)


class Snapshot(NamedTuple):
    """A project's files at one moment, each with a mark that differs if its content does."""

    marks: Mapping[str, str]
    text: Callable[[str], str]

    @property
    def project(self) -> Project:
        return Project(self.marks, self.text)


class Mixture(NamedTuple):
    """The files of one run: one side's tests on one side's code."""

    marks: Mapping[str, str]
    merged: Mapping[str, str] = {}  # the text of each file that holds both the tests' settings and the code's


def is_test_file(path: str) -> bool:
    return re.search(_TEST_FILE, path) is not None


def shadows_runner(path: str) -> bool:
    return re.search(_SHADOWS_RUNNER, path) is not None


def is_runner_setting(path: str) -> bool:
    return re.search(_SETTINGS, path) is not None or shadows_runner(path)


class Change:
    """`tested` holds the files in which a runner found tests, whatever they are called."""

    def __init__(self, old: Snapshot, new: Snapshot, given: Collection[str] = (), tested: Collection[str] = ()) -> None:
        self.old, self.new = old, new
        self.paths = sorted({path for path, _ in old.marks.items() ^ new.marks.items()})
        self._given = given
        self._tested = tested

    def holds_tests(self, path: str) -> bool:
        return path in self._tested or is_test_file(path)

    def is_for_tests(self, path: str) -> bool:
        """Tests, with their helpers, fixtures, snapshots and settings."""
        if self.holds_tests(path) or is_runner_setting(path) or re.search(_FOR_TESTS, path):
            return True
        return path.startswith(self._test_folders) or path in self._behind_commands

    @functools.cached_property
    def code(self) -> list[str]:
        return [path for path in self.paths if not self.is_for_tests(path)]

    @functools.cached_property
    def tests(self) -> list[str]:
        return [path for path in self.paths if self.holds_tests(path)]

    @functools.cached_property
    def shared(self) -> list[str]:
        """The changed files that any test may rest on."""
        own = [path for path in self.paths if self.is_for_tests(path) and not self.holds_tests(path)]
        return own + [path for path in self.code if self._settings_differ(path)]

    def old_tests_on_new_code(self) -> Mixture:
        return self._mixture(tests=self.old, code=self.new)

    def new_tests_on_old_code(self) -> Mixture:
        return self._mixture(tests=self.new, code=self.old)

    def files_to_cross(self, *, old_tests: bool) -> set[str] | None:
        """The test files whose result can differ from one side's tests to the other's. None means all."""
        files = set(self.tests)
        for path in self.shared:
            is_new_data = path not in self.old.marks and not self._may_steer_tests(path)
            if owner := self.owner_of_snapshot(path):
                files.add(owner)
            elif not (old_tests and is_new_data):
                return None
        if old_tests and any(map(self._may_reach_other_tests, self.tests)):
            return None
        return self._with_dependants(files)

    def owner_of_snapshot(self, path: str) -> str | None:
        beside = re.sub(r"__snapshots__/(?=[^/]+$)", "", path)
        owner = re.sub(r"\.ambr$", ".py", re.sub(r"\.snap(?:shot)?$", "", beside))
        is_known = owner in self.old.marks or owner in self.new.marks
        return owner if owner != path and is_known and self.holds_tests(owner) else None

    def added_lines(self, path: str) -> dict[int, str]:
        """By number. A line that has only moved, or been indented, is not among them."""
        before = {line.strip() for line in self.old.text(path).splitlines()}
        numbered = enumerate(self.new.text(path).splitlines(), 1)
        return {number: line for number, line in numbered if line.strip() not in before}

    def diff(self, path: str) -> str:
        return diff_of(self.old.text(path), self.new.text(path), heading=path)

    def _mixture(self, tests: Snapshot, code: Snapshot) -> Mixture:
        marks = dict(code.marks)
        merged = {}
        for path in self.paths:
            if self.is_for_tests(path):
                marks.pop(path, None)
                if path in tests.marks:
                    marks[path] = tests.marks[path]
            elif self._settings_differ(path):
                merged[path] = _with_settings(path, code.text(path), tests.text(path))
        return Mixture(marks, merged)

    def _settings_differ(self, path: str) -> bool:
        if posixpath.basename(path) not in ("package.json", "pyproject.toml", "setup.cfg"):
            return False
        commands = " ".join(self._given)
        return _settings_in(path, self.old.text(path), commands) != _settings_in(path, self.new.text(path), commands)

    def _may_steer_tests(self, path: str) -> bool:
        is_setting = is_runner_setting(path) or path in self._behind_commands or path.endswith((".toml", ".cfg"))
        return is_setting or posixpath.basename(path) == "package.json" or re.search(SOURCE, path) is not None

    def _may_reach_other_tests(self, path: str) -> bool:
        text = self.new.text(path)
        if not path.endswith(".py") and "bun:test" not in text:
            return False
        imports = " ".join(re.findall(r"(?m)^\s*(?:import|from) .*|^\s+\w+,$", text))
        shared_names = {"globalThis", *re.findall(r"\w+", imports)}
        for found in re.finditer(_REACHES_OTHERS, "\n".join(self.added_lines(path).values())):
            if found["changed"] is None or found["changed"] in shared_names:
                return True
        return False

    def _with_dependants(self, files: set[str]) -> set[str]:
        """One test file may import another, and in Go they all share their folder's names."""
        others = {path for path in {*self.old.marks, *self.new.marks} if self.holds_tests(path)} - files
        waiting = sorted(files)
        for path in waiting:
            folder, name = posixpath.split(path)
            stem = re.escape(posixpath.splitext(name)[0])
            imported = re.compile(rf"(?m)^.*\b(?:import|from|require)\b.*\b{stem}\b")
            for other in sorted(others):
                if path.endswith(".go"):
                    depends = posixpath.dirname(other) == folder
                else:
                    depends = name.partition(".")[0] in self.new.text(other) and bool(
                        imported.search(self.new.text(other))
                    )
                if depends:
                    others.remove(other)
                    waiting.append(other)
        return set(waiting)

    @functools.cached_property
    def _test_folders(self) -> tuple[str, ...]:
        folders = set()
        for path in {*self.old.marks, *self.new.marks}:
            if (found := re.match(_MAY_BE_FOR_TESTS, path)) and self.holds_tests(path):
                folders.add(found[0])
        return tuple(folders)

    @functools.cached_property
    def _behind_commands(self) -> set[str]:
        return _behind_commands(self.old.project, self._given) | _behind_commands(self.new.project, self._given)


def diff_of(old: str, new: str, heading: str | None = None) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]
    body = [re.sub(r"^@@.*", "…", line) for line in lines[1:]]
    return "\n".join([f"@@ {heading}", *body] if heading and body else body)


def _behind_commands(project: Project, given: Iterable[str]) -> set[str]:
    """The scripts, task files and set-up files through which the commands reach their runner."""
    found: set[str] = set()
    waiting = []
    for command in commands_for(project, given):
        waiting.append((command.folder, command.line, r""))
        for path in project.files:
            is_setting = is_runner_setting(path) or posixpath.basename(path) == "package.json"
            if is_setting and posixpath.dirname(path) == command.folder:
                set_up = " ".join(re.findall(_NAMES_SET_UP, project.text(path)))
                found |= _files_named(project, command.folder, set_up.replace("<rootDir>", "."))
    for folder, text, kinds in waiting:
        named = {path for path in _files_named(project, folder, text) if re.search(kinds, path)}
        named -= {path for path in named if _is_subject_of(path, text)}
        for program, names in _TASK_FILES.items():
            if re.search(rf"(?i)\b{program}\b", text):
                named.update(posixpath.join(folder, name) for name in names)
        for path in named - found:
            found.add(path)
            if not re.search(
                r"\.(?:py|[cm]?[jt]s|json|toml)$", path
            ):  # a build names all the code, so only scripts count
                waiting.append((folder, project.text(path), r"(?:^|/)[^./]+$|\.(?:sh|bash|mk)$|(?i:test)"))
    return found


def _is_subject_of(path: str, line: str) -> bool:
    """Code that a command builds, or searches for examples, is still code."""
    return any(path in step and re.search(r"doctest|build|\btsc\b|\btsup\b|\bg?cc\b", step) for step in line.split(";"))


def _files_named(project: Project, folder: str, text: str) -> set[str]:
    named: set[str] = set()
    for word in set(re.findall(r"[\w./@-]+", text)):
        path = posixpath.normpath(posixpath.join(folder, word.lstrip("/")))
        named.update(path + ending for ending in ("", ".js", ".ts") if path + ending in project.files)
    return {path for path in named if posixpath.basename(path) not in ("package.json", "pyproject.toml", "setup.cfg")}


def _settings_in(path: str, text: str, commands: str) -> object:
    """What a file that also describes the code says about its tests."""
    if path.endswith(".json"):
        package = read_package(text)
        return [package.get(key) for key in _PACKAGE_KEYS], _test_scripts(scripts_of(package), commands)
    if path.endswith(".toml"):
        tools = _toml(text).get("tool", {})
        return [tools.get(name) for name in _TOOL_TABLES]
    return re.findall(_PYTEST_SECTION, text)


def _test_scripts(scripts: Mapping[str, str], commands: str) -> dict[str, str]:
    found = {}
    waiting = [name for name in scripts if re.match(r"(?:pre)?test", name)] + re.findall(r"[\w:.-]+", commands)
    for name in waiting:
        if name in scripts and name not in found:
            found[name] = scripts[name]
            waiting += re.findall(r"[\w:.-]+", scripts[name])
    return found


def _with_settings(path: str, code: str, tests: str) -> str:
    if path.endswith(".json"):
        return json.dumps(_with_keys(read_package(code), read_package(tests), (*_PACKAGE_KEYS, "scripts")), indent=2)
    if path.endswith(".toml"):
        import tomlkit  # few changes need it

        document = _toml(code)
        document["tool"] = _with_keys(document.get("tool", {}), _toml(tests).get("tool", {}), _TOOL_TABLES)
        return tomlkit.dumps(document)
    return "\n".join([re.sub(_PYTEST_SECTION, "", code), *re.findall(_PYTEST_SECTION, tests)])


def _with_keys(table: Mapping[str, Any], source: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in table.items() if key not in keys}
    return kept | {key: source[key] for key in keys if key in source}


def _toml(text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):  # the runner will say what is wrong with it
        return {}
    return document if isinstance(document.get("tool", {}), dict) else {}
