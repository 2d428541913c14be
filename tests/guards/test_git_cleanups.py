"""Each line is also run, so it is git that says whether the hooks would have gone."""

import shutil
import subprocess

import pytest

from tests.suites import commit, put

SETTINGS = ".claude/settings.local.json"
HOOKS = '{"hooks": {"Stop": [{"command": "python -E -P -m mcp_setpoint hook claude"}]}}'
LINES = [
    *("git stash", "git stash -u", "git stash push --include-untracked -m wip", "git stash save -u src"),
    *("git stash --all", "git stash -u -- src", "cd src && git stash -u", "git -C src stash -u -- .", "git stash list"),
    *("git stash -u -- '*.json'", "git add -A && git stash", "git add src; git stash", "rtk git stash -ku"),
    *("git add . && git commit -m a && git reset --hard", "git reset --hard", "git reset", "git checkout -- ."),
    *("git checkout -- src", "git checkout -f", "git checkout -b other", "git restore .", "git restore --staged ."),
    *("git clean -fd", "git clean -fdx", "git clean -fdX", "git clean -f", "git clean -fx", "git clean -ndx"),
    *("git clean -fdx src", "git clean -f .claude", "cd src; git clean -fdx", "git clean -fdx -e .claude"),
    *("git clean -fdx -- ':!.claude'", f"git clean -fdx -- ':!{SETTINGS}'", "git clean -fX"),
]


def arrange(root, state):
    put(root, "src/a.py", "a")
    put(root, ".gitignore", {"ignored": "settings.local.json\n", "folder ignored": ".claude/\n"}.get(state, ""))
    if state in ("beside tracked", "tracked", "modified"):
        put(root, ".claude/notes.md", "")
    if state in ("tracked", "modified"):
        put(root, SETTINGS, HOOKS if state == "tracked" else "{}")
    commit(root)
    for key, value in {"user.name": "test", "user.email": "test@example.invalid"}.items():
        subprocess.run(["git", "config", key, value], cwd=root, check=True)
    put(root, SETTINGS, HOOKS)
    put(root, "src/a.py", "changed")
    put(root, "src/new.py", "new")


def outcome(root, line):
    """Whether the hooks survive the line, and whether it takes src/new.py away, in a copy of the repository."""
    copy = shutil.copytree(root, root.with_name("copy"))
    subprocess.run(["bash", "-c", f'rtk() {{ "$@"; }}; {line}'], cwd=copy, capture_output=True)
    survive = (copy / SETTINGS).exists() and (copy / SETTINGS).read_text() == HOOKS
    sweeps = not (copy / "src/new.py").exists()
    shutil.rmtree(copy)
    return survive, sweeps


@pytest.mark.parametrize("state", ["untracked", "beside tracked", "ignored", "folder ignored", "tracked", "modified"])
def test_a_line_is_denied_if_and_only_if_the_hooks_would_go(chat, state):
    arrange(chat.root, state)
    wrong = [line for line in LINES if outcome(chat.root, line)[0] == bool(chat.runs(line))]
    assert wrong == []


@pytest.mark.parametrize(
    ("state", "line"),
    [
        *(
            ("untracked", line)
            for line in ("git stash -u", "cd src && git stash -u", "git clean -fdx", "git clean -fd")
        ),
        *(("ignored", "git stash --all"), ("ignored", "git clean -fdX"), ("modified", "git stash")),
        *(
            ("folder ignored", "git clean -fdx"),
            ("folder ignored", "git clean -fdX"),
            ("folder ignored", "git stash -a"),
        ),
    ],
)
def test_the_remedy_is_allowed_spares_the_hooks_and_does_the_rest(chat, state, line):
    arrange(chat.root, state)
    mended = f"{line} {chat.runs(line).rpartition(': ')[2]}"
    assert not chat.runs(mended)
    assert outcome(chat.root, mended) == (True, outcome(chat.root, line)[1])


def test_settings_that_do_not_start_us_may_go(chat):
    arrange(chat.root, "untracked")
    put(chat.root, SETTINGS, "{}")
    assert not chat.runs("git stash -u")
    put(chat.root, ".opencode/plugins/setpoint.js", HOOKS)
    assert ".opencode/plugins/setpoint.js" in chat.runs("git stash -u")
