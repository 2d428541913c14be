"""Telling a failure for want of an installed package from one of the project's own."""

import posixpath
import re
from collections.abc import Iterable

from mcp_setpoint.rules.verify.change import Change

_MISSING = (
    r"No module named '?([\w.]+)",
    r"""Cannot find (?:module|package) ['"]((?:@[\w.-]+/)?\w[\w.-]*)""",
    r"""Failed to (?:resolve import "|load url )((?:@[\w.-]+/)?\w[\w.-]*)""",
    r"(?:no required module provides|missing go\.sum entry for module providing|module providing) package ([\w./-]+)",
    r"([\w.-]+\.\w+/[\w./-]+)@v[\w.+-]+: (?:Get |module lookup|missing go\.sum|mkdir|open )",
    r"(?:sh: (?:\d+: |line \d+: )?|env: '?|make: )([\w./-]+)'?: (?:(?:[Cc]ommand )?not found|No such file)",
)
_NOT_BUILT = (
    r"(?:Cannot find|Failed to (?:load|resolve)) .*(?:/(?:dist|build|out)\b|entry for package)|No module named .*\._"
)
_MANIFEST = (
    r"(?:^|/)(?:package\.json|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|go\.mod|[\w/-]*requirements[\w/-]*\.txt)$"
)


def missing_package(cause: Iterable[str], change: Change) -> str | None:
    """The name of a package or a program that is not installed, and is no part of the project on either side."""
    text = "\n".join(cause)
    for pattern in _MISSING:
        found = re.search(pattern, text)
        if found and not _is_the_projects(found[1], change):
            return found[1]
    return None


def lacks_a_build(cause: Iterable[str]) -> bool:
    return re.search(_NOT_BUILT, "\n".join(cause)) is not None


def is_declared(package: str, change: Change) -> bool:
    """Then the change is in order, and only an install is lacking."""
    name = package if "/" in package else package.partition(".")[0]
    spellings = {"/".join(name.split("/")[:3]), name.replace("_", "-")}
    for path in change.new.marks:
        if re.search(_MANIFEST, path):
            text = change.new.text(path)
            if any(re.search(rf"(?i)(?:\b|py|(?=@)){re.escape(each)}\b", text) for each in spellings):
                return True
    return False


def drops_a_dependency(change: Change) -> bool:
    """Or changes one's version: a manifest has lost a word. Adding one only gains words."""
    for path in change.paths:
        if re.search(_MANIFEST, path):
            old, new = (set(re.findall(r"[\w@./-]+", side.text(path))) for side in (change.old, change.new))
            if old - new:
                return True
    return False


def _is_the_projects(name: str, change: Change) -> bool:
    if name.startswith(("./", "../")):
        return True
    module = re.compile(rf"(?:^|/){re.escape(name.partition('.')[0])}(?:/.*)?\.(?:py|[cm]?[jt]sx?)$")
    own_name = re.compile(rf'"name"\s*:\s*"{re.escape(name)}"')
    for snapshot in (change.old, change.new):
        for path in snapshot.marks:
            if module.search(path) and not change.is_for_tests(path):
                return True
            if posixpath.basename(path) == "package.json" and own_name.search(snapshot.text(path)):
                return True
            if posixpath.basename(path) == "go.mod" and _is_in_module(name, snapshot.text(path)):
                return True
    return False


def _is_in_module(package: str, manifest: str) -> bool:
    module = re.search(r"(?m)^module +(\S+)", manifest)
    return module is not None and package.startswith(f"{module[1]}/")
