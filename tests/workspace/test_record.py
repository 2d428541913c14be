"""What has changed is told through git's index, and is what reading every file would tell.

`python -m tests.workspace.test_record FIRST COUNT` tries more histories.
"""

import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.git import GitError, Tree
from mcp_setpoint.workspace.listing import Listing
from mcp_setpoint.workspace.paths import Paths
from mcp_setpoint.workspace.record import changed_since, code_of, take_record
from tests.suites import put

IDENTITY = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
COMMIT = "git add -A && git commit -qm more"
NAMES = ["a.py", "src/b c.py", "src/[d].py", "src/deep/\udce9.py", "lib/e.py", "lib/f\n.py"]
ON_A_FILE = [
    "mkdir -p src/deep lib; rm -f FILE; echo one > FILE",
    "mkdir -p src/deep lib; rm -f FILE; echo two > FILE",
    "rm FILE",
    "touch -c -h FILE",
    "test -L FILE || chmod +x FILE",
    "ln -sfn a.py FILE",
    "git add FILE",
    "git rm --cached FILE",
    "git checkout HEAD -- FILE",
    "git update-index --assume-unchanged FILE",
]
ON_ALL = [COMMIT, COMMIT, "git reset --soft HEAD~", "git reset HEAD~", "git reset --hard HEAD~", "git stash -u"]


def sh(root, line):
    return subprocess.run(line, shell=True, cwd=root, env=os.environ | IDENTITY, capture_output=True).returncode


def everything(_path):
    return True


class Recorded:
    def __init__(self, root, is_watched=everything):
        self.tree, self.is_watched = Tree(root, root.parent / "home"), is_watched
        listing = Listing(self.tree)
        self.record = take_record(listing, is_watched)
        self.code = code_of(self.record, listing, is_watched, {})

    def changed(self):
        return changed_since(self.record, Listing(self.tree), self.is_watched)


def as_read(root):
    found = {}
    for file in (root / name for name in NAMES):
        if file.is_symlink():
            found[str(file.relative_to(root))] = os.readlink(file)
        elif file.exists():
            found[str(file.relative_to(root))] = (file.read_bytes(), bool(file.stat().st_mode & 0o100))
    return found


def check_history(root, seed):
    chance = random.Random(seed)

    def steps(count):
        on_a_file = [each.replace("FILE", shlex.quote(chance.choice(NAMES))) for each in ON_A_FILE * 2]
        lines = chance.choices([*on_a_file, *ON_ALL * 2, "git stash pop"], k=count)
        sh(root, "export GIT_LITERAL_PATHSPECS=1\n" + "\n".join(lines))
        return lines

    for name in NAMES:
        put(root, name, "one\n")
    done = steps(8)
    then, files_then = Recorded(root), as_read(root)
    for _ in range(3):
        done += ["|", *steps(2)]
        files = as_read(root)
        expected = {path for path, _ in files.items() ^ files_then.items()}
        assert then.changed() == expected, (seed, done)
    assert (Recorded(root).code == then.code) == (not expected), (seed, done)


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_what_reading_every_file_would(workspace, seed):
    check_history(workspace, seed)


@pytest.fixture
def shop(workspace):
    for name in ("app.py", "src/cart.py", "docs/guide.md"):
        put(workspace, name, "one\n")
    assert sh(workspace, COMMIT) == 0
    return workspace


def test_only_what_differs_from_the_commit_is_recorded(shop):
    sh(shop, "echo two > app.py; echo new > new.py; rm docs/guide.md")
    assert Recorded(shop).record.marks.keys() == {"app.py", "new.py", "docs/guide.md"}


@pytest.mark.parametrize(
    "before",
    [
        "git config core.autocrlf true; printf 'two\\r\\n' > app.py",
        "git config filter.up.clean 'tr a-z A-Z'; echo '*.py filter=up' > .gitattributes; echo two > app.py",
        "truncate -s 33M app.py",
    ],
)
def test_committing_is_no_change_whatever_git_makes_of_the_file(shop, before):
    sh(shop, before)
    time.sleep(0.06)
    then = Recorded(shop)
    assert sh(shop, COMMIT) == 0
    assert then.changed() == set()


