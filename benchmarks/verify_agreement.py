"""`verify` beside four plain runs, on a repository's own commits: verify_agreement.py CLONE RUNNER COUNT.

CLONE needs its dependencies installed, in `.venv` or `node_modules`. Each commit that changes code is checked out in
it, and the whole suite is run unconfined: old and new tests, on old and new code. Nothing is shared with `verify`, and
the reading is as simple as it can be, so a difference may be the fault of either:

- Tests are told from code by their paths. `pyproject.toml` and `package.json` go with the code.
- No run is repeated, so a flaky test is not noticed.
- A test that moved is known by its name. One that was renamed counts as dropped.
- A test is on one list only, and rewritten comes before proven. Go's subtests count beside their parents.

It exits with 1 if a verdict differs.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

PASS, FAIL, SKIP = "pass", "fail", "skip"
COMPARED = ("proven", "broken", "rewritten", "dropped")
SHOWN = 5  # ids of a list whose length differs
TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|__mocks__|__snapshots__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*\.py|conftest\.py|test\.[cm]?[jt]s|pytest\.ini|tox\.ini|(jest|vitest)\.(config|setup)\.\w+)$"
    r"|_test\.(py|go)$|\.(test|spec|test-d|tst)\.[cm]?[jt]sx?$"
)
CODE_PATH = re.compile(r"\.(py|go|[cm]?[jt]sx?)$")
NEVER_RUN = re.compile(r"^(docs?|examples?|benchmarks?|scripts|\.\w+)/|^setup\.py$|\.config\.\w+$|\.d\.[cm]?ts$")

Outcomes = dict[str, str]  # by test id. A file that cannot be loaded is one failed test
Reported = Iterator[tuple[str, str]]


def read_junit(report: str, clone: Path) -> Reported:
    def walk(element: ElementTree.Element, above: list[str]) -> Reported:
        for child in element:
            name = child.get("name", "").replace(f"{clone}/", "")
            if child.tag == "testsuite":
                yield from walk(child, [*above, name])
            elif child.tag == "testcase":
                tags = {part.tag for part in child}
                outcome = SKIP if "skipped" in tags else FAIL if tags & {"failure", "error"} else PASS
                yield "::".join(dict.fromkeys([*above, child.get("classname", ""), name])), outcome

    return walk(ElementTree.fromstring(report), [])


def read_jest(report: str, clone: Path) -> Reported:
    for file in json.loads(report)["testResults"]:
        path = os.path.relpath(file["name"], clone)
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in file["assertionResults"]):
            yield path, FAIL
        for test in file["assertionResults"]:
            outcome = {"passed": PASS, "failed": FAIL}.get(test["status"], SKIP)
            yield "::".join([path, *test["ancestorTitles"], test["title"]]), outcome


def read_go(report: str, clone: Path) -> Reported:
    events = [json.loads(line) for line in report.splitlines() if line.startswith("{")]
    ends = [event for event in events if event["Action"] in (PASS, FAIL, SKIP)]
    explained = {event["Package"] for event in ends if "Test" in event and event["Action"] == FAIL}
    for event in ends:
        if "Test" in event:
            yield f"{event['Package']}::{event['Test']}", event["Action"]
        elif event["Action"] == FAIL and event["Package"] not in explained:
            yield event["Package"], FAIL


class Runner(NamedTuple):
    command: str  # without {report}, the report is its output
    read: Callable[[str, Path], Reported]


RUNNERS = {
    "pytest": Runner(
        ".venv/bin/python -m pytest --continue-on-collection-errors -p no:cacheprovider --junitxml={report}", read_junit
    ),
    "vitest": Runner("node_modules/.bin/vitest run --reporter=junit --outputFile={report}", read_junit),
    "jest": Runner("node_modules/.bin/jest --ci --json --outputFile={report}", read_jest),
    "node": Runner("node --test --test-reporter=junit --test-reporter-destination={report}", read_junit),
    "go": Runner("go test -json -count=1 ./...", read_go),
}


class Clone:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def git(self, *arguments: str) -> str:
        command = ["git", "--literal-pathspecs", "-C", str(self.path), *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.rstrip("\n")

    def changed(self, old: str, new: str) -> list[str]:
        return self.git("diff", "--name-only", "--no-renames", "-z", old, new).split("\0")[:-1]

    def code_commits(self, last: str) -> Iterator[tuple[str, str]]:
        """Each with its parent, newest first."""
        for line in self.git("rev-list", "--first-parent", "--parents", "--min-parents=1", last).splitlines():
            commit, parent, *_ = line.split()
            if any(map(is_code, self.changed(parent, commit))):
                yield commit, parent

    def check_out(self, *, code: str, tests: str) -> str:
        """Returns the id of the tree that results."""
        self.git("checkout", "--quiet", "--force", "--detach", code)
        if paths := list(filter(TEST_PATH.search, self.changed(code, tests))):
            self.git("restore", "--source", tests, "--staged", "--worktree", "--", *paths)
        self.remove_bytecode()
        return self.git("write-tree")

    def remove_bytecode(self) -> None:
        """Python trusts it if the source has the same size and was written in the same second."""
        for folder in {Path(path).parent for path in self.git("ls-files", "-z").split("\0")}:
            shutil.rmtree(self.path / folder / "__pycache__", ignore_errors=True)

    @contextmanager
    def restored(self) -> Iterator[None]:
        if self.git("status", "--porcelain"):
            sys.exit(f"{self.path} has uncommitted changes, which the checkouts would destroy.")
        start = self.git("branch", "--show-current") or self.git("rev-parse", "HEAD")
        try:
            yield
        finally:
            self.git("checkout", "--quiet", "--force", start)
            self.remove_bytecode()


def is_code(path: str) -> bool:
    return bool(CODE_PATH.search(path)) and not TEST_PATH.search(path) and not NEVER_RUN.search(path)


def execute(command: list[str], folder: Path, timeout: float, **variables: str) -> tuple[str, str, float]:
    """Its output, its errors and the seconds that it took. It is killed with its children when time runs out."""
    started = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        out.seek(0)
        err.seek(0)
        return out.read(), err.read(), time.monotonic() - started


class Run(NamedTuple):
    outcomes: Outcomes  # empty if the runner hung or crashed
    seconds: float


class PlainRuns:
    """Whole runs of the suite, remembered by the command and the tree."""

    def __init__(self, clone: Clone, runner: Runner, cache: Path, timeout: float) -> None:
        self.clone, self.runner, self.cache, self.timeout = clone, runner, cache, timeout
        self.known = json.loads(cache.read_text()) if cache.exists() else {}

    def run(self, *, tests: str, code: str) -> Run:
        key = f"{self.clone.check_out(code=code, tests=tests)} {self.runner.command}"
        if key not in self.known:
            self.known[key] = self.measure()
            self.cache.parent.mkdir(parents=True, exist_ok=True)
            draft = self.cache.with_suffix(".draft")
            draft.write_text(json.dumps(self.known))
            draft.replace(self.cache)
        return Run(*self.known[key])

    def measure(self) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "report"
            command = [word.format(report=file) for word in self.runner.command.split()]
            output, errors, seconds = execute(command, self.clone.path, self.timeout, CI="true", PYTHONPATH="")
            report = file.read_text() if file.exists() else output
        try:
            return Run(numbered(self.runner.read(report, self.clone.path)), seconds)
        except (ElementTree.ParseError, json.JSONDecodeError):
            print(f"No report after {seconds:.0f} s: {errors[-500:]}", file=sys.stderr)
            return Run({}, seconds)


def numbered(reported: Reported) -> Outcomes:
    """Ids repeat."""
    seen = Counter[str]()
    outcomes = {}
    for test, outcome in reported:
        seen[test] += 1
        outcomes[test if seen[test] == 1 else f"{test} #{seen[test]}"] = outcome
    return outcomes


class FourRuns(NamedTuple):
    before: Outcomes
    old_tests_on_new_code: Outcomes
    new_tests_on_old_code: Outcomes
    after: Outcomes


def never_reached(test: str, run: Outcomes) -> bool:
    """The test is in this run's files, but its file did not load, or the runner stopped before it."""
    return test not in run and (not run or FAIL in run.values())


