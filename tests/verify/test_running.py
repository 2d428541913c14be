"""A verification as a process: what it leaves alone, what it clears up, and how it is polled and joined."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.doors import PROGRAM
from tests.suites import Sleeper, eventually, needs_confinement, put
from tests.verify.shops import Shop, names

pytestmark = needs_confinement

MEDDLES = """\
import contextlib, os, subprocess


def test_meddles():
    subprocess.run(["git", "rev-parse", "HEAD"], check=True)
    subprocess.run("git add -A; git -c user.name=a -c user.email=a@b commit -m x; git stash clear", shell=True)
    assert open("generated.txt").read() == "needed"
    for path in ("src/shop/cart.py", "generated.txt", "new.txt", *ELSEWHERE):
        with contextlib.suppress(OSError):
            open(path, "a").write("# meddled")
"""


def everything_in(root):
    """With its time, but for objects: git renews that of one which a test's own `git add` would have written."""
    files = [path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path: (path.read_bytes(), "objects" in path.parts or path.stat().st_mtime_ns) for path in files}


def copies(scratch_user):
    return list(scratch_user.glob(".cache/mcp-setpoint/*-verify"))


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock", "off"])
def test_the_users_files_index_stash_and_git_are_never_touched(shop, scratch_user, mechanism):
    shop.confine_with(mechanism)
    if mechanism != "off":  # not even where the owner has opened the folder above
        shop.set_policy(f'[evals]\nsandbox = "{mechanism}"\nwritable = ["{shop.root.parent}", ".git"]\n')
    elsewhere = [str(shop.root / path) for path in (shop.code, ".git/config", ".venv/pyvenv.cfg")]
    shop.put("tests/test_meddles.py", f"{MEDDLES}\n\nELSEWHERE = {elsewhere if mechanism != 'off' else []}\n")
    shop.append(".gitignore", "generated.txt\n")
    shop.put("generated.txt", "needed")
    shop.put("pytest.ini", "[pytest]\n")  # else pytest may take settings from a folder above
    shop.commit()
    shop.append(shop.code, "# stashed\n")
    shop.git("stash")
    shop.append(shop.code, "# staged\n")
    shop.git("add", "-A")
    shop.put("untracked.py", "")
    before = everything_in(shop.root)
    report = shop.verify()
    assert (report["verdict"], report["totals"]["passed"]) == ("kept", 4), report
    assert everything_in(shop.root) == before
    assert copies(scratch_user) == []


def test_a_worktree_and_files_of_every_kind_are_copied_as_they_are(shop, tmp_path, monkeypatch):
    shop.put("data/ünï code.txt", "one\n")
    shop.put("run.sh", "#!/bin/sh\n").chmod(0o755)
    shop.put("was-a-file", "")
    (shop.root / "link").symlink_to("data")
    checks = "assert open('link/ünï code.txt').read() == 'one\\n' and os.access('run.sh', os.X_OK)"
    shop.put("tests/test_files.py", f"import os\n\n\ndef test_files():\n    {checks}\n")
    shop.commit()
    shop.git("worktree", "add", "-q", str(tmp_path / "other"))
    other = Shop(tmp_path / "other", shop.code, shop.tests)
    monkeypatch.setenv("VIRTUAL_ENV", str(shop.root / ".venv"))
    other.remove("was-a-file")
    other.put("was-a-file/now-a-folder", "")
    other.put("data/ünï code.txt", "two\n")
    other.break_discount()
    assert names(other.verify(), "broken") == ["test_discount", "test_files"]


def test_it_needs_no_home_and_no_path(shop, no_home, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    shop.break_discount()
    assert shop.verify()["verdict"] == "broken"
    assert not no_home.exists()


def sleeping(shop):
    sleeper = Sleeper()
    shop.put("tests/test_slow.py", f"import os\n\n\ndef test_slow():\n    os.system('setsid {sleeper} & {sleeper}')\n")
    process = subprocess.Popen([*PROGRAM, "verify", "--json"], cwd=shop.root, stdout=subprocess.PIPE)
    eventually(lambda: sleeper.alive() == 2)
    return sleeper, process


@pytest.mark.parametrize("victim", ["command", "command outright", "worker"])
def test_stopped_half_way_it_leaves_no_process_and_no_copy(shop, scratch_user, victim):
    sleeper, process = sleeping(shop)
    assert copies(scratch_user)
    if victim == "worker":
        worker = subprocess.run(["pgrep", "-P", str(process.pid), "-f", "verify.worker"], capture_output=True).stdout
        os.kill(int(worker), signal.SIGKILL)
    else:
        process.send_signal(signal.SIGINT if victim == "command" else signal.SIGKILL)
    out, _ = process.communicate()
    if victim != "command outright":
        assert (process.returncode, json.loads(out)["verdict"]) == (2, "unknown")
    eventually(lambda: not sleeper.alive() and not copies(scratch_user))


def test_a_terminal_shows_progress(shop):
    shop.put("tests/test_slow.py", "import time\n\n\ndef test_slow():\n    time.sleep(1)\n")
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*PROGRAM, "verify"], cwd=shop.root, stdout=subprocess.DEVNULL, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012 (that is how a terminal ends)
            while True:
                shown += os.read(ours, 4096)
    assert b"the change" in shown


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_an_edit_in_mid_run_is_not_measured_and_a_link_put_in_the_way_is_not_followed(shop, scratch_user, mechanism):
    put(scratch_user, ".ssh/key", "private")
    (scratch_user / "signals").mkdir()
    shop.set_policy(f'[evals]\nsandbox = "{mechanism}"\nwritable = ["~/signals"]\n')
    waits = f"cd '{scratch_user}/signals'; touch began; until [ -e go ]; do sleep 0.02; done"
    reads = "assert 'private' not in os.popen('cat data/key vendor/key').read()"
    shop.put("tests/test_held.py", f"import os\n\n\ndef test_held():\n    os.system({waits!r})\n    {reads}\n")
    shop.append(".gitignore", "vendor\n")
    shop.put("pytest.ini", "[pytest]\ntestpaths = tests\n")
    for folder in ("data", "vendor"):
        shop.put(f"{folder}/key", "public")
    shop.commit()
    shop.append(shop.code, "# a remark\n")
    with subprocess.Popen([*PROGRAM, "verify", "--json"], cwd=shop.root, stdout=subprocess.PIPE) as process:
        eventually((scratch_user / "signals/began").exists)
        shop.break_discount()
        for folder in ("data", "vendor"):
            shutil.rmtree(shop.root / folder)
            (shop.root / folder).symlink_to(scratch_user / ".ssh")
        (scratch_user / "signals/go").touch()
        report = json.load(process.stdout)
    assert (report["verdict"], report["totals"]["passed"]) == ("kept", 4), report
