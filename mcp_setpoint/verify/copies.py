"""The copy in which tests run. It is filled anew for each run, so that none leaves anything to the next."""

import contextlib
import functools
import glob
import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.run_lock import workspace_key
from mcp_setpoint.rules.verify.change import Mixture, Snapshot
from mcp_setpoint.runner.protection import git_folders
from mcp_setpoint.sandbox.limits import Copy, real
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.verify.states import EXECUTABLE, LINK, SUBMODULE, Look, State
from mcp_setpoint.workspace.files import entries, read_bytes, status_of
from mcp_setpoint.workspace.git import Tree

_CLOCK_TICK_NS = 50_000_000
_LARGEST_TEXT = 2 << 20
_LENT_PACKAGES = ".lent/node_modules"  # Node looks for a package's own dependencies in a folder of that name
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW
_OF_GIT = ("HEAD", "config", "index", "packed-refs", "shallow", "refs")


def folder_for_copies(memory: Memory, purpose: str) -> Path:
    """The same from one verification to the next, since compilers keep what they have built by its path."""
    name = f"{workspace_key(memory.folder)}-{purpose}"
    parent = real(platformdirs.user_cache_path("mcp-setpoint"))
    with contextlib.suppress(OSError):
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(parent, os.W_OK) and not parent.is_relative_to(memory.folder.parent.parent):
        return parent / name
    return real(tempfile.gettempdir()) / f"setpoint-{name}"