def list_of(test: str, runs: FourRuns, arrived: set[str]) -> str | None:
    """`arrived` holds the bare names of the tests that are new, among which one that moved is found."""
    before, old_form, on_old_code, after = (run.get(test) for run in runs)
    if after == FAIL:
        return "failing_before" if before == FAIL else "broken"
    if after != PASS:
        has_moved = after is None and bare_name(test) in arrived
        was_mended = before == FAIL and after is None and old_form is None  # a file that loads now
        return "dropped" if before in (PASS, FAIL) and not has_moved and not was_mended else None
    if old_form == FAIL or (before == PASS and never_reached(test, runs.old_tests_on_new_code)):
        return "rewritten"
    if before is None:
        return "proven" if on_old_code == FAIL or never_reached(test, runs.new_tests_on_old_code) else "unproven"
    return "proven" if on_old_code == FAIL and (before != FAIL or old_form == PASS) else None


def bare_name(test: str) -> str:
    return re.split(r"::| > ", test)[-1]


def judge(runs: FourRuns) -> dict[str, Any]:
    """In the shape of `verify --json`."""
    arrived = {bare_name(test) for test, outcome in runs.after.items() if outcome == PASS and test not in runs.before}
    lists: dict[str, list[dict[str, str]]] = {name: [] for name in (*COMPARED, "unproven", "failing_before")}
    for test in runs.before | runs.after:
        if name := list_of(test, runs, arrived):
            lists[name].append({"id": test})
    verdicts = {
        "broken": lists["broken"] or (runs.before and not runs.after),
        "review": lists["rewritten"] or lists["dropped"],
        "unknown": PASS not in runs.after.values(),
        "proven": lists["proven"],
        "kept": True,
    }
    return {"verdict": next(verdict for verdict, applies in verdicts.items() if applies), **lists}


