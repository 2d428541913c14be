"""The home keeps nothing for ever of a checkout that is gone, and loses no lock of one that may come back."""

import subprocess
import time

import pytest
import time_machine

from mcp_setpoint.journal import locks, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.runner.preparation import cache_folder
from mcp_setpoint.verify.memory import DAY, Memory
from mcp_setpoint.verify.pruning import DAYS_MISSING, prune
from tests.doors import Cli
from tests.suites import commit, make_suite, put


def git(workspace, *arguments):
    subprocess.run(["git", *arguments], cwd=workspace, check=True, capture_output=True)


def work_in(checkout):
    assert Cli(checkout)("gate", "--suite", "shop").status == 0
    assert Cli(checkout)("run").status == 1
    put(cache_folder(checkout), "built", "x")


def kept(home, checkout):
    with Journal(home) as journal:
        parts = {
            "runs": runs.numbers(journal, checkout),
            "logs": home.run_folder(1).exists(),
            "cache": cache_folder(checkout).exists(),
            "locks": locks.by_suite(journal, checkout),
            "states": Memory(home, checkout).folder.exists(),
        }
    return {name for name, is_there in parts.items() if is_there}


def prune_later(home, workspace):
    with time_machine.travel(time.time() + (DAYS_MISSING + 1) * DAY):
        prune(home, workspace)


@pytest.fixture
def worktree(workspace, tmp_path):
    make_suite(workspace, {"red": "false"})
    commit(workspace)
    git(workspace, "worktree", "add", tmp_path / "side")
    work_in(tmp_path / "side")
    return tmp_path / "side"


def test_a_removed_worktree_loses_its_runs_at_the_next_run_and_the_rest_later(cli, places, workspace, worktree):
    prune_later(places.home, workspace)
    assert kept(places.home, worktree) == {"runs", "logs", "cache", "locks", "states"}
    git(workspace, "worktree", "remove", worktree)
    cli("run")
    assert kept(places.home, worktree) == {"locks", "states"}
    prune_later(places.home, workspace)
    assert kept(places.home, worktree) == set()
    assert not list(places.home.root.glob(f"*/{Memory(places.home, worktree).folder.name}*"))
    assert cli("report", "--json").json["run_id"] == "r2"


@pytest.mark.parametrize("why", ["git still lists it", "its repository is gone too"])
def test_a_checkout_that_may_only_be_out_of_reach_keeps_its_locks(places, workspace, worktree, tmp_path, why):
    if why == "its repository is gone too":
        workspace.rename(tmp_path / "unmounted")
    worktree.rename(tmp_path / "away")
    prune(places.home, tmp_path)
    assert kept(places.home, worktree) == {"runs", "logs", "cache", "locks", "states"}
    prune_later(places.home, tmp_path)
    assert kept(places.home, worktree) == {"locks", "states"}
