"""Root, in a workspace that another user owns, as in a CI container."""

import os
import pwd
import subprocess
from pathlib import Path

import pytest

from mcp_setpoint.rules.code_policy import EvalPolicy
from mcp_setpoint.runner.preparation import limits_for
from mcp_setpoint.runner.protection import Guarded
from tests.suites import make_suite, put, verdicts

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a workspace away")
mechanisms = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
ADA = 54321


def give_to_ada(*folders):
    put(Path.home(), ".gitconfig", "[safe]\ndirectory = *\n")  # as CI systems set it
    subprocess.run(["chown", "-R", f"{ADA}:{ADA}", *folders], check=True)
    for folder in folders:
        os.chmod(folder, 0o700)


@mechanisms
def test_evals_can_write_there_and_nowhere_else(cli, workspace, places, confine, mechanism, elsewhere):
    confine(mechanism)
    put(workspace, "out/old", "")
    evals = {
        "creates": "echo x > new; mkdir out/folder",
        "changes": "echo x >> out/old && chmod +x out/old",
        "outside": f"echo x > {elsewhere}/new",
        "home": f"cat {places.home.journal}",
        "gives away": "touch $TMPDIR/mine && chown 1 $TMPDIR/mine",
    }
    make_suite(workspace, evals)
    give_to_ada(workspace, elsewhere)
    passed = [name for name, verdict in verdicts(cli("run", "--json").json).items() if verdict == "PASS"]
    assert passed == ["changes", "creates"]


@mechanisms
def test_in_its_own_workspace_root_gets_past_no_permission(cli, workspace, confine, mechanism, elsewhere):
    confine(mechanism)
    make_suite(workspace, {"reads": f"ls {elsewhere}"})
    give_to_ada(elsewhere)
    assert verdicts(cli("run", "--json").json) == {"reads": "FAIL"}


def test_other_peoples_credentials_stay_hidden(workspace, tmp_path, elsewhere, monkeypatch):
    key = put(Path(elsewhere), ".ssh/id_ed25519", "")
    monkeypatch.setattr(pwd, "getpwall", lambda: [pwd.struct_passwd(("ada", "x", ADA, ADA, "", elsewhere, ""))])
    give_to_ada(workspace, elsewhere)
    limits = limits_for(workspace, (), tmp_path, EvalPolicy(), Guarded([], [], list))
    assert key.parent in limits.credentials
