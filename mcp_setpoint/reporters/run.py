"""One run of a command whose tests are to be reported: where it happens, and what is asked of its runners."""

import posixpath
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.rules.verify.results import Selection


class Reporting(NamedTuple):
    folder: Path  # the real path of a new, empty folder for this one run, which the tests can write
    folder_as_seen: str  # where the confined tests see it
    root: Path  # the real path of the project's root
    root_as_seen: str
    cache: str | None = None  # a lasting folder, as seen, for caches that are keyed by content
    measuring: bool = False  # if not, nothing changes in what runs, what it prints or its exit status
    only: Selection | None = None
    first: tuple[str, ...] = ()  # test files to run before the others, where the runner allows
    planted: str | None = None  # the name of the test that must fail, an identifier

    def from_root(self, path: str) -> str:
        """An absolute path that a runner gave, from the root. Empty if it lies elsewhere."""
        path = posixpath.normpath(path)
        for root in (self.root_as_seen.rstrip("/"), str(self.root)):
            if path == root:
                return "."
            if path.startswith(f"{root}/"):
                return path.removeprefix(f"{root}/")
        return ""
