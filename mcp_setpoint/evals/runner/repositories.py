"""A workspace's git repositories: what in them would later run unconfined, and whether a run changed their history."""

import contextlib
import fcntl
import os
import re
import resource
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcp_setpoint.evals.runner.restoring import files_under
from mcp_setpoint.sandbox.limits import Limits, real
from mcp_setpoint.sandbox.mechanism import run_confined
from mcp_setpoint.workspace.files import read_text
from mcp_setpoint.workspace.git import Tree, read_settings

_SETTINGS = ("config", "config.worktree", "commondir", "hooks", "info/attributes", "objects/info/alternates")
# What an editor's fetch, git's own upkeep or work in another worktree changes at any moment.
_ROUTINE = (
    r"(?:^|/)(?:FETCH_HEAD|ORIG_HEAD|AUTO_MERGE|COMMIT_EDITMSG|gc\.log|gc\.pid|sharedindex\.\w+)$|\.lock$"
    r"|(?:^|/)(?:logs|refs/remotes|refs/prefetch|worktrees|objects/info|lfs/tmp|fsmonitor--daemon[^/]*)(?:/|$)"
)
_OBJECT = r"(?:^|/)objects/"
_FIRST_HELD = 1024  # lower descriptors are left for select()


def git_entries(workspace: Path, files: Iterable[str]) -> list[Path]:
    """Each `.git` beside or above these files. The workspace's own counts even if it is not there."""
    folders = {""}
    for folder in map(os.path.dirname, files):
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    return [workspace / f / ".git" for f in sorted(folders) if not f or os.path.lexists(f"{workspace}/{f}/.git")]


def git_folders(entry: Path) -> list[Path]:
    """Where a `.git` keeps its data. That of a worktree or a submodule is a file that names the folder."""
    if not os.path.isfile(entry):
        return [real(entry)]
    own = real(entry.parent / _path_in(entry).removeprefix("gitdir:").strip())
    shared = real(own / _path_in(own / "commondir"))
    return [folder for folder in dict.fromkeys((own, shared)) if os.path.isfile(folder / "HEAD")]


def is_worktree(entry: Path) -> bool:
    """Anyone can write a `.git` that names a repository. Only git makes that repository name it in return."""
    own = next(iter(git_folders(entry)), entry)
    return os.path.isfile(entry) and real(own / _path_in(own / "gitdir")) == entry


def _path_in(file: Path) -> str:
    return read_text(file.parent, file.name).partition("\n")[0].replace("\0", "").strip()


def settings_in(folder: Path) -> Iterator[Path]:
    """Of a git folder, and of the submodules and worktrees that it holds."""
    yield from (folder / name for name in _SETTINGS)
    for top, children, files in os.walk(folder):
        is_git_folder = "HEAD" in files
        if is_git_folder:
            children[:] = [child for child in children if child in ("modules", "worktrees")]
        if is_git_folder and top != str(folder):
            yield from (Path(top, name) for name in _SETTINGS)


def settings_elsewhere(tree: Tree) -> list[Path]:
    """What git's configuration includes or takes its hooks from, and the scripts that its hooks are links to."""
    fields = tree.git("config", "--list", "--show-origin", "--includes", "-z") or []
    named = []
    for file, key, value in read_settings(fields):
        if key == "core.hookspath" and value:
            named.append(tree.root / os.path.expanduser(value))
        elif re.fullmatch(r"include(?:if\..*)?\.path", key):
            named.append((tree.root / file).parent / os.path.expanduser(value))
    hooks = [
        hook for folder in (tree.root / ".git/hooks", *named) if os.path.isdir(folder) for hook in folder.iterdir()
    ]
    paths = [*(Path(os.path.normpath(path)) for path in named), *(real(hook) for hook in hooks if hook.is_symlink())]
    return [path for path in paths if not tree.root.is_relative_to(path)]


class History:
    """The refs, objects and index of a git folder that evals could write. None of it is ever put back, since the user
    may have committed meanwhile. But each file is held open, so that what a run deletes can still be saved.
    """

    def __init__(self, folder: Path, tree: Tree, opened: contextlib.ExitStack) -> None:
        self.folder, self._tree = folder, tree
        self._before = self._marks()
        self._held = _hold_open(folder, self._before, opened)

    def _marks(self) -> dict[str, tuple[int, int, int]]:
        marks = {}
        for path, status in files_under(self.folder):
            name = os.path.relpath(path, self.folder)
            # git touches an object that it would have written again.
            marks[name] = status.st_ino, status.st_size, 0 if re.search(_OBJECT, name) else status.st_mtime_ns
        return marks

    def changes(self) -> list[str]:
        after, elsewhere = self._marks(), self._checked_out_elsewhere()
        settings = tuple(os.path.relpath(path, self.folder) for path in settings_in(self.folder))
        changed = []
        for name in sorted({name for name, _ in self._before.items() ^ after.items()}):
            is_new_object = name not in self._before and re.search(_OBJECT, name)
            is_setting = name in settings or os.path.dirname(name) in settings  # put back, if it differed
            if is_new_object or is_setting or re.search(_ROUTINE, name) or name in elsewhere:
                continue
            is_replaced = name in self._held and name in after and after[name][0] != self._before[name][0]
            if not (is_replaced and self._means_the_same(name)):
                changed.append(name)
        return changed

    def _checked_out_elsewhere(self) -> set[str]:
        return {_path_in(head).removeprefix("ref: ") for head in self.folder.glob("worktrees/*/HEAD")}

    def _means_the_same(self, name: str) -> bool:
        """`git status` and `git diff` write the index anew, with the same entries."""
        if os.path.basename(name) != "index":
            return False
        with tempfile.NamedTemporaryFile() as old:
            self._copy_held(name, old.name)
            listings = [self._entries(name, index) for index in (old.name, self.folder / name)]
        return listings[0] is not None and listings[0] == listings[1]

    def _entries(self, name: str, index: str | Path) -> bytes | None:
        variables = (f"GIT_DIR={(self.folder / name).parent}", f"GIT_INDEX_FILE={index}")
        command = ["env", *variables, "git", "-c", "core.fsmonitor=false", "ls-files", "--stage", "-v", "-z"]
        listed = run_confined(command, Limits(self._tree.root, hidden=(self._tree.home,)), timeout=30)
        return listed.stdout if listed.returncode == 0 else None

    def save_deleted(self, aside: Path) -> bool:
        """Whether there was anything to save."""
        deleted = [name for name in self._held if not os.path.lexists(self.folder / name)]
        for name in deleted:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            self._copy_held(name, aside / name)
        return bool(deleted)

    def _copy_held(self, name: str, destination: str | Path) -> None:
        with open(self._held[name], "rb", closefd=False) as source, open(destination, "wb") as copy:
            source.seek(0)
            shutil.copyfileobj(source, copy)


def _hold_open(folder: Path, names: Iterable[str], opened: contextlib.ExitStack) -> dict[str, int]:
    """As many as the system allows, loose objects last."""
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    held = {}
    for name in sorted(names, key=lambda name: re.search(r"objects/\w\w/", name) is not None):
        with contextlib.suppress(OSError):
            descriptor = os.open(folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                held[name] = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_HELD)
                opened.callback(os.close, held[name])
            finally:
                os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual, most))  # evals inherit it
    return held
