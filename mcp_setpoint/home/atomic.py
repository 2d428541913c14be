"""Replacing a file in one step, so that a reader sees the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    with staged(path, content, mode) as new:
        new.replace(path)


@contextmanager
def staged(path: Path, content: bytes, mode: int | None) -> Iterator[Path]:
    """A file beside `path` with all the content on disk, for the caller to put in its place. Else it is removed.

    It has the permissions of the file that is there. With none there it has `mode`, or with None the user's default.
    """
    if path.exists():
        mode = path.stat().st_mode & 0o777
    new = path.with_name(f".setpoint-{os.urandom(8).hex()}")
    descriptor = os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        yield new
    finally:
        new.unlink(missing_ok=True)
