"""Reading the workspace. The agent controls it, so no link is followed out and only plain files are opened."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from mcp_setpoint.errors import LimitError, SetpointError
from mcp_setpoint.rules.decoding import decoded

DEPENDENCIES = frozenset({"node_modules", "bower_components", "site-packages", "vendor", "venv", "__pycache__"})
_CACHES = frozenset(
    {"node_modules", "site-packages", "__pycache__", ".git", ".hg", ".venv", ".tox", ".nox", ".cache", ".gradle"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".eslintcache"}
    | {".next", ".turbo", ".parcel-cache", ".nyc_output", ".coverage", ".results", ".DS_Store"}
)
BUILT_MARKERS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg"})
TOO_LARGE = _BLOCK = 4 << 20  # a file that is read whole must be smaller
_READING = os.O_RDONLY | os.O_NONBLOCK  # opening a FIFO would otherwise wait for ever
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)
_NO_PLAIN_FILE = (None, errno.ENXIO, errno.EOPNOTSUPP)  # what `blocks` raises, and what opening a socket does
_MOST_LINKS = 64  # more than any kernel follows


def is_cache(path: str) -> bool:
    return path.endswith((".pyc", ".swp", ".tsbuildinfo")) or not _CACHES.isdisjoint(path.split("/"))


def status_of(path: str | Path, *, follow_links: bool = False) -> os.stat_result | None:
    """None if nothing is there. `os.path.exists` and its kin give that answer for any error, which a guard must not."""
    try:
        return os.stat(path, follow_symlinks=follow_links)
    except OSError as error:
        if error.errno in _NOT_THERE:
            return None
        raise


def exists(path: str | Path) -> bool:
    """A link that leads nowhere does."""
    return status_of(path) is not None


def is_link(path: str | Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISLNK(status.st_mode)


def is_folder(path: str | Path) -> bool:
    status = status_of(path, follow_links=True)
    return status is not None and stat.S_ISDIR(status.st_mode)


def real_path(path: str) -> str:
    """`os.path.realpath` of an absolute path, which raises where it cannot tell whether a name is a link."""
    real, waiting, links = "/", path.split("/")[::-1], 0
    while waiting:
        step = os.path.normpath(os.path.join(real, waiting.pop()))
        if links > _MOST_LINKS or not is_link(step):
            real = step
            continue
        links += 1
        leads_to = os.readlink(step)
        waiting += reversed(leads_to.split("/"))
        if leads_to.startswith("/"):
            real = "/"
    return real


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """Nothing, for what is no folder or is another user's and closed to us, as a database's in a container is."""
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError as error:
        if error.errno in _NOT_THERE or (error.errno == errno.EACCES and _is_closed_to_us(folder)):
            return []
        raise


def _is_closed_to_us(folder: str | Path) -> bool:
    """What we own, or can enter, an agent could use and then hide."""
    return os.stat(folder).st_uid != os.geteuid() and not os.access(folder, os.X_OK)


def blocks(workspace: Path, path: str) -> Iterator[bytes]:
    """The content of a regular file, or of a link to one in the workspace. Anything else raises OSError."""
    full = f"{workspace}/{path}"
    try:
        descriptor = os.open(full, _READING | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno != errno.ELOOP:  # which says that it is a link
            raise
        target = Path(real_path(str(Path(full).absolute())))
        if not target.is_relative_to(workspace):
            raise
        descriptor = os.open(target, _READING | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} is not a regular file")
        for start in range(0, status.st_size, _BLOCK):
            yield os.read(descriptor, min(status.st_size - start, _BLOCK))
    finally:
        os.close(descriptor)


def open_below(top: Path, relative: str, flags: int = os.O_RDONLY) -> int:
    """A descriptor of a regular file, reached through no link. Raises OSError for anything else."""
    *folders, name = relative.split("/")
    if ".." in folders:
        raise OSError(f"{relative} leads outside")
    at = os.open(top, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for folder in folders:
            inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
            os.close(at)
            at = inner
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=at)
    finally:
        os.close(at)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{relative} is not a regular file")
    return descriptor


def read_bytes(workspace: Path, path: str) -> bytes | None:
    """At most one block. None if there is no such file as `blocks` reads."""
    try:
        return next(blocks(workspace, path), b"")
    except OSError as error:
        if error.errno in (*_NOT_THERE, *_NO_PLAIN_FILE):
            return None
        raise unreadable(path, error) from error


def read_names(workspace: Path, path: str) -> str:
    """A file of git's that names a path or a branch. Bytes that are not UTF-8 are kept."""
    return os.fsdecode(read_bytes(workspace, path) or b"")


def read_text(workspace: Path, path: str) -> str:
    """The first block, whatever its bytes. This is for a hint: what decides something is read whole."""
    return (read_bytes(workspace, path) or b"").decode("utf-8-sig", errors="replace")


def read_whole(workspace: Path, path: str) -> str:
    """For a script or a manifest, which may hold any bytes, and of which a part could leave something out."""
    return (read_whole_bytes(workspace, path) or b"").decode("utf-8-sig", errors="replace")


def read_document(workspace: Path, path: str) -> str:
    """For settings or a plan: all of the file as it was written, or a refusal."""
    content = read_whole_bytes(workspace, path)
    if content is None:
        raise SetpointError(f"{path} is not a file within the workspace.", "Put the file itself there.")
    return decoded(content, path)


def read_whole_bytes(workspace: Path, path: str) -> bytes | None:
    content = read_bytes(workspace, path)
    if content and len(content) == TOO_LARGE:
        raise too_large(path)
    return content


def too_large(path: str, size: int = TOO_LARGE) -> LimitError:
    problem = f"{path} is {size >> 20} MB or more, which is too large to be read."
    return LimitError(problem, "Move its data, such as an inline image, into a file of its own.")


def unreadable(path: str, error: OSError) -> SetpointError:
    return SetpointError(f"{path or '.'} cannot be read: {error.strerror}.", "Check its permissions, and the disk.")


def walk(base: Path, folder: str = "") -> Iterator[str]:
    """Every file and link under the folder, but for caches, as paths from `base`."""
    waiting = [folder]
    while waiting:
        folder = waiting.pop()
        try:
            listed = entries(f"{base}/{folder}")
        except OSError as error:
            raise unreadable(folder, error) from error
        for entry in listed:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if is_cache(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.append(path)
            else:
                yield path
