"""What the shell adds to a small change is counted at the stop, against the files as they were."""

import shutil
import subprocess
import time

import pytest

from tests.suites import commit, put

FREE = (None, None, None)
BIG = "".join(f"line {n}\n" for n in range(500))
GIT = "git -c user.name=test -c user.email=test@example.invalid"


@pytest.fixture(params=["committed", "changed by the user", "untracked", "no commit", "no git"])
def small(chat, request):
    """A small change that has just been opened, beside a file of 500 lines."""
    put(chat.root, "big.py", BIG if request.param == "committed" else "old\n")
    if request.param == "untracked":
        (chat.root / "big.py").unlink()
    if request.param == "no git":
        shutil.rmtree(chat.root / ".git")
    elif request.param != "no commit":
        commit(chat.root)
    put(chat.root, "big.py", BIG)
    return opened(chat)


def opened(chat):
    chat.says("Tidy it up")
    assert chat.calls("check_gate", done_when="Tidy it up")["open"]
    return chat


def shell(chat, script):
    assert not chat.runs("./script")
    subprocess.run(["sh", "-ec", script], cwd=chat.root, check=True)


def replace(lines, by="word"):
    return f"sed '{lines}s/line/{by}/' big.py >../new; cat ../new >big.py"


@pytest.mark.parametrize(
    ("script", "told"),
    [
        (replace("1,500"), "500 lines in 1 file (big.py)"),
        (replace("1,21"), "21 lines in 1 file (big.py)"),
        ("rm big.py", "500 lines in 1 file (big.py)"),
        ("seq 30 >new.py", "30 lines in 1 file (new.py)"),
        ("sort -r big.py -o big.py", "(big.py)"),
    ],
)
def test_the_user_is_told_of_too_many_lines(small, script, told):
    shell(small, script)
    assert told in small.stops().notice
    assert small.writes("a.py")
    assert not small.calls("check_gate", done_when="Tidy it up")["open"]


def test_what_is_within_the_limits_is_not_told(small):
    shell(small, replace("1,20") + "; touch state; cp state ../copy; cp ../copy state")
    assert small.stops() == FREE


def test_edits_and_the_shell_add_up_and_no_line_counts_twice(small):
    assert not small.writes("big.py", BIG.replace("line", "word", 15))
    shell(small, replace("16,18"))
    small.calls("check_gate", done_when="the typo")
    shell(small, replace("19,20"))
    assert small.stops() == FREE
    shell(small, replace("21"))
    assert "21 lines" in small.stops().notice


@pytest.mark.parametrize("script", [replace("1,500"), "rm big.py"])
def test_a_commit_hides_nothing(chat, script):
    put(chat.root, "big.py", BIG)
    commit(chat.root)
    shell(opened(chat), f"{script}; {GIT} commit -qam more")
    assert "500 lines" in chat.stops().notice


def test_the_users_own_work_is_not_counted_when_the_agent_stashes_or_commits_it(chat):
    put(chat.root, "gone.py", BIG)
    commit(chat.root)
    (chat.root / "gone.py").unlink()
    for name in ("state", "b.py", "c.py"):
        put(chat.root, name, BIG)
    shell(opened(chat), f"{GIT} stash -qu; git stash pop -q; git add -A; {GIT} commit -qm all")
    assert chat.stops() == FREE


def test_what_follows_the_gate_in_the_same_command_is_counted(chat, cli):
    chat.says("Tidy it up")
    chat.runs("mcp-setpoint gate --done-when 'Tidy it up'; ./rewrite")
    assert cli("gate", "--done-when", "Tidy it up").status == 0
    time.sleep(0.02)  # file times are a clock tick coarse
    put(chat.root, "big.py", BIG)
    assert "500 lines" in chat.stops().notice


def test_defining_done_afterwards_or_interrupting_hides_nothing(chat):
    shell(opened(chat), "seq 500 >big.py")
    chat.says("done = saving an empty form shows an error")
    chat.stops()
    assert "500 lines" in chat.stops().notice


@pytest.mark.parametrize("attributes", ["", "* -diff"])
def test_what_cannot_be_counted_is_no_small_change(chat, attributes):
    put(chat.root, ".gitattributes", attributes)
    commit(chat.root)
    shell(opened(chat), "seq 500 >state" if attributes else "seq 500000 >huge.txt")
    assert "could not be counted" in chat.stops().notice
