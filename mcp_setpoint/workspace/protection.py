"""What `protect` covers on this machine. The hook and the eval worker both ask here, so that they agree.

Case is ignored, as it is by the usual file system on macOS. Hooks import this: standard library only.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.snapshot import Protected, read_guards
from mcp_setpoint.rules.globs import Glob, composed, is_under
from mcp_setpoint.workspace.files import entries, exists, is_cache, is_folder, real_path
from mcp_setpoint.workspace.worktrees import main_checkout_of


class Region(NamedTuple):
    """A glob, with its stem made absolute."""

    stem: str
    glob: Glob
    skips_caches: bool  # a bare `*.pem` is not about the certificates in .venv

    def covers(self, path: str) -> bool:
        rest = self._rest_of(path)
        return rest is not None and (not self.glob.below or _matches(self.glob.below, rest))

    def existing(self) -> Iterator[str]:
        """What it covers now. The whole machine is never searched: `/**/*.pem` is also read from the workspace."""
        if self.stem == "/":
            return
        for stem in _spellings(self.stem):
            yield from self._search(stem)

    def has_match_in(self, folder: str) -> bool:
        """Whether removing the folder would remove something that is covered."""
        rest = self._rest_of(folder)
        if rest is None:
            return _is_within(self.stem, folder) and any(self.existing())
        if self.skips_caches and is_cache(rest):
            return False
        return any(self._search(folder))

    def _search(self, start: str) -> Iterator[str]:
        if self.covers(start):
            yield from filter(exists, [start])
            return
        waiting = [start]
        while waiting:
            for entry in entries(waiting.pop()):
                rest = self._rest_of(entry.path) or ""
                is_a_folder = entry.is_dir(follow_symlinks=False)
                if _matches(self.glob.below, f"{rest}/" if is_a_folder else rest):  # `a/**` matches `a/`
                    yield entry.path
                elif is_a_folder and _matches(self.glob.way, rest) and not (self.skips_caches and is_cache(entry.name)):
                    waiting.append(entry.path)

    def _rest_of(self, path: str) -> str | None:
        """What follows the stem, if the path is within it."""
        if not _is_within(path, self.stem):
            return None
        return "/".join(path.split("/")[self.stem.rstrip("/").count("/") + 1 :])


def regions_of(protected: Protected, workspace: Path) -> list[Region]:
    """`/a` may be meant from the workspace, as in .gitignore. A stem that is a link also protects what it leads to."""
    regions = []
    for glob in protected.globs():
        skips_caches = not glob.stem and not any(map(is_cache, protected.written.split("/")))
        readings = (os.path.expanduser(glob.stem), glob.stem.lstrip("/"))
        for reading in dict.fromkeys((*readings, *_from_main_checkout(readings[0], workspace))):
            stem = os.path.normpath(os.path.join(workspace, reading))
            regions += [Region(each, glob, skips_caches) for each in dict.fromkeys((stem, real_path(stem)))]
    return regions


def _from_main_checkout(stem: str, workspace: Path) -> list[str]:
    """What the owner protects by its full path in the main checkout is protected in each worktree too."""
    main = main_checkout_of(workspace) if os.path.isabs(stem) else None
    return [os.path.relpath(stem, main)] if main and is_under(stem, str(main)) else []


def protected_paths(home: Home, workspace: Path) -> list[Path]:
    """What exists now and is covered by this home's `protect` or its teams', as a whole folder where that can be."""
    found: set[str] = set()
    try:
        for protected in _all_patterns(home):
            for region in regions_of(protected, workspace):
                found.update(region.existing())
    except OSError as error:
        problem = f"There is no telling what `protect` covers in {error.filename}: {error.strerror}."
        raise SetpointError(problem, "Make it readable.") from error
    return _outermost(map(Path, found))


def _all_patterns(home: Home) -> list[Protected]:
    from mcp_setpoint.home.team import teams_of

    everyones = [read_guards(home), *(team.guards() for team in teams_of(home))]
    return [protected for guards in everyones for protected in guards.protect]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not kept or not path.is_relative_to(kept[-1]):
            kept.append(path)
    return kept


def _spellings(path: str) -> list[str]:
    """The paths that may exist and differ from this one only in case."""
    found = ["/"]
    for name in filter(None, path.split("/")):
        found = [child for folder in found if is_folder(folder) for child in _children_named(name, folder)]
    return found


def _children_named(name: str, folder: str) -> list[str]:
    try:
        listed = [entry.path for entry in entries(folder) if folded(entry.name) == folded(name)]
    except PermissionError:  # a folder on the way may let us pass, and not look
        listed = []
    return listed or [os.path.join(folder, name)]


def _is_within(path: str, folder: str) -> bool:
    return is_under(folded(path), folded(folder).rstrip("/"))


def folded(text: str) -> str:
    return composed(text).casefold()


def _matches(regex: str, text: str) -> bool:
    return re.match(regex, composed(text), re.IGNORECASE) is not None
