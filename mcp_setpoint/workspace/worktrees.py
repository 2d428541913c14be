"""The checkouts of one repository: the main one, and its worktrees. From files alone, since hooks ask."""

import os
from pathlib import Path

from mcp_setpoint.workspace.files import entries, exists, is_folder, read_names, real_path


def git_folder(checkout: Path) -> Path | None:
    """The checkout's own: `.git`, or the folder that a file of that name points to."""
    if is_folder(checkout / ".git"):
        return checkout / ".git"
    pointer = read_names(checkout, ".git")
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    return Path(real_path(str(checkout / pointer.removeprefix("gitdir: ").strip())))


def repository_of(checkout: Path) -> Path:
    """The main checkout, or the folder of a bare repository. Any folder that is no worktree is its own.

    The repository must name the worktree in turn, so that no folder can claim what was granted to another.
    """
    own = git_folder(checkout)
    if own is None or own.parent.name != "worktrees" or _worktree_at(own) != checkout:
        return checkout
    shared = own.parent.parent
    return shared.parent if shared.name == ".git" else shared


def worktrees_of(repository: Path) -> list[Path]:
    """Those that are still there, without the main checkout."""
    shared = _shared_folder(repository)
    if not exists(shared / "HEAD"):
        return []
    listed = [_worktree_at(Path(entry.path)) for entry in entries(shared / "worktrees")]
    return sorted(each for each in listed if each and exists(each / ".git"))


def is_removed_worktree(path: Path, repository: Path) -> bool:
    """Its folder is gone, and its repository is there and no longer knows it."""
    shared = _shared_folder(repository)
    if exists(path) or not exists(shared / "HEAD"):
        return False
    return all(_worktree_at(Path(entry.path)) != path for entry in entries(shared / "worktrees"))


def checkout_holding(path: Path, workspace: Path) -> Path | None:
    """The nearest at or above a real path, among the workspace and the other checkouts of its repository."""
    top, folder = str(workspace), str(path)  # as text, which a hook walks several times as fast
    while folder != top:
        if os.path.lexists(f"{folder}/.git") and repository_of(Path(folder)) == repository_of(workspace):
            return Path(folder)
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return workspace


def checkouts_of(workspace: Path) -> list[Path]:
    """The workspace, and then the other checkouts of its repository."""
    repository = repository_of(workspace)
    return list(dict.fromkeys([workspace, repository, *worktrees_of(repository)]))


def main_checkout_of(workspace: Path) -> Path | None:
    """None for a folder that is no worktree, and for a worktree of a bare repository."""
    repository = repository_of(workspace)
    return repository if repository != workspace and is_folder(repository / ".git") else None


def is_nested_worktree(workspace: Path, path: str) -> bool:
    """Whether this folder in the workspace is another checkout of its repository, and so no part of it."""
    folder = workspace / path
    if folder == workspace or not os.path.isfile(folder / ".git"):
        return False
    repository = repository_of(folder)
    return repository != folder and any(repository_of(each) == repository for each in (workspace, *workspace.parents))


def _worktree_at(own: Path) -> Path | None:
    pointer = read_names(own, "gitdir").strip()
    if not pointer or "\0" in pointer:
        return None
    return Path(real_path(str(own / pointer))).parent


def _shared_folder(repository: Path) -> Path:
    return repository / ".git" if is_folder(repository / ".git") else repository
