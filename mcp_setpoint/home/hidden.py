"""The hidden evals of one repository, and their logs. All of it is among the home's private files.

Each eval has a folder of its own, which holds its `files` and an `eval.json`, and which comes and goes by one rename.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.run_lock import workspace_key
from mcp_setpoint.rules.decoding import decoded
from mcp_setpoint.rules.evals.metadata import Metadata, readme_among
from mcp_setpoint.rules.evals.suite import natural


class HiddenEval(NamedTuple):
    path: str  # where it belongs in the workspace
    sourced: Sequence[str]  # the workspace's files that it rests on
    files: Path

    @property
    def metadata(self) -> Metadata:
        readme = readme_among(os.listdir(self.files))
        if readme is None:
            return Metadata()
        from mcp_setpoint.rules.evals.readme import read_metadata  # slow to import, and a server starts without it

        try:
            return read_metadata(decoded((self.files / readme).read_bytes(), readme))
        except (SetpointError, OSError) as error:
            return Metadata(fault=str(error))

    @property
    def title(self) -> str:
        """All that the agent is told of it."""
        return self.metadata.title or self.path.rpartition("/")[2]


class HiddenStore:
    def __init__(self, home: Home, repository: Path) -> None:
        self._home = home
        self.folder = home.hidden / workspace_key(repository)

    def evals(self) -> list[HiddenEval]:
        """One that cannot be read must not pass for none."""
        found = []
        try:
            for entry in self._entries():
                about = json.loads((entry / "eval.json").read_bytes())
                found.append(HiddenEval(about["path"], about["sourced"], entry / "files"))
        except (OSError, ValueError, LookupError) as error:
            problem = f"The hidden evals in {self.folder} cannot be read: {error}."
            raise SetpointError(problem, "The owner restores that folder, or moves it aside.") from error
        return sorted(found, key=lambda each: natural(each.path))

    def add(self, path: str, sourced: Sequence[str], source: Path) -> HiddenEval:
        """It is on the disk, whole, before this returns."""
        entry = self._entry(path)
        incoming = self._emptied("incoming")
        copy_durably(source, incoming / "files")
        (incoming / "eval.json").write_text(json.dumps({"path": path, "sourced": sourced}))
        flush(incoming / "eval.json")
        flush(incoming)
        incoming.rename(entry)
        flush(entry.parent)
        return HiddenEval(path, sourced, entry / "files")

    def remove(self, path: str) -> None:
        outgoing = self._emptied("outgoing")
        self._entry(path).rename(outgoing / "eval")
        shutil.rmtree(outgoing)

    def rank(self, path: str, job: str, checks: int) -> int:
        """How many of the eval's record counts in this job `checks` comes up to. The counts themselves stay here."""
        file = self._entry(path) / f"records-{workspace_key(Path(job))}.json"
        records: list[int] = []
        with contextlib.suppress(OSError, ValueError):
            records = json.loads(file.read_bytes())
        if checks > max(records, default=0):
            records.append(checks)
            with contextlib.suppress(OSError):  # it may have been unhidden meanwhile
                file.write_text(json.dumps(records))
        return sum(record <= checks for record in records)

    def logs(self, run: int) -> Path:
        return self.folder / "logs" / f"r{run}"

    def _entries(self) -> list[Path]:
        try:
            return [each for each in (self.folder / "evals").iterdir() if not each.name.startswith(".")]
        except FileNotFoundError:
            return []

    def _entry(self, path: str) -> Path:
        return self.folder / "evals" / workspace_key(Path(path))

    def _emptied(self, name: str) -> Path:
        """A folder for work in progress, without what a killed process left in it."""
        self._home.hidden.mkdir(mode=0o700, exist_ok=True)
        (self.folder / "evals").mkdir(parents=True, exist_ok=True)
        if (self.folder / name).exists():
            shutil.rmtree(self.folder / name)
        (self.folder / name).mkdir()
        return self.folder / name


def copy_durably(source: Path, target: Path) -> None:
    shutil.copytree(source, target, symlinks=True)
    for path in (*target.rglob("*"), target):
        if not path.is_symlink():
            flush(path)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