def remove(path: Path) -> None:
    """Whatever the tests have done to its permissions. No link is followed."""
    if not os.path.isdir(path) or os.path.islink(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for child in list(path.iterdir()):
            remove(child)
        path.rmdir()


class Contents:
    """Where the content behind each mark is: in the home, still in the workspace, or else in git."""

    def __init__(self, tree: Tree, memory: Memory, base: State, now: Look, folder: Path) -> None:
        self._tree, self._memory, self._now, self._folder = tree, memory, now, folder
        self._states = (base, now.state)
        self._old_marks, self._new_marks = base.marks(tree), now.state.marks(tree)
        self._from_git: dict[tuple[str, str], Path] = {}
        self.old = Snapshot(self._old_marks, functools.cache(functools.partial(self._text, self._old_marks)))
        self.new = Snapshot(self._new_marks, functools.cache(functools.partial(self._text, self._new_marks)))

    def source(self, path: str, mark: str) -> Path:
        """A link, or a file. That of a kept link holds where it leads."""
        found = self._at_hand(path, mark)
        if found is None:
            self._check_out(mark == self._old_marks.get(path))
            found = self._from_git.get((path, mark))
        if found is None or not os.path.lexists(found):
            problem = f"The base's form of {path} is no longer kept, or git cannot write it."
            raise SetpointError(problem, "Fetch it, or name another base with --against.")
        return found

    def _at_hand(self, path: str, mark: str) -> Path | None:
        if any(state.differing.get(path) == mark for state in self._states):
            return self._memory.content(mark.partition(" ")[2])
        if (path, mark) in self._from_git:
            return self._from_git[path, mark]
        status = status_of(f"{self._tree.root}/{path}") if self._new_marks.get(path) == mark else None
        if status and status.st_ctime_ns < self._now.at_ns - _CLOCK_TICK_NS:
            return self._tree.root / path
        return None

    def _check_out(self, is_old: bool) -> None:
        """All that is not at hand of one side, at once."""
        state, marks = (self._states[0], self._old_marks) if is_old else (self._states[1], self._new_marks)
        files = [path for path, mark in marks.items() if not mark.startswith(SUBMODULE)]
        wanted = [path for path in files if self._at_hand(path, marks[path]) is None]
        root = self._tree.check_out(state.commit, wanted, Path(tempfile.mkdtemp(prefix="git-", dir=self._folder)))
        if root:
            self._from_git |= {(path, marks[path]): root / path for path in wanted}

    def _text(self, marks: Mapping[str, str], path: str) -> str:
        mark = marks.get(path)
        if mark is None or mark.startswith((LINK, SUBMODULE)):
            return ""
        source = self.source(path, mark)
        content = read_bytes(source.parent, source.name) or b""
        if len(content) > _LARGEST_TEXT or b"\0" in content[:8000]:
            return f"(binary or large: {mark[7:17]})"
        return content.decode("utf-8-sig", errors="replace")


class WorkingCopy:
    def __init__(self, tree: Tree, memory: Memory, contents: Contents, now: Look, folder: Path) -> None:
        self._workspace, self._memory, self._contents, self._ignored = tree.root, memory, contents, now.ignored
        self.root = folder / "copy" / tree.root.name
        self.root.mkdir(parents=True)
        self.seen_at = self.root  # unless the sandbox mounts it in the workspace's place
        submodules = [path for path, mark in contents.new.marks.items() if mark.startswith(SUBMODULE)]
        self._git = git_folders(tree.root / ".git") if os.path.exists(tree.root / ".git") else []
        self._packages = [path for path in now.ignored.lent if posixpath.basename(path) == "node_modules"]
        lent = {Path(path): tree.root / path for path in (*now.ignored.lent, *submodules) if path not in self._packages}
        lent |= {Path(path, _LENT_PACKAGES): tree.root / path for path in self._packages}
        lent |= {Path(".git/lent-objects"): folder / "objects" for folder in self._git[-1:]}
        self._links = {place: source for place, source in lent.items() if os.path.islink(source)}
        self._lent = {place: source for place, source in lent.items() if place not in self._links}

    def for_sandbox(self) -> Copy:
        return Copy(self.root, tuple((source, place) for place, source in self._lent.items()))

    def fill(self, mixture: Mixture) -> None:
        """Links come last, and every folder before them, so that nothing is ever written through one."""
        for entry in entries(self.root):
            remove(Path(entry.path))
        files = {path: mark for path, mark in mixture.marks.items() if not mark.startswith(SUBMODULE)}
        copied = [path for path in self._ignored.copied if path not in files]
        places = map(str, (*self._lent, *self._links))
        for folder in sorted({posixpath.dirname(path) for path in (*files, *copied, *mixture.merged, *places)}):
            os.makedirs(self.root / folder, exist_ok=True)
        links = {self.root / place: os.path.realpath(source) for place, source in self._links.items()}
        for path, mark in files.items():
            if mark.startswith(LINK):
                links[self.root / path] = _target_of(self._contents.source(path, mark))
            elif not os.path.isdir(self.root / path):  # which it can be on the other side
                self._write(path, mark)
        for path, text in mixture.merged.items():
            (self.root / path).write_text(text, "utf-8", errors="replace")
        links |= self._copy_ignored(copied)
        if self.seen_at == self.root:
            links |= {self.root / place: str(source) for place, source in self._lent.items()}
        self._copy_git()
        for path in self._packages:
            links |= _packages_one_by_one(self._workspace / path, self.root / path, Path(_LENT_PACKAGES))
        for link, target in links.items():
            with contextlib.suppress(FileExistsError):
                os.symlink(target, link)

    def _write(self, path: str, mark: str) -> None:
        file = self.root / path
        shutil.copyfile(self._contents.source(path, mark), file)
        if mark.startswith(EXECUTABLE):
            file.chmod(0o755)
        if path.endswith(".py"):  # byte code is trusted by its source's time, so that is made to stand for the content
            moment = 1_000_000_000 + int(mark[-7:], 16)
            os.utime(file, (moment, moment))
            if os.path.isdir(kept := self._bytecode_of(path, mark)):
                shutil.copytree(kept, file.parent / "__pycache__", copy_function=shutil.copyfile, dirs_exist_ok=True)

    def _copy_ignored(self, paths: list[str]) -> dict[Path, str]:
        """With their times, so that a build takes them for older than the code. Returns the links among them."""
        links = {}
        for path in paths:
            source = self._workspace / path
            with contextlib.suppress(FileNotFoundError, PermissionError, IsADirectoryError):
                if source.is_symlink():
                    links[self.root / path] = os.readlink(source)
                else:
                    shutil.copy2(source, self.root / path)
        return links

    def _copy_git(self) -> None:
        """Tests may ask git for a version, or even commit. Their repository borrows the real one's objects."""
        if not self._git:
            return
        own = self.root / ".git"
        (own / "objects/info").mkdir(parents=True)
        (own / "objects/info/alternates").write_text("../lent-objects\n")
        for folder in reversed(self._git):  # a worktree's own come last
            for source in (*(folder / name for name in _OF_GIT), *folder.glob("sharedindex.*")):
                with contextlib.suppress(OSError):  # git may be at work
                    if source.is_dir():
                        shutil.copytree(source, own / source.name, symlinks=True, dirs_exist_ok=True)
                    else:
                        shutil.copyfile(source, own / source.name, follow_symlinks=False)
        with contextlib.suppress(OSError), open(os.open(own / "config", _APPEND), "w") as config:
            config.write("\n[core]\n\tbare = false\n\tworktree = ..\n")

    def keep_bytecode(self, mixture: Mixture) -> None:
        """Compiling and rewriting the tests can take as long as running them. Call this only for a run of the base."""
        for path, mark in mixture.marks.items():
            if not path.endswith(".py"):
                continue
            cache = (self.root / path).parent / "__pycache__"
            kept = self._bytecode_of(path, mark)
            for name in glob.glob(f"{glob.escape(Path(path).stem)}.*.pyc", root_dir=cache):
                if not (kept / name).exists() and real(cache) == cache and (content := read_bytes(cache, name)):
                    self._memory.write(f"bytecode/{kept.name}/{name}", content)

    def _bytecode_of(self, path: str, mark: str) -> Path:
        name = hashlib.sha256(os.fsencode(f"{self.seen_at} {path} {mark}")).hexdigest()[:32]
        return self._memory.folder / "bytecode" / name


def _target_of(source: Path) -> str:
    return os.readlink(source) if source.is_symlink() else os.fsdecode(source.read_bytes())


def _packages_one_by_one(source: Path, copy: Path, lent: Path) -> dict[Path, str]:
    """The links for a node_modules of the copy's own, which tools can write their caches to.

    A package that is itself a link is one of the project's, or leads into pnpm's store. It keeps its relative target,
    and so leads to the copy's code.
    """
    links = {}
    for entry in entries(source):
        if entry.is_symlink():
            links[copy / entry.name] = os.readlink(entry.path)
        elif entry.name == ".bin" or entry.name.startswith("@"):
            (copy / entry.name).mkdir(exist_ok=True)
            links |= _packages_one_by_one(Path(entry.path), copy / entry.name, ".." / lent / entry.name)
        elif entry.is_file() and source.name == ".bin":  # pnpm's are scripts, which go by their own place
            shutil.copy(entry.path, copy)
        elif not entry.name.startswith((".cache", ".vite", ".tmp")):
            links[copy / entry.name] = str(lent / entry.name)
    return links
