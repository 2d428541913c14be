"""Making and removing folders at any depth. The standard library recurses for both, and so stops at about 1,000."""

import os
import shutil
from pathlib import Path

_LONGEST_BELOW = 200  # characters


def make_folders(path: Path) -> None:
    missing = []
    while not os.path.isdir(path):
        missing.append(path)
        path = path.parent
    for folder in reversed(missing):
        folder.mkdir(exist_ok=True)


def remove(path: Path) -> None:
    """Whatever an eval or a test has made of it. No link is followed."""
    if not os.path.isdir(path) or os.path.islink(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (PermissionError, RecursionError):
        _open_and_flatten(path)
        shutil.rmtree(path)


def _open_and_flatten(top: Path) -> None:
    """Let us into every folder, and move those that lie deep to the top."""
    top.chmod(0o700)
    waiting = [str(top)]
    while waiting:
        for entry in list(os.scandir(waiting.pop())):
            if not entry.is_dir(follow_symlinks=False):
                continue
            folder = entry.path
            os.chmod(folder, 0o700)
            if len(folder) > len(str(top)) + _LONGEST_BELOW:
                folder = f"{top}/{os.urandom(8).hex()}"
                os.rename(entry.path, folder)
            waiting.append(folder)
