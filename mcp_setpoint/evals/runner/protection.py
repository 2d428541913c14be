"""What evals may not change, though it lies where they can write: git's data, hook settings and protected paths.

A mechanism makes these read-only where it can. Landlock cannot inside the workspace, and bubblewrap cannot for a path
that is not there yet. Those are watched: a change fails the run, and is undone wherever that is safe.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.evals.runner.repositories import History, git_entries, git_folders, settings_elsewhere, settings_in
from mcp_setpoint.evals.runner.restoring import Originals, name_from
from mcp_setpoint.sandbox.limits import Jail, Limits, hook_settings, is_within, real, server_code
from mcp_setpoint.workspace.files import walk
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.manifest import write_marks


class Guarded(NamedTuple):
    git: list[Path]  # folders of git's data
    settings: list[Path]  # what git or a client would later run, unconfined
    protected: Callable[[], list[Path]]  # a run may make new files that the owner's patterns cover

    def paths(self) -> list[Path]:
        """Real, and the most important first."""
        return list(dict.fromkeys(map(real, (*self.git, *self.settings, *server_code(), *self.protected()))))


def find_guarded(tree: Tree, files: Iterable[str], granted: list[Path], protected: Callable[[], list[Path]]) -> Guarded:
    """`granted` is what the owner has made writable. Of all that is guarded, that can name only git's data."""
    entries = [entry for entry in git_entries(tree.root, files) if real(entry) not in granted]
    folders = [folder for entry in entries for folder in git_folders(entry) if folder not in granted]
    pointers = [entry for entry in entries if os.path.islink(entry) or os.path.isfile(entry)]
    settings = [*pointers, *map(Path, hook_settings(tree.root)), *settings_elsewhere(tree)]
    return Guarded(folders, settings, protected)


class Breach(NamedTuple):
    """By their names from the workspace."""

    put_back: list[str]
    left_changed: list[str]
    aside: Path  # holds the changed forms in `changed`, and in `deleted` what was deleted of git's data

    def text(self) -> str:
        sentences = [f"The run fails, since it changed what evals may not: {_some(self.put_back + self.left_changed)}."]
        if self.put_back:
            sentences.append(f"Put back as before: {_some(self.put_back)}.")
        if (self.aside / "changed").exists():
            sentences.append(f"In case the change was the user's own, it is kept in {self.aside / 'changed'}.")
        if (self.aside / "deleted").exists():
            sentences.append(
                f"What was deleted of git's data is in {self.aside / 'deleted'}, for the user to copy back."
            )
        if any(".git/" in name for name in self.left_changed):
            sentences.append(
                "git's history is left as it is. If evals are meant to change it, the owner adds "
                '`writable = [".git"]` under [evals] in policies/code.toml.'
            )
        return " ".join(sentences)


def _some(names: list[str]) -> str:
    return ", ".join(name[:80] for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class Watch:
    def __init__(self, guarded: Guarded, tree: Tree, limits: Limits, jail: Jail, aside: Path) -> None:
        self._guarded, self._workspace, self._aside = guarded, tree.root, aside
        self._writable, self._out_of_reach = limits.writable, (*jail.read_only, *limits.hidden)
        self._opened = contextlib.ExitStack()
        git = [folder for folder in guarded.git if self._is_exposed(folder)]
        git = [folder for folder in git if not is_within(folder.parent, git)]
        settings = [*guarded.settings, *(path for folder in git for path in settings_in(folder))]
        aside.parent.mkdir(mode=0o700, exist_ok=True)
        store = aside / "originals"
        self._settings = Originals(self._exposed(settings), tree.root, store / "settings", with_caches=True)
        self._protected = Originals(
            self._exposed(guarded.protected()), tree.root, store / "protected", with_caches=False
        )
        self._histories = [History(folder, tree, self._opened) for folder in git]
        self._code = list(filter(self._is_exposed, server_code()))
        self._code_before = self._code_marks()

    def _is_exposed(self, path: Path) -> bool:
        return is_within(path, self._writable) and not is_within(path, self._out_of_reach)

    def _exposed(self, paths: Iterable[Path]) -> list[Path]:
        """Each that evals can write, and each link on the way that they could point elsewhere."""
        found: list[Path] = []
        for path in paths:
            links = [real(step.parent) / step.name for step in (path, *path.parents) if os.path.islink(step)]
            found += filter(self._is_exposed, (*links, real(path)))
        return found

    def has_planted(self) -> bool:
        """Whether something lies ready to be run unconfined. Cheap enough to ask while the evals run."""
        return self._settings.may_have_changed() and bool(self._settings.changed())

    def finish(self) -> Breach | None:
        """Call it once everything that the run started has ended."""
        with self._opened:
            put_back = self._settings.put_back(self._aside / "changed")
            put_back += self._protected.put_back(self._aside / "changed")
            left = list(self._changed_history())
            left += [name for name, _ in self._code_before.items() ^ self._code_marks().items()]
        # Last, since a folder that the run has shut makes the search fail.
        self._protected.add_new(self._exposed(self._guarded.protected()))
        put_back += self._protected.put_back(self._aside / "changed")
        shutil.rmtree(self._aside / "originals", ignore_errors=True)
        with contextlib.suppress(OSError):
            self._aside.rmdir()  # if it is empty
        names = [name_from(self._workspace, path) for path in put_back]
        return Breach(sorted(set(names)), sorted(set(left)), self._aside) if put_back or left else None

    def _changed_history(self) -> Iterator[str]:
        for history in self._histories:
            if changed := history.changes():
                name = name_from(self._workspace, history.folder)
                history.save_deleted(self._aside / "deleted" / name.lstrip("/"))
                yield from (f"{name}/{each}" for each in changed)

    def _code_marks(self) -> dict[str, tuple[int, ...]]:
        """The server's own code is too large to copy for each run."""
        files: list[str] = []
        for path in self._code:
            name = os.path.relpath(path, self._workspace)
            files += walk(self._workspace, name) if path.is_dir() else [name]
        return write_marks(self._workspace, files)
