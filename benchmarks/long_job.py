"""A scripted job of 500 runs over 50 starts: do its briefing, memory, disk and time stay level? Linux only.

python benchmarks/long_job.py

Ten evals each check every tenth step, and go on after a failure, so every run asks the same work of them. The agent
adds one step and runs the evals, ten times in each start. No eval passes until the last start.

Exits 1 unless the job is done, every briefing is under 4 KB, and the last ten starts cost at most a quarter more than
the second ten. A start's cost on disk is what it adds: old logs are pruned, but the results of 1,000 runs are kept.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from timing import PRODUCT

STARTS, RUNS_IN_A_START, EVALS = 50, 10, 10
MOST_GROWTH = 1.25
MOST_BRIEFING = 4000
EVAL = """\
set -euo pipefail
source "$SETPOINT_HELPERS"
mapfile -t steps < steps
missing=0
for step in $(seq {first} {stride} {last}); do
  [ "${{steps[step]:-}}" = "$step" ] || missing=$((missing + 1))
done
assert_eq "missing steps" 0 "$missing"
"""
AGENT = f"""\
for run in $(seq {RUNS_IN_A_START}); do
  step=$(wc -l < steps)
  echo $step >> steps
  {PRODUCT} run
done
echo "I added the steps up to $step. The next start should go on from there."
"""


class Round(NamedTuple):
    seconds: float
    memory_mb: float  # resident, of `work`
    disk_kb: float  # that it adds to the home and the cache
    briefing_bytes: float


def make_project(workspace: Path) -> None:
    for number in range(EVALS):
        folder = workspace / f"setpoint-evals/steps/{number:02}-steps"
        folder.mkdir(parents=True)
        (folder / "test.sh").write_text(EVAL.format(first=number, stride=EVALS, last=STARTS * RUNS_IN_A_START - 1))
    (workspace / "steps").write_text("")
    git = "git init -q && git add . && git -c user.name=x -c user.email=x@example.invalid commit -qm first"
    subprocess.run(git, shell=True, cwd=workspace, check=True)


def resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def disk_kb(folder: Path) -> int:
    """`du` may miss a file that is being removed, and then fails."""
    return int(subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()[0])


def run_job(workspace: Path, user: Path) -> tuple[list[Round], str]:
    env = {"PATH": os.environ["PATH"], "HOME": str(user), "LANG": "C.UTF-8"}
    command = [PRODUCT, "work", "steps", "--command", AGENT]
    rounds, began, briefing, used = [], 0.0, Path(), 0
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=workspace, env=env, text=True, **pipes) as work:
        for line in work.stderr:
            if started := re.search(r"Start \d+: .* goes to (.*)", line):
                began, briefing = time.perf_counter(), Path(started[1]).with_suffix(".briefing")
            elif re.search(r"Start \d+ ", line):
                seconds = time.perf_counter() - began
                before, used = used, disk_kb(user)
                rounds.append(Round(seconds, resident_mb(work.pid), used - before, briefing.stat().st_size))
        return rounds, work.stdout.read()


def median_of(rounds: list[Round]) -> Round:
    return Round(*map(statistics.median, zip(*rounds, strict=True)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workspace, user = Path(scratch, "project"), Path(scratch, "user")
        user.mkdir()
        make_project(workspace)
        rounds, summary = run_job(workspace, user)
    print(summary.partition("\n")[0])
    if len(rounds) != STARTS or not summary.startswith("DONE"):
        sys.exit(summary)
    print(f"{'starts':<8}{'seconds':>10}{'memory MB':>12}{'KB added':>10}{'briefing':>10}")
    tens = [median_of(rounds[first : first + 10]) for first in range(0, STARTS, 10)]
    for number, (seconds, memory, disk, briefing) in enumerate(tens):
        print(
            f"{f'{number * 10 + 1}-{number * 10 + 10}':<8}{seconds:>10.2f}{memory:>12.1f}{disk:>10.0f}{briefing:>10.0f}"
        )
    longest = max(each.briefing_bytes for each in rounds)
    print(f"The longest briefing has {longest} bytes, and the job leaves {sum(each.disk_kb for each in rounds)} KB.")
    grown = [
        name for name, early, late in zip(Round._fields, tens[1], tens[-1], strict=True) if late > early * MOST_GROWTH
    ]
    if grown or longest >= MOST_BRIEFING:
        sys.exit(f"Not level: {', '.join(grown) or 'the briefing'}.")


if __name__ == "__main__":
    main()
