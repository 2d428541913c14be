"""The owner's folder: where things are in it, and whether it is still whole. Hooks import this: standard library only.

A home that has lost its policy or its journal guards nothing, and so must never pass for a new one. Empty files, the
marks, tell the two apart.
"""

import contextlib
import os
import stat
from pathlib import Path
from typing import Literal

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.wording import Wording

_NOT_SET_UP = ".not-set-up"  # a command has begun this home in passing, and neither `init` nor `connect` has been run
_HAD_JOURNAL = ".had-journal"
_HAD_POLICY = ".had-policy"

_FORMER = "former"  # what the home held before each `init --start-over`
_STORES = ("journal.sqlite", "ledger.sqlite", "database.url", "applied", "teams", "connected")
_RECORDS = ("runs", "verified", "crashes", "set-aside", "hidden", "jobs", "locked")
_PRIVATE = (*_STORES, *_RECORDS, "policies", "tools", "secrets.env", "nudges.json", _FORMER)


class MisplacedHomeError(SetpointError):
    """It is inside the workspace."""


class Home:
    def __init__(self, root: Path, *, named_by: Literal["option", "variable"] | None = None) -> None:
        """By --home, or by MCP_SETPOINT_HOME. A home that is not named is made at first use."""
        self.is_named, self._named_by = named_by is not None, named_by
        self.as_given = root.expanduser().absolute()
        self.root = Path(os.path.realpath(self.as_given))
        self.policies = self.root / "policies"
        self.tools = self.root / "tools"
        self.secrets = self.root / "secrets.env"
        self.applied = self.root / "applied"
        self.snapshot = self.applied / "policy.json"
        self.ledger = self.root / "ledger.sqlite"
        self.database = self.root / "database.url"  # where this is, the ledger is on PostgreSQL
        self.journal = self.root / "journal.sqlite"
        self.nudges = self.root / "nudges.json"
        self.runs = self.root / "runs"
        self.verified = self.root / "verified"  # for each workspace: bases, and what its tests showed
        self.crashes = self.root / "crashes"
        self.set_aside = self.root / "set-aside"  # what runs changed, and was put back
        self.hidden = self.root / "hidden"  # for each repository: its hidden evals, and their logs
        self.locked = self.root / "locked"  # copies of the locked files, for diffs
        self.jobs = self.root / "jobs"  # for each job that `work` ran: the briefing and the output of every start

    def job_folder(self, number: int) -> Path:
        return self.jobs / f"j{number}"

    def run_folder(self, number: int) -> Path:
        return self.runs / f"r{number}"

    def has_ledger(self) -> bool:
        """Or should have: a snapshot is only ever written from one."""
        return self.snapshot.exists() or self.has_database() or self.ledger.exists()

    def has_been_owned(self) -> bool:
        """For when the ledger, which knows the owner, cannot say. Only an owner applies a policy."""
        return self.applied.exists() or self.has_database() or _HAD_POLICY in self._names()

    def has_database(self) -> bool:
        return os.path.lexists(self.database)  # a link that leads nowhere must not mean SQLite

    def require_present(self) -> None:
        """A home that is only shut off, as by a client's sandbox, is present."""
        if self.is_named:
            with contextlib.suppress(OSError):
                self._names()

    def require_set_up(self) -> None:
        """What a hook asks before it believes that nothing is guarded."""
        if not self.is_named:
            self.create()
        names = self._names()
        if (_NOT_SET_UP in names or _is_blank(names)) and self._should_be_set_up():
            raise self._missing("is not set up: neither `init` nor `connect` made what is there")
        if _HAD_POLICY in names and self.applied.name not in names:
            raise SetpointError(
                f"The applied policy in {self.applied} is missing.",
                Wording(
                    agent="The owner restores it with `mcp-setpoint policy apply`.",
                    person="Restore it with `mcp-setpoint policy apply`.",
                ),
            )

    def _should_be_set_up(self) -> bool:
        """`connect` names a home by the option. The variable may also name a new, empty folder, as for a trial."""
        return self._named_by == "option" or (self._named_by == "variable" and os.path.lexists(self._outside_mark()))

    def _outside_mark(self) -> Path:
        """It says that a home was set up at this path, and is still there when all in the home has gone."""
        import zlib  # no hook of a home that is set up needs it

        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        return state / "mcp-setpoint/homes" / f"{zlib.crc32(os.fsencode(self.as_given)):08x}"

    def create(self) -> None:
        """Before anything is stored. This makes no named home, and none that a hook will take for the owner's."""
        if not self.is_named:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = self._names()
        if _is_blank(names):
            self._mark(_NOT_SET_UP)
        with contextlib.suppress(OSError):  # a home that cannot be written can still be read
            if _HAD_JOURNAL not in names or self.is_open():
                self._close()
            if _HAD_POLICY not in names and self.applied.name in names:
                self._mark(_HAD_POLICY)

    def make_folder(self) -> None:
        """Only for `init` and `connect`."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            problem = f"The home {self.as_given} cannot be made: {error.strerror}."
            raise SetpointError(problem, "Move what is in the way, or choose another --home.") from error
        self.create()
        self._close(deeply=True)

    def mark_set_up(self) -> None:
        (self.root / _NOT_SET_UP).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # a service's user may have no folder of its own
            self._outside_mark().parent.mkdir(parents=True, exist_ok=True)
            self._outside_mark().touch()

    def clear_out(self, label: str) -> Path | None:
        """Move all that it holds into a folder of its own. That is within the home, where agents cannot read it."""
        names = [name for name in self._names() if _is_ours(name) and name != _FORMER]
        if not names:
            return None
        import tempfile

        self._mark(_NOT_SET_UP)
        (self.root / _FORMER).mkdir(mode=0o700, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{label}-", dir=self.root / _FORMER))
        # The owner goes last, so that a plain `init` never takes up what an interruption left behind.
        for name in sorted(names, key=lambda name: name.startswith((self.ledger.name, self.database.name))):
            (self.root / name).rename(folder / name)
        return folder

    def had_journal(self) -> bool:
        return _HAD_JOURNAL in self._names()

    def mark_journal(self) -> None:
        with contextlib.suppress(OSError):
            self._mark(_HAD_JOURNAL)

    def is_open(self) -> bool:
        """To other users."""
        return bool(self.root.stat().st_mode & 0o077)

    def _names(self) -> list[str]:
        """Unlike `exists`, this takes no other error for absence."""
        try:
            return os.listdir(self.root)
        except FileNotFoundError:
            raise self._missing("is missing") from None
        except NotADirectoryError:
            raise self._missing("is missing: a file is in its place") from None

    def _missing(self, how: str) -> SetpointError:
        return SetpointError(
            f"The home {self.as_given} {how}.",
            Wording(
                agent="If it was moved, the user puts it back, "
                "or runs `mcp-setpoint connect --home` with its new place. "
                "For a new one there, with none of the old guards, the user runs `mcp-setpoint init`.",
                person="If you moved it, put it back, or run `mcp-setpoint connect --home` with its new place. "
                "For a new one there, with none of the old guards, run `mcp-setpoint init`.",
            ),
        )

    def _mark(self, name: str) -> None:
        (self.root / name).touch(0o600)

    def _close(self, *, deeply: bool = False) -> None:
        """Only what is ours, in case the folder holds more. A sticky one, such as /tmp, is meant to be shared."""
        if not self.root.stat().st_mode & stat.S_ISVTX:
            _close_to_others(self.root)
        for name in self._names():
            if _is_ours(name):
                _close_to_others(self.root / name, deeply=deeply)


def _is_ours(name: str) -> bool:
    return name.removesuffix("-wal").removesuffix("-shm") in (*_PRIVATE, _HAD_JOURNAL, _HAD_POLICY)


def _is_blank(names: list[str]) -> bool:
    return {*_STORES, _HAD_JOURNAL, _HAD_POLICY}.isdisjoint(names)


def _close_to_others(path: Path, *, deeply: bool = False) -> None:
    """No link is followed. What belongs to another user stays as it is, and `doctor` says if the home is open."""
    with contextlib.suppress(OSError):
        mode = path.lstat().st_mode
        if mode & 0o077 and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode) & ~0o077)
        if deeply and stat.S_ISDIR(mode):
            for child in path.iterdir():
                _close_to_others(child, deeply=True)


def find_home(given: Path | None = None) -> Home:
    if chosen := given or os.environ.get("MCP_SETPOINT_HOME"):
        return Home(Path(chosen), named_by="option" if given else "variable")
    import platformdirs  # hooks are always given the home, and skip this import

    return Home(platformdirs.user_data_path("mcp-setpoint"))
