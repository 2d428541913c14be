"""One look at the workspace, shared by all that a use case asks about it."""

import json
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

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
from mcp_setpoint.workspace.manifest import EMPTY, Manifest, take_manifest


class Survey:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.tree = Tree(site.workspace, site.home.root)
        self._listing: Future[set[str]] | None = None

    def ask_git(self) -> Future[set[str]]:
        """Call this early if `listed` will be needed: git then works while the evals are being found."""
        if self._listing is None:
            thread = ThreadPoolExecutor(1)
            self._listing = thread.submit(self.tree.files)
            thread.shutdown(wait=False)
        return self._listing

    @cached_property
    def evals(self) -> list[Eval]:
        return find_evals(self.site.workspace)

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
    def listed(self) -> set[str]:
        return self.ask_git().result()

    @property
    def misnamed(self) -> list[str]:
        """Files that were probably meant as an eval's script, in a folder that has none."""
        return [path for path in misnamed_scripts(self.listed) if not owner(path, self.eval_paths)]

    @cached_property
    def _known(self) -> Manifest:
        """The last run's, or that of the one before. It saves reading the files that have not changed since."""
        for number in runs.numbers(self.site.journal, self.site.workspace)[:2]:
            if manifest := recorded_manifest(self.site, number):
                return manifest
        return EMPTY

    def manifest(self, paths: Iterable[str]) -> Manifest:
        return take_manifest(self.site.workspace, paths, self._known)

    def watched(self, outputs: Iterable[str]) -> set[str]:
        """The files whose change makes a result stale."""
        is_output = matcher(outputs)
        return {path for path in self.listed if not is_output(path)}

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


def manifest_file(site: Site, number: int) -> Path:
    return site.store.run_folder(number) / "manifest.json"


def recorded_manifest(site: Site, number: int) -> Manifest | None:
    try:
        return Manifest(*json.loads(manifest_file(site, number).read_bytes()))
    except (OSError, ValueError, TypeError):  # pruned, or cut short by a crash
        return None
