"""Noticing that the package was replaced under a process that runs on.

Such a process has loaded only a part of the old code, and would take the rest, and its workers, from the new.
"""

import contextlib
import functools
import glob
import os
import zlib
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.package import PACKAGE
from mcp_setpoint.wording import Wording

RESTART = Wording(
    agent="Restart the server: ask the user to reconnect it in their client, or its owner to start it again.",
    person="Restart the server.",
)


class Installation:
    """The files count by their content, so installing the same release again, as for an extra, changes nothing."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders = _folders_in(root)
        self._times = self._folder_times()
        self._checksum = self._content_checksum()

    def require_unchanged(self) -> None:
        """Cheap enough for every call: installers and git make files anew, which changes their folders' times."""
        times = self._folder_times()
        if times != self._times:
            if upgrade := self.upgrade():
                raise upgrade
            self._times = times

    def upgrade(self) -> SetpointError | None:
        """The error to give, if any file has changed."""
        if self._content_checksum() == self._checksum:
            return None
        return SetpointError("mcp-setpoint has been upgraded or removed since this server started.", RESTART)

    def _folder_times(self) -> list[int] | None:
        try:
            return [os.stat(folder).st_mtime_ns for folder in self._folders]
        except OSError:
            return None

    def _content_checksum(self) -> int:
        checksum = 0
        for folder in self._folders:
            for name in sorted(glob.glob("*.py", root_dir=folder)):
                with contextlib.suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:
                    checksum = zlib.crc32(file.read(), checksum)  # unless an installer has just removed it
        return checksum


@functools.cache
def installation() -> Installation:
    """As it was at the first call, which a server makes as it starts."""
    return Installation(PACKAGE)


def restart_needed_for(error: BaseException) -> SetpointError | None:
    """For an error that nobody expected. It may also be a library that was replaced."""
    if upgrade := installation().upgrade():
        return upgrade
    if isinstance(error, ImportError):
        return SetpointError(f"{error.name or 'A module'} cannot be loaded, as happens after an upgrade.", RESTART)
    return None


def _folders_in(root: Path) -> list[str]:
    packages = []
    for folder, within, files in os.walk(root):
        within[:] = [name for name in within if name != "__pycache__"]
        if "__init__.py" in files:
            packages.append(folder)
    return sorted(packages)
