"""One look at the workspace, shared by all that a use case asks about it."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.home.hidden import HiddenEval, HiddenStore
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.rules.evals.lock import owner
from mcp_setpoint.rules.evals.suite import (
    Eval,
    misnamed_scripts,
    resolve_suite,
    shortest_names,
    suite_beside,
    suites_holding,
)
from mcp_setpoint.rules.globs import is_under, matcher
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.discovery import find_evals
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.listing import Listing, start_listing
from mcp_setpoint.workspace.manifest import EMPTY, Manifest, take_manifest
from mcp_setpoint.workspace.paths import Paths
from mcp_setpoint.workspace.record import NOTHING, Record, Watched, take_record
from mcp_setpoint.workspace.status import Status

_RUN_FILES = ("manifest.json", "record.json")


class RunFiles(NamedTuple):
    """What is kept of the workspace as a run found it."""

    read: Manifest  # locked files and the evals' scripts, for which git's word is not taken
    record: Record  # all the others


class Survey:
    def __init__(self, site: Site, listing: Future[Listing] | None = None) -> None:
        self.site = site
        self.tree = Tree(site.workspace, site.home.root)
        self._listing = listing

    def ask_git(self) -> Future[Listing]:
        """Call this early if `listing` will be needed: git then works while the evals are being found."""
        self._listing = self._listing or start_listing(self.tree)
        return self._listing

    @cached_property
    def evals(self) -> list[Eval]:
        """Where git has been asked anyway, its answer saves looking into every folder."""
        if self._listing is None:
            return find_evals(self.site.workspace)
        return find_evals(self.site.workspace, lambda folder: self._may_hold_evals(folder))

    @cached_property
    def _may_hold_evals(self) -> Callable[[str], bool]:
        return self.listing.folders_that_may_hold("setpoint-evals")

    @cached_property
    def eval_paths(self) -> set[str]:
        return {each.path for each in self.evals}

    @cached_property
    def hidden_store(self) -> HiddenStore:
        return HiddenStore(self.site.store, self.site.repository)

    @cached_property
    def hidden(self) -> list[HiddenEval]:
        return self.hidden_store.evals()

    @property
    def hidden_names(self) -> dict[str, str]:
        """By path. They are told from the visible evals too."""
        names = shortest_names(sorted({*self.eval_paths, *(each.path for each in self.hidden)}))
        return {each.path: names[each.path] for each in self.hidden}

    @property
    def names(self) -> dict[str, str]:
        """Of every eval, as an agent may know it."""
        return {each.path: each.title for each in self.hidden} | {each.path: each.name for each in self.evals}

    @property
    def orphans(self) -> list[str]:
        """The folders of hidden evals that no suite here would run, as after a rename."""
        return sorted({each.path.rpartition("/")[0] for each in self.hidden if not self.suite_of(each)})

    def suite_of(self, hidden: HiddenEval) -> str | None:
        return suite_beside(hidden.path, self.eval_paths)

    def hidden_in(self, suite: str | None) -> list[HiddenEval]:
        return [each for each in self.hidden if suite is None or is_under(each.path, suite)]

    @property
    def listing(self) -> Listing:
        return self.ask_git().result()

    @property
    def status(self) -> Status | None:
        """Of the workspace's own repository."""
        return self.listing.repositories.get("")

    @property
    def listed(self) -> Paths:
        return self.listing.files

    @property
    def misnamed(self) -> list[str]:
        """Files that were probably meant as an eval's script, in a folder that has none."""
        return [path for path in misnamed_scripts(self.listed.holding("evals/")) if not owner(path, self.eval_paths)]

    @cached_property
    def _known(self) -> RunFiles:
        """The last run's, or that of the one before. It saves reading the files that have not changed since."""
        for number in runs.numbers(self.site.journal, self.site.workspace)[:2]:
            if files := files_of_run(self.site, number):
                return files
        return RunFiles(EMPTY, NOTHING)

    def manifest(self, paths: Iterable[str]) -> Manifest:
        return take_manifest(self.site.workspace, paths, self._known.read)

    def record(self, is_watched: Watched) -> Record:
        return take_record(self.listing, is_watched, self._known.record)

    def suite(self, name: str) -> str:
        """A suite that has lost its evals, or has none yet, can still be named."""
        workspace = self.site.workspace
        known = suites_holding(self.eval_paths) | set(locks.by_suite(self.site.journal, workspace))
        folders = []
        for root in (workspace / "setpoint-evals", workspace / "evals"):
            folders += [root, *root.glob("*/")]
        named = [folder for folder in folders if folder.name in name and folder.is_dir()]
        empty = {str(folder.relative_to(workspace)) for folder in named} - self.eval_paths
        return resolve_suite(name.removeprefix(f"{workspace}/"), known | empty, self.eval_paths)


def all_but(outputs: Iterable[str]) -> Watched:
    """The files whose change makes a result stale."""
    is_output = matcher(outputs)
    return lambda path: not is_output(path)


def keep_files_of_run(folder: Path, files: RunFiles) -> None:
    for name, part in zip(_RUN_FILES, files, strict=True):
        (folder / name).touch(0o600)
        (folder / name).write_text(json.dumps(part))


def files_of_run(site: Site, number: int) -> RunFiles | None:
    """None if they are pruned, or were cut short by a crash. Without a record, all that was not read counts as new."""
    manifest_file, record_file = (site.store.run_folder(number) / name for name in _RUN_FILES)
    try:
        record = Record(*json.loads(record_file.read_bytes())) if record_file.exists() else NOTHING
        return RunFiles(Manifest(*json.loads(manifest_file.read_bytes())), record)
    except (OSError, ValueError, TypeError):
        return None
