"""Packages and build caches. The user's own stay read-only, since uvx runs this very server from one of them.

So tools get a private cache, and in it links to what the user has downloaded. Evals can write that cache, and it lasts
from run to run. Nothing here follows a link in it, or writes to a file that is there already.
"""

import base64
import contextlib
import fnmatch
import functools
import hashlib
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.sandbox.limits import Limits, is_within, real
from mcp_setpoint.workspace.files import read_text
from mcp_setpoint.workspace.git import Tree


class Cache(NamedTuple):
    variable: str  # which moves it
    folder: str  # in the private cache
    usual: str  # the user's own, where the variable is not set
    linked: tuple[str, ...] = ()  # globs, at most one for a folder
    copied: tuple[str, ...] = ()  # files that the tool changes in place
    read_in_place: bool = False  # the tool can do with the user's own, if it downloads nothing
    is_installed: bool = False  # what is linked is wanted with the network open too


_IN_XDG = (
    *("Cypress/*", "electron/*", "ms-playwright/*", "ms-playwright-go/*", "node-gyp/*", "node/corepack/*.json"),
    *("node/corepack/v1/*/*", "pre-commit/repo*", "pypoetry/virtualenvs/*", "torch/hub/checkpoints/*", "yarn/v6/*"),
)
_IN_UV = (
    *("simple-v*/pypi/*", "simple-v*/index/*/*", "wheels-v*/pypi/*/*", "wheels-v*/index/*/*/*"),
    *("sdists-v*/pypi/*/*/*", "sdists-v*/index/*/*/*/*", "environments-v*/*/*"),
)
_IN_GRADLE = ("gradle.properties", "init.d/*", "jdks/*", "wrapper/dists/*/*/*")
_PNPM_STORE = "~/Library/pnpm/store" if sys.platform == "darwin" else "{data}/pnpm/store"
_CACHES = (
    Cache("XDG_CACHE_HOME", "xdg", "~/.cache", _IN_XDG, copied=("pre-commit/db.db",), is_installed=True),
    Cache("UV_TOOL_DIR", "uv-tools", "{data}/uv/tools", ("*",), is_installed=True),
    Cache("GRADLE_USER_HOME", "gradle", "~/.gradle", _IN_GRADLE, is_installed=True),
    Cache("UV_CACHE_DIR", "uv", "{cache}/uv", _IN_UV),
    Cache("npm_config_cache", "npm", "~/.npm", ("_npx/*/*",)),
    Cache("BUN_INSTALL_CACHE_DIR", "bun", "~/.bun/install/cache", read_in_place=True),
    Cache("npm_config_store_dir", "pnpm", _PNPM_STORE, read_in_place=True),
    Cache("CARGO_HOME", "cargo", "~/.cargo", ("config*",), read_in_place=True),
    Cache("HF_HUB_CACHE", "huggingface", "{huggingface}/hub", read_in_place=True),
    Cache("PIP_CACHE_DIR", "pip", "{cache}/pip"),
    Cache("GOCACHE", "go-build", "{cache}/go-build"),
)
# Else they would ask a registry about what they have already, and give up or wait for a minute.
_WITHOUT_NETWORK = {
    "UV_OFFLINE": "1",
    "npm_config_audit": "false",
    "npm_config_fetch_retries": "0",
    "npm_config_update_notifier": "false",
}
_BOOKKEEPING = r"^\.|\.(?:lock|lck)$"  # a tool must be able to write its own: Playwright's .links, Yarn's .tmp
_NPM_TARBALL = r'(https?://[^\s"]+?)/(?:@[^/]+/)?[^/]+/-/'  # the group is its registry
_REQUIREMENT = r"(?m)^Requires-Dist: ([\w.-]+) ?(\[.*?\])?(?:.*\bextra ?== ?.([\w.-]+))?"
_SCRIPTS = ("*.sh", "*Makefile", "*justfile", "*suite.toml", "package.json")
_NO_PROJECTS = (".", "node_modules", "setpoint-evals")