@pytest.mark.parametrize(
    "hiding",
    [
        "git update-index --assume-unchanged app.py",
        "git update-index --skip-worktree app.py",
        "git config core.trustctime false; git config core.checkStat minimal",
        "git config status.showUntrackedFiles no; git config core.ignoreStat true; git add app.py",
    ],
)
def test_telling_git_not_to_look_hides_no_change(shop, hiding):
    sh(shop, f"touch -d 2020-01-01 app.py; git update-index --refresh; {hiding}")
    then = Recorded(shop)
    sh(shop, "echo two > other; touch -d 2020-01-01 other; mv other app.py; echo new > new.py")
    assert then.changed() == {"app.py", "new.py"}


@pytest.mark.parametrize(
    ("since", "changed"),
    [
        ("git reset HEAD~", set()),
        ("git rm --cached app.py", set()),
        ("echo two > app.py", {"app.py"}),
        ("git replace HEAD HEAD~; git reset --hard", {"app.py", ".gitattributes"}),
    ],
)
def test_a_file_that_is_checked_out_with_crlf_changes_when_its_bytes_do(shop, since, changed):
    sh(shop, f"echo 'app.py text eol=crlf' > .gitattributes; printf 'two\\r\\n' > app.py; {COMMIT}")
    time.sleep(0.06)
    then = Recorded(shop)
    assert sh(shop, since) == 0
    assert then.changed() == changed


def test_a_filter_that_cannot_run_confined_leaves_git_able_to_answer(shop):
    sh(shop, "git config filter.lfs.clean 'mktemp .git/XXXX >&2 && cat'; git config filter.lfs.required true")
    assert sh(shop, f"echo '*.py filter=lfs' > .gitattributes; {COMMIT}; touch -d 2020-01-01 app.py") == 0
    then = Recorded(shop)
    sh(shop, "echo two > src/cart.py")
    assert (then.record.marks, then.changed()) == ({}, {"src/cart.py"})


def test_a_file_too_large_to_read_is_known_by_its_stamp(shop):
    before = Recorded(shop)
    sh(shop, "truncate -s 900G data.bin")
    assert before.changed() == {"data.bin"}
    then = Recorded(shop)
    assert then.changed() == set()
    sh(shop, "echo x >> data.bin")
    assert then.changed() == {"data.bin"}


def test_what_a_sparse_checkout_lacks_is_unchanged_until_the_checkout_is_changed(shop):
    assert sh(shop, "git sparse-checkout set src") == 0
    then = Recorded(shop)
    assert (then.changed(), set(Listing(then.tree).files)) == (set(), {"app.py", "src/cart.py"})
    assert Listing(then.tree).written_since(time.time() + 5) == []
    assert sh(shop, "git sparse-checkout set docs") == 0
    assert then.changed() == {"docs", "src"}


@pytest.mark.parametrize("kind", ["true", "git add lib", COMMIT])
def test_a_repository_within_is_asked_in_its_turn(shop, kind):
    put(shop, "lib/lib.py", "one\n")
    put(shop, "lib/.gitignore", "*.log\n")
    assert sh(shop, f"(cd lib && git init -q && {COMMIT}) && {kind}") == 0
    then = Recorded(shop)
    sh(shop, "echo x > lib/run.log")
    assert (then.record.marks, then.changed()) == ({}, set())
    sh(shop, "echo two > lib/lib.py")
    assert then.changed() == {"lib/lib.py"}
    sh(shop, f"(cd lib && {COMMIT}) && {COMMIT}")
    assert then.changed() == {"lib/lib.py"}


def test_a_workspace_can_be_a_folder_of_a_repository(shop):
    then = Recorded(shop / "src")
    sh(shop, f"echo two | tee app.py src/cart.py; {COMMIT}; echo new | tee new.py src/new.py")
    assert then.changed() == {"cart.py", "new.py"}


