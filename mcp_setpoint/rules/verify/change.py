"""A change, and what its two crossed runs must take: one side's tests on the other side's code."""

import difflib
import functools
import json
import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from mcp_setpoint.errors import LimitError, SetpointError
from mcp_setpoint.rules.spelling import spelt_in_diff
from mcp_setpoint.rules.toml import parse_toml
from mcp_setpoint.rules.verify.commands import Project, read_package, scripts_of
from mcp_setpoint.rules.verify.roles import SOURCE, Roles, is_mixed

_PACKAGE_KEYS = ("jest", "vitest", "mocha", "ava", "tap", "wireit")
_TOOL_TABLES = ("pytest", "tox", "poe", "taskipy")
_PYTEST_SECTION = r"(?ms)^\[tool:pytest\].*?(?=^\[|\Z)"
_DEFINED = r"(?m)(?:\b(?:def|class|function|const|let|var|type|enum|func(?: \(.*?\))?) |^\t?(?=\w+ *[:= ]))(\w+)"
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


class Change:
    def __init__(self, old: Snapshot, new: Snapshot, given: Sequence[str] = (), tested: Collection[str] = ()) -> None:
        self.old, self.new = old, new
        self.paths = sorted({path for path, _ in old.marks.items() ^ new.marks.items()})
        self._given = given
        self._roles = Roles(old.project, new.project, given, tested)
        self.holds_tests, self.is_for_tests = self._roles.holds_tests, self._roles.is_for_tests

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

    @functools.cached_property
    def moves(self) -> dict[str, str]:
        """Where each file has gone that has moved, and kept its name and content."""
        added = {}
        for path in self.paths:
            if path not in self.old.marks:
                added[posixpath.basename(path), self.new.marks[path]] = path
        gone = {
            path: (posixpath.basename(path), self.old.marks[path]) for path in self.paths if path not in self.new.marks
        }
        return {path: added[key] for path, key in gone.items() if key in added}

    @functools.cached_property
    def new_names(self) -> set[str]:
        """What the new code defines and the old did not: its functions, types, constants and modules."""
        names: set[str] = set()
        for path in self.code:
            if re.search(SOURCE, path):
                defined = set(re.findall(_DEFINED, self.new.text(path)))
                names |= defined.difference(re.findall(r"\w+", self.old.text(path)))
            if path not in self.old.marks:
                names.add(posixpath.basename(path).partition(".")[0])
        return names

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
        if not is_mixed(path):
            return False
        commands = " ".join(self._given)
        return _settings_in(path, self.old.text(path), commands) != _settings_in(path, self.new.text(path), commands)

    def _may_steer_tests(self, path: str) -> bool:
        return self._roles.steers_runner(path) or is_mixed(path) or re.search(SOURCE, path) is not None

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


def diff_of(old: str, new: str, heading: str | None = None) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]
    body = [re.sub(r"^@@.*", "…", spelt_in_diff(line)) for line in lines[1:]]
    return "\n".join([f"@@ {heading}", *body] if heading and body else body)


def files_in(diff: str) -> list[str]:
    """Those that its headings name."""
    return re.findall(r"(?m)^@@ (.+)$", diff)


def _settings_in(path: str, text: str, commands: str) -> object:
    """What a file that also describes the code says about its tests."""
    if path.endswith(".json"):
        package = read_package(text, path)
        return [package.get(key) for key in _PACKAGE_KEYS], _test_scripts(scripts_of(package), commands)
    if path.endswith(".toml"):
        tools = _toml(text, path).get("tool", {})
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
        package = _with_keys(read_package(code, path), read_package(tests, path), (*_PACKAGE_KEYS, "scripts"))
        return json.dumps(package, indent=2)
    if path.endswith(".toml"):
        import tomlkit  # few changes need it

        document = _toml(code, path)
        document["tool"] = _with_keys(document.get("tool", {}), _toml(tests, path).get("tool", {}), _TOOL_TABLES)
        return tomlkit.dumps(document)
    return "\n".join([re.sub(_PYTEST_SECTION, "", code), *re.findall(_PYTEST_SECTION, tests)])


def _with_keys(table: Mapping[str, Any], source: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in table.items() if key not in keys}
    return kept | {key: source[key] for key in keys if key in source}


def _toml(text: str, path: str) -> dict[str, Any]:
    try:
        document = parse_toml(text, path)
    except LimitError:
        raise
    except SetpointError:  # the runner will say what is wrong with it
        return {}
    return document if isinstance(document.get("tool", {}), dict) else {}
