"""Putting files back as they were before a run. Nothing is lost: the changed form is kept aside."""

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.workspace.files import is_cache


def files_under(path: Path, *, with_caches: bool = True) -> Iterator[tuple[Path, os.stat_result]]:
    """All but folders, at or under the path. No link is followed. A folder that was shut is opened."""
    try:
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            yield path, status
            return
        if not os.access(path, os.R_OK | os.X_OK):
            _open_up(path)
        names = os.listdir(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    for name in names:
        if with_caches or not is_cache(name):
            yield from files_under(path / name, with_caches=with_caches)


def _open_up(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.chmod(folder.lstat().st_mode | stat.S_IRWXU)


def name_from(workspace: Path, path: Path) -> str:
    return str(path.relative_to(workspace) if path.is_relative_to(workspace) else path)


class _Original(NamedTuple):
    status: os.stat_result
    copy: Path


class Originals:
    """Copies of the files at or under some paths, and of the links on the way to them."""

    def __init__(self, paths: list[Path], workspace: Path, store: Path, *, with_caches: bool) -> None:
        self._paths, self._workspace, self._with_caches = paths, workspace, with_caches
        self._originals: dict[Path, _Original] = {}
        for path, status in self._files().items():
            copy = store / str(path).lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(PermissionError):  # it is compared by its status alone
                _copy(path, status, copy)
            self._originals[path] = _Original(status, copy)
        self._telling = _with_folders([*paths, *self._originals], workspace)
        self._times: list[int | None] = []

    def add_new(self, paths: list[Path]) -> None:
        """Whatever is at these paths and has no original is then taken as made by the run."""
        self._paths = list(dict.fromkeys([*self._paths, *paths]))

    def _files(self) -> dict[Path, os.stat_result]:
        found: dict[Path, os.stat_result] = {}
        for path in self._paths:
            found.update(files_under(self._first_detour(path), with_caches=self._with_caches))
        return found

    def _first_detour(self, path: Path) -> Path:
        """A link or a file that stands where a folder above the path should, or else the path itself."""
        for folder in reversed(path.parents):
            if not folder.is_relative_to(self._workspace):
                continue
            if os.path.islink(folder) or not os.path.isdir(folder):
                return folder
            if not os.access(folder, os.X_OK):
                _open_up(folder)
        return path

    def may_have_changed(self) -> bool:
        """Since the last call, by the times of the files and of the folders that hold them. It reads nothing."""
        before, self._times = self._times, [_changed_at(path) for path in self._telling]
        return before != self._times

    def changed(self) -> list[Path]:
        now = self._files()
        gone = [path for path in self._originals if path not in now]
        return sorted([*gone, *(path for path, status in now.items() if not self._is_as_it_was(path, status))])

    def _is_as_it_was(self, path: Path, status: os.stat_result) -> bool:
        if (original := self._originals.get(path)) is None or status.st_mode != original.status.st_mode:
            return False
        if not os.path.lexists(original.copy):
            return (status.st_ino, status.st_ctime_ns) == (original.status.st_ino, original.status.st_ctime_ns)
        try:
            if stat.S_ISLNK(status.st_mode):
                return os.readlink(path) == os.readlink(original.copy)
            filecmp.clear_cache()
            return filecmp.cmp(path, original.copy, shallow=False)
        except OSError:
            return False

    def put_back(self, aside: Path) -> list[Path]:
        """Returns what had changed. Call it only once the evals have ended: they could lay a link in its way."""
        changed = self.changed()
        present = self._files()
        for path in changed:
            if path in present:
                kept = aside / name_from(self._workspace, path).lstrip("/")
                kept.parent.mkdir(parents=True, exist_ok=True)
                self._move_aside(path, present[path], kept)
        for path in changed:
            if (original := self._originals.get(path)) and os.path.lexists(original.copy):
                self._restore(path, original)
        return changed

    def _move_aside(self, path: Path, status: os.stat_result, kept: Path) -> None:
        if stat.S_ISREG(status.st_mode) and not os.access(path, os.R_OK):
            path.chmod(stat.S_IRUSR)
        _copy(path, status, kept)
        self._make_room(path)
        path.unlink()

    def _restore(self, path: Path, original: _Original) -> None:
        self._make_room(path)
        if path.is_dir():  # what it held has been moved aside
            shutil.rmtree(path)
        _copy(original.copy, original.status, path)
        if stat.S_ISREG(original.status.st_mode):
            path.chmod(stat.S_IMODE(original.status.st_mode))

    def _make_room(self, path: Path) -> None:
        for folder in reversed(path.parents):
            if folder.is_relative_to(self._workspace) and not os.access(folder, os.W_OK):
                _open_up(folder)
                folder.mkdir(exist_ok=True)


def _with_folders(paths: list[Path], workspace: Path) -> set[str]:
    """Each path, and the folders from the workspace down to it."""
    found = {str(workspace)}
    for path in map(str, paths):
        while path not in found:
            found.add(path)
            path = os.path.dirname(path) if path.startswith(f"{workspace}/") else path
    return found


def _changed_at(path: str) -> int | None:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None


def _copy(source: Path, status: os.stat_result, destination: Path) -> None:
    """A socket or a pipe has nothing to copy."""
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        shutil.copyfile(source, destination, follow_symlinks=False)
