"""What the home keeps of runs and verifications, and for how long. Their workers prune, so that nobody waits for it."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.hidden import HiddenStore
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.locked_copies import LockedCopies
from mcp_setpoint.home.run_lock import lock_is_free, run_lock, work_lock
from mcp_setpoint.journal import locks, runs, workspaces
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.runner.preparation import cache_folder
from mcp_setpoint.verify.memory import DAY, Memory
from mcp_setpoint.workspace.files import exists
from mcp_setpoint.workspace.folders import remove
from mcp_setpoint.workspace.worktrees import is_removed_worktree, repository_of

RUNS_WITH_LOGS = 20
RUNS_REMEMBERED = 1000
DAYS_MISSING = 30
_NOTE = "checkout.json"


class _Checkout(NamedTuple):
    path: str
    repository: str
    missing_since: float | None = None


def prune(home: Home, workspace: Path) -> None:
    """What cannot be removed now is tried again the next time."""
    with contextlib.suppress(SetpointError, OSError), Journal(home) as journal:
        here = _Checkout(str(workspace), str(repository_of(workspace)))
        Memory(home, workspace).save(_NOTE, here)
        _forget_runs(journal, here, with_logs=RUNS_WITH_LOGS, remembered=RUNS_REMEMBERED)
        for checkout in _known(journal):
            with contextlib.suppress(OSError):
                _prune_if_gone(journal, checkout)
        LockedCopies(home).forget_all_but(locks.digests(journal))


def _known(journal: Journal) -> list[_Checkout]:
    """One that has runs and no note is not known to be a worktree."""
    found = {str(path): _Checkout(str(path), str(path)) for path in runs.workspaces(journal)}
    for stored in Memory.of_all(journal.home, _NOTE):
        found[stored[0]] = _Checkout(*stored)
    return list(found.values())


def _prune_if_gone(journal: Journal, checkout: _Checkout) -> None:
    """A folder that is merely missing may be on a disk that is not mounted, so it keeps its locks for good.

    A worktree keeps them for a time, since the conversation that removed it takes its setpoint along.
    """
    home, path = journal.home, Path(checkout.path)
    memory = Memory(home, path)
    if exists(path):
        if checkout.missing_since:
            memory.save(_NOTE, checkout._replace(missing_since=None))
        return
    if checkout.missing_since is None:
        memory.save(_NOTE, checkout._replace(missing_since=time.time()))
    is_long_gone = time.time() - (checkout.missing_since or time.time()) > DAYS_MISSING * DAY
    is_removed = is_removed_worktree(path, Path(checkout.repository))
    file_locks = (run_lock(home, path), work_lock(home, path), memory.lock)
    if not (is_removed or is_long_gone) or not all(lock_is_free(file) for file in file_locks if file.exists()):
        return
    _forget_runs(journal, checkout, with_logs=0, remembered=0)
    memory.forget_savings()
    remove(cache_folder(path))
    if is_removed and is_long_gone:
        workspaces.forget(journal, path)
        for each in (memory.folder, *file_locks):
            remove(each)


def _forget_runs(journal: Journal, checkout: _Checkout, *, with_logs: int, remembered: int) -> None:
    hidden = HiddenStore(journal.home, Path(checkout.repository))
    numbers = runs.numbers(journal, Path(checkout.path))
    for number in numbers[with_logs:]:
        remove(journal.home.run_folder(number))
        remove(hidden.logs(number))
    if len(numbers) > remembered:
        runs.forget(journal, Path(checkout.path), upto=numbers[remembered])