def test_a_folder_may_become_a_repository(shop):
    sh(shop, "rm -rf .git")
    then = Recorded(shop)
    sh(shop, f"git init -q; echo new > new.py; {COMMIT}")
    assert then.changed() == {"new.py"}


def test_losing_the_commit_is_never_taken_for_no_change(shop):
    then = Recorded(shop)
    sh(shop, f"rm -rf .git; git init -q; echo two > app.py; {COMMIT}")
    with pytest.raises(GitError):
        then.changed()
    sh(shop, "rm -rf .git")
    assert then.changed() == {".git"}


@pytest.mark.parametrize(
    ("earlier", "since", "written"),
    [
        ("true", "echo two > app.py; rm docs/guide.md", ["app.py", "docs/guide.md"]),
        ("true", f"echo two >> src/cart.py; {COMMIT}", ["src/cart.py"]),
        ("echo two > src/cart.py", "git checkout -- src", ["src/cart.py"]),
        ("echo two > app.py", COMMIT, []),
        ("echo two > app.py; echo new > new.py; chmod +x new.py; touch -d 2099-01-01 *.py", "git status", []),
        ("echo two > ../other; touch -d 2001-01-01 ../other", "cp -p ../other app.py", ["app.py"]),
        ("mkdir -p ../new/a; touch ../new/a/b.py; sleep 0.06", "mv ../new new", ["new/a/b.py"]),
        ("sleep 0.06", f"git mv src lib; {COMMIT}", ["lib/cart.py", "src/cart.py"]),
    ],
)
def test_what_was_written_since_a_moment(workspace, earlier, since, written):
    for name in ("app.py", "src/cart.py", "docs/guide.md"):
        put(workspace, name, "one\n")
    sh(workspace, f"(export GIT_COMMITTER_DATE=2020-01-01T00:00:00; {COMMIT}); {earlier}")
    time.sleep(0.02)
    moment = time.time()
    time.sleep(0.02)
    sh(workspace, since)
    assert Listing(Tree(workspace, workspace.parent / "home")).written_since(moment) == written


def test_evals_are_found_through_git_as_they_are_by_a_look_into_every_folder(shop, places):
    for top in ("a/tracked", "a/new", "ignored/b/c", "a/own_rule", "a/by_file", "a/lib/d/e", "a/built/f", "a/.hid"):
        put(shop, f"{top}/setpoint-evals/s/one/test.sh", "true")
    put(shop, ".gitignore", "/ignored\na/own_rule/setpoint-evals\na/by_file/**/*.sh\n")
    sh(shop, "git add a/tracked; git init -q a/lib; touch a/built/CACHEDIR.TAG")
    with Site(places.home, shop) as site:
        asking = Survey(site)
        asking.ask_git()
        assert (len(asking.evals), asking.evals) == (6, Survey(site).evals)


def test_a_git_that_hangs_is_waited_for_once(shop, monkeypatch):
    asked = []

    def hang(command, _limits, seconds, _stdin):
        asked.append(command)
        raise subprocess.TimeoutExpired(command, seconds)

    monkeypatch.setattr("mcp_setpoint.workspace.git.run_confined", hang)
    tree = Tree(shop, shop.parent / "home")
    assert tree.commit_named("HEAD") is None
    assert "did not answer" in Listing(tree).refusal.problem
    assert len(asked) == 1


def test_a_few_paths_are_found_among_many():
    paths = Paths(["a/.env", ".env", "a/b.envoy", "node_modules/x/.env", "cafe\u0301/t.py", "tests/t.py"])
    assert paths.holding(".env") == {"a/.env", ".env", "a/b.envoy"}
    assert paths.matching(["**/.env", "café/*.py", "/tests"]) == {"a/.env", ".env", "cafe\u0301/t.py", "tests/t.py"}
    assert (len(paths), "node_modules/x/.env" in paths, paths.matching(["**"])) == (5, False, set(paths))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for each in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            sh(folder, "git init -q shop")
            check_history(Path(folder, "shop"), each)