def cache_variables(env: dict[str, str], limits: Limits) -> dict[str, str]:
    """Prepares the private cache, and returns the variables that lead tools to it."""
    assert limits.cache
    users = {cache.variable: _users_own(cache, env, limits) for cache in _CACHES}
    variables = {cache.variable: str(_prepare(cache, users[cache.variable], limits)) for cache in _CACHES}
    if os.path.isdir(users["GRADLE_USER_HOME"] / "caches/modules-2") and _is_private(users["GRADLE_USER_HOME"], limits):
        variables["GRADLE_RO_DEP_CACHE"] = str(users["GRADLE_USER_HOME"] / "caches")
    variables["pnpm_config_store_dir"] = variables["npm_config_store_dir"]  # its name from pnpm 11 on
    if not in_workspace(limits.workspace, "pnpm-lock.yaml", "pnpm-workspace.yaml"):
        del variables["npm_config_store_dir"]  # npm warns about it each time
    if limits.network:  # without it, Go reads the user's modules wherever its settings say that they are
        return variables | {"GOMODCACHE": str(limits.cache / "go-mod")}
    for name, link_packages in (("npm_config_cache", _link_npm_packages), ("UV_CACHE_DIR", _link_uv_packages)):
        if os.path.isdir(users[name]) and _is_private(users[name], limits):
            link_packages(Links(users[name], Path(variables[name]), limits), Tree(limits.workspace, limits.hidden[0]))
    variables["UV_LINK_MODE"] = "copy"  # else it would install our links, and not the files that they lead to
    return variables | {name: value for name, value in _WITHOUT_NETWORK.items() if name not in env}


def _users_own(cache: Cache, env: dict[str, str], limits: Limits) -> Path:
    shared = env.get("XDG_CACHE_HOME") or "~/.cache"
    usual = cache.usual.format(
        cache=shared,
        data=env.get("XDG_DATA_HOME") or "~/.local/share",
        huggingface=env.get("HF_HOME") or f"{shared}/huggingface",
    )
    if cache.folder == "pnpm" and not limits.network:  # given another store, pnpm would empty node_modules
        record = _text_of(limits.workspace, "node_modules/.modules.yaml")
        if store := re.search(r"""storeDir"?: ["']?(/[^\0\n]*)/v\d+""", record):
            return Path(store[1])
    folder = env.get(cache.variable) or env.get(cache.variable.upper()) or usual
    return real(limits.workspace / os.path.expanduser(folder))


def _is_private(users: Path, limits: Limits) -> bool:
    """Whether evals need a cache of their own in place of this one."""
    return not is_within(users, limits.writable)


def _prepare(cache: Cache, users: Path, limits: Limits) -> Path:
    """The folder that the tool is to use."""
    assert limits.cache
    private = limits.cache / cache.folder
    is_there = os.path.isdir(users)
    if not _is_private(users, limits) or (cache.read_in_place and is_there and not limits.network):
        return users
    if not (cache.linked and is_there):
        return private
    if not (cache.is_installed or cache.read_in_place):
        if limits.network:
            return private
        private = limits.cache / f"{cache.folder}-offline"  # a download could need the name that a link has
    links = Links(users, private, limits)
    for pattern in cache.linked:
        folders, _, names = pattern.rpartition("/")
        for folder in users.glob(folders) if folders else [users]:
            links.link(folder.relative_to(users), names)
    for file in cache.copied:
        links.copy(Path(file))
    return private


