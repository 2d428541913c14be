import shutil
import subprocess

from tests.doors import PROGRAM

STEPS = [
    *("Gate closed", "Gate open", "RED ", "expected 4700, got 9400", "DONE "),
    "pause_campaign: pending",
    "bounce_rate read 0.0079",
    "manual, eligible",
    "promoted, 0 of 2 used today",
    "The daily cap of 2 is reached",
    "miss  bounce_rate read 0.0647",
    "Its breaker is tripped",
    "this is 4 of 5 today",
    "deliveries read",
    "error: raise_budget is never promotable",
]


def test_the_demo_goes_through_both_loops_and_leaves_the_user_alone(tmp_path, scratch_user, no_home, monkeypatch):
    shutil.rmtree(scratch_user / ".local")  # the mark of the home that every test starts with
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    done = subprocess.run([*PROGRAM, "demo"], cwd=scratch_user, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(STEPS, key=done.stdout.index) == STEPS
    assert not list(scratch_user.iterdir())
    assert not list(temporary.iterdir())
    assert not no_home.exists()