def ask_verify(verify: list[str], clone: Clone, parent: str, timeout: float) -> tuple[dict[str, Any], float]:
    output, errors, seconds = execute([*verify, "--against", parent], clone.path, timeout)
    with suppress(json.JSONDecodeError):
        if "verdict" in (result := json.loads(output)):
            return result, seconds
    return {"verdict": "no answer", "next": (errors or output).strip()[-500:]}, seconds


def summary(result: dict[str, Any]) -> str:
    counts = ", ".join(f"{len(result[name])} {name}" for name in (*COMPARED, "failing_before") if result.get(name))
    return f"{result['verdict']} ({counts})" if counts else result["verdict"]


def differences(plain: dict[str, Any], verified: dict[str, Any]) -> Iterator[str]:
    if plain["verdict"] != verified["verdict"]:
        yield f"VERDICT differs. verify's next: {verified.get('next')}"
        for name in ("flaky", "suspect"):
            if verified.get(name):
                yield f"verify's {name}: {verified[name][:SHOWN]}"
    for name in COMPARED:
        ours, theirs = ([item["id"] for item in result.get(name, [])] for result in (plain, verified))
        if len(ours) != len(theirs):
            yield f"{name}: plain {len(ours)} {ours[:SHOWN]}, verify {len(theirs)} {theirs[:SHOWN]}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("runner", choices=RUNNERS)
    parser.add_argument("count", type=int, help="how many commits that change code")
    parser.add_argument("--last", default="HEAD", help="the newest commit to consider")
    parser.add_argument("--program", default="mcp-setpoint", help="the command that has `verify`")
    parser.add_argument("--plain-only", action="store_true", help="make the plain runs, and leave `verify` out")
    parser.add_argument(
        "--cache",
        type=Path,
        help="the plain runs' results, by default CLONE.plain-runs.json. Delete it when the dependencies change",
    )
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one run; `verify` gets four times this")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the clone is restored
    clone = Clone(options.clone)
    cache = options.cache or Path(f"{clone.path}.plain-runs.json")
    plain_runs = PlainRuns(clone, RUNNERS[options.runner], cache, options.timeout)
    commits = list(islice(clone.code_commits(options.last), options.count))[::-1]
    if not commits:
        sys.exit("No commit changes code.")
    verdicts, agreed = Counter[str](), Counter[str]()
    suite_seconds, verify_seconds = [], []
    with clone.restored(), tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "home").mkdir()  # so that one commit's results are the next one's base
        verify = [*shlex.split(options.program), "verify", "--home", f"{scratch}/home", "--json"]
        for commit, parent in commits:
            runs = [plain_runs.run(tests=tests, code=code) for tests in (parent, commit) for code in (parent, commit)]
            plain = judge(FourRuns(*(run.outcomes for run in runs)))
            verdicts[plain["verdict"]] += 1
            suite_seconds.append(runs[-1].seconds)
            line = f"{commit[:8]} {len(runs[-1].outcomes)} tests, {runs[-1].seconds:.1f} s, plain: {summary(plain)}"
            if options.plain_only:
                print(line, flush=True)
                continue
            clone.check_out(code=commit, tests=commit)
            verified, seconds = ask_verify(verify, clone, parent, 4 * options.timeout)
            verify_seconds.append(seconds)
            found = list(differences(plain, verified))
            agreed.update(verdict=int(plain["verdict"] == verified["verdict"]), counts=int(not found))
            print(f"{line}; verify, {seconds:.1f} s: {summary(verified)}", *found, sep="\n    ", flush=True)
    print(
        f"{clone.path.name}: {len(commits)} commits, {commits[0][0][:8]} to {commits[-1][0][:8]}, "
        f"median suite {statistics.median(suite_seconds):.1f} s, plain verdicts {dict(verdicts.most_common())}"
    )
    if not options.plain_only:
        print(
            f"{clone.path.name}: the verdict agrees on {agreed['verdict']} of {len(commits)}, "
            f"and the counts too on {agreed['counts']}; median verify {statistics.median(verify_seconds):.1f} s"
        )
        sys.exit(agreed["verdict"] != len(commits))


if __name__ == "__main__":
    main()