class Links:
    """From one of the user's caches into a private one. What cannot be put there is left out: it is only a cache."""

    def __init__(self, users: Path, private: Path, limits: Limits) -> None:
        self.users, self._private = users, private
        self._hidden = [path for path in (*limits.hidden, *limits.credentials) if path.is_relative_to(users)]

    def link(self, folder: Path, pattern: str = "*") -> None:
        """A private folder gets the time of the user's, so that it is looked at again only once either has changed."""
        source = self.users / folder
        with contextlib.suppress(OSError):
            changed = os.stat(f"{source}/").st_mtime_ns  # which fails unless it is a folder
            with _opened(self._private, folder, make=True) as private:
                if any(path.parent == source for path in self._hidden):  # the next run may be shown more
                    self._relink(folder, private, pattern)
                elif os.fstat(private).st_mtime_ns != changed:
                    self._relink(folder, private, pattern)
                    os.utime(private, ns=(changed, changed))

    def _relink(self, folder: Path, private: int, pattern: str) -> None:
        """A link that leads nowhere, or to what is hidden, would stop a tool that could have done without."""
        source = self.users / folder
        names = fnmatch.filter(os.listdir(source), pattern)
        wanted = {name for name in names if not re.search(_BOOKKEEPING, name) and source / name not in self._hidden}
        present = set(os.listdir(private))
        for name in present - wanted:
            with contextlib.suppress(OSError):  # no link
                if os.readlink(name, dir_fd=private) == str(source / name):
                    os.unlink(name, dir_fd=private)
        for name in wanted - present:
            os.symlink(source / name, name, dir_fd=private)

    def link_each_file(self, tree: Path) -> None:
        """In real folders. It gets its name last, so that a tool never finds a part of it."""
        with contextlib.suppress(OSError), _opened(self._private, tree.parent, make=True) as parent:
            with contextlib.suppress(FileNotFoundError):
                os.lstat(tree.name, dir_fd=parent)
                return
            partial = tree.with_name(f".{tree.name}")
            for folder, _, files in os.walk(self.users / tree):
                within = Path(folder).relative_to(self.users / tree)
                with _opened(self._private, partial / within, make=True) as private:
                    for name in set(files) - set(os.listdir(private)):
                        os.symlink(f"{folder}/{name}", name, dir_fd=private)
            os.rename(partial.name, tree.name, src_dir_fd=parent, dst_dir_fd=parent)

    def copy(self, file: Path) -> bytes:
        """Unless the private one is newer. Returns what the user's holds."""
        content = b""
        if is_within(self.users / file, self._hidden):
            return content
        with contextlib.suppress(OSError):
            with _opened(self.users, file.parent, make=False) as folder:
                descriptor = os.open(file.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            with open(descriptor, "rb") as source:
                content = source.read() or b""
                changed = os.fstat(descriptor).st_mtime_ns
            with _opened(self._private, file.parent, make=True) as private:
                if file.name not in os.listdir(private) or os.lstat(file.name, dir_fd=private).st_mtime_ns <= changed:
                    _write(private, file.name, content)
        return content


def _write(folder: int, name: str, content: bytes) -> None:
    """As a new file, since one that is there may be a link of either kind."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.write(content)


@contextlib.contextmanager
def _opened(cache: Path, folder: Path, *, make: bool) -> Iterator[int]:
    """A folder in a cache, reached through no link. Only the cache's parent is trusted."""
    descriptor = os.open(cache.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in (cache.name, *folder.parts):
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def _link_uv_packages(links: Links, tree: Tree) -> None:
    """uv installs only from a real folder. Those are made for what the workspace names, and what that requires."""
    commands = tree.line("grep", "--untracked", "-h", "-I", "-E", "uvx |uv (tool|run|pip) ", "--", *_SCRIPTS) or ""
    words = _words(commands) | _named_by_uv_projects(tree.root)  # packages and versions, among others
    extras = _words(" ".join(re.findall(r"\w\[(.*?)\]", commands)))
    packages = [*links.users.glob("wheels-v*/pypi/*"), *links.users.glob("wheels-v*/index/*/*")]
    requirements: list[tuple[str, str, str]] = []
    while named := [package for package in packages if package.name in words]:
        packages = [package for package in packages if package.name not in words]
        for archive in (archive for package in named for archive in _unpacked_wheels(package, words)):
            if archive.is_relative_to(links.users):
                links.link_each_file(archive.relative_to(links.users))
            for metadata in archive.glob("*.dist-info/METADATA"):
                requirements += re.findall(_REQUIREMENT, _text_of(metadata.parent, "METADATA"))
        for name, its_extras, only_with in requirements:
            if _words(only_with) <= extras:
                words |= _words(name.replace(".", "-"))
                extras |= _words(its_extras)


def _named_by_uv_projects(workspace: Path) -> set[str]:
    if not in_workspace(workspace, "uv.lock"):
        return set()
    texts = [_text_of(workspace, file) for file in in_workspace(workspace, "uv.lock", "pyproject.toml")]
    return _words(" ".join(re.findall(r"""["']([\w.+!-]+)""", "\n".join(texts))))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w.+!-]+", text.lower().replace("_", "-")))


def _unpacked_wheels(package: Path, versions: set[str]) -> list[Path]:
    """Of those versions, and the latest downloads, since no lock file gives a build backend's version."""
    try:
        wheels = sorted(filter(Path.is_symlink, package.iterdir()), key=lambda wheel: wheel.lstat().st_mtime)
    except OSError:
        return []
    locked = [wheel for wheel in wheels if wheel.name.partition("-")[0] in versions]
    return [real(wheel) for wheel in {*locked, *wheels[-2:]}]


# npm files everything by its hash, in up to 131,072 folders, and must be able to add to any of them. Those are too many
# to make for each workspace, so it gets what lock files name.


def _link_npm_packages(links: Links, tree: Tree) -> None:
    asked_about = []  # npm looks these up, as npx does each program's package
    for lock in in_workspace(tree.root, "package-lock.json", "npm-shrinkwrap.json"):
        for path, package in _packages_in(_text_of(tree.root, lock)).items():
            _link_npm_content(links, str(package.get("integrity")))
            if "integrity" in package and "resolved" not in package:
                asked_about.append((path.rpartition("node_modules/")[2], ""))
    for file in links.users.glob("_npx/*/package-lock.json"):
        packages = _packages_in(_text_of(file.parent, file.name))
        for name in packages.get("", {}).get("dependencies", ()):
            asked_about.append((name, packages.get(f"node_modules/{name}", {}).get("resolved", "")))
    usual = [] if all(address for _, address in asked_about) else _npm_registries(links.users)
    for name, address in asked_about:
        for registry in re.findall(_NPM_TARBALL, address) or usual:
            _link_npm_versions(links, registry, name)


def _npm_registries(users: Path) -> list[str]:
    """Those that a sample of the user's packages came from."""
    sample = itertools.islice(users.glob("_cacache/index-v5/*/*/*"), 50)
    entries = "\n".join(_text_of(file.parent, file.name) for file in sample)
    return list(set(re.findall(_NPM_TARBALL, entries)))


def _packages_in(lock: str) -> dict[str, dict[str, Any]]:
    try:
        return {path: dict(package) for path, package in json.loads(lock)["packages"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # npm will say what is wrong with it
        return {}


def _link_npm_versions(links: Links, registry: str, name: str) -> None:
    """The registry's list of a package's versions."""
    key = f"make-fetch-happen:request-cache:{registry}/{name.replace('/', '%2f')}"
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
    entries = links.copy(Path("_cacache/index-v5", digest[:2], digest[2:4], digest[4:]))
    _link_npm_content(links, entries.decode(errors="replace"))


def _link_npm_content(links: Links, text: str) -> None:
    """Whatever has a hash that the text names."""
    for algorithm, start in re.findall(r"\b(sha1|sha512)-([A-Za-z0-9+/]{4})", text):
        digest = base64.b64decode(start).hex()
        links.link(Path("_cacache/content-v2", algorithm, digest[:2], digest[2:4]))


def in_workspace(workspace: Path, *names: str) -> list[str]:
    """The files with these names at its top, or up to two folders down."""
    return [str(within / name) for within, files in _files_near_top(workspace) for name in names if name in files]


@functools.cache  # setting up for one run asks up to six times, and each run has a process of its own
def _files_near_top(workspace: Path) -> list[tuple[Path, list[str]]]:
    found = []
    for folder, folders, files in os.walk(workspace):
        within = Path(folder).relative_to(workspace)
        found.append((within, files))
        folders[:] = [name for name in folders if len(within.parts) < 2 and not name.startswith(_NO_PROJECTS)]
    return found


def _text_of(folder: Path, path: str) -> str:
    try:
        return read_text(folder, path)
    except SetpointError:  # nor can the tool read it
        return ""
