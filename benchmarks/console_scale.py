"""Each console page over HTTP, in a home with a long history beside a new one. Exits 1 if one takes twice as long."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
import httpx
from history import PASSPHRASE, fill
from timing import PRODUCT, command, medians

from mcp_setpoint.gate.receipts import Receipt, as_stored
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import jobs, receipts, runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.run import State


class Size(NamedTuple):
    predictions: int
    runs: int  # beside those of the one real job
    receipts: int
    jobs: int


NEW, OLD = Size(10, 1, 1, 1), Size(100_000, 1_000, 2_000, 200)
EVALS = 30
MOST_RATIO = 2
PAGES = {  # each with the page that links to it, if its address holds an id
    "": None,
    "receipts": None,
    r"receipts/\d+": "receipts",
    "jobs": None,
    "jobs/j1": None,
    "evals": None,
    r"evals/r\d+": "evals",
    "autonomy": None,
    "predictions": None,
    "predictions?state=rejected": None,
    r"predictions/p-\w+": "predictions?state=graded",
    "policy": None,
}


def do_a_job(home: Home, workspace: Path) -> None:
    for number in range(EVALS):
        (folder := workspace / f"setpoint-evals/shop/{number:02}").mkdir(parents=True)
        (folder / "test.sh").write_text("grep -q sold stock")
    (workspace / "stock").write_text("none\n")
    git = "git init -q && git add . && git -c user.name=x -c user.email=x@example.invalid commit -qm first"
    command(["sh", "-c", git], workspace)()
    command([PRODUCT, "work", "shop", "--command", "echo sold > stock", "--home", str(home.root)], workspace)()


def add_history(home: Home, workspace: Path, size: Size) -> None:
    """Copies of the real job and of its last run, and then one more real run."""
    receipt = Receipt(datetime.now(UTC), "one", None, "Sell the stock", "your request", 0, "proven", "1 test proves it")
    with Journal(home) as journal, journal.writing():
        last = runs.recent(journal, workspace)[0]
        results = runs.results(journal, last.number)
        for copy in range(size.runs - 1):
            number = runs.begin(journal, workspace, None, str(copy), last.sandbox, last.terms, time.time()).number
            runs.record(journal, number, results, [])
            runs.end(journal, number, State.FINISHED, time.time())
        for _ in range(size.receipts):
            receipts.add(journal, workspace, as_stored(receipt))
        job = jobs.find(journal, 1)
        for _ in range(size.jobs - 1):
            jobs.add(journal, job, jobs.scores(journal, 1))
    command([PRODUCT, "run", "--home", str(home.root)], workspace)()


def signed_in(stack: ExitStack, size: Size) -> httpx.Client:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
    anyio.run(fill, home := Home(scratch / "home"), size.predictions)
    do_a_job(home, scratch / "shop")
    add_history(home, scratch / "shop", size)
    console = [PRODUCT, "console", "--port", "0", "--home", home.root]
    server = stack.enter_context(subprocess.Popen(console, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    url, client = server.stderr.readline().split()[-1], stack.enter_context(httpx.Client(trust_env=False))
    client.base_url = url + client.post(f"{url}sign-in", data={"passphrase": PASSPHRASE}).headers["location"][1:]
    return client


def load(client: httpx.Client, path: str) -> str:
    return client.get(path).raise_for_status().text


def address(client: httpx.Client, page: str) -> str:
    return page if PAGES[page] is None else re.search(page, load(client, PAGES[page]))[0]


def main() -> bool:
    ratios = []
    with ExitStack() as stack:
        clients = {"new": signed_in(stack, NEW), "old": signed_in(stack, OLD)}
        for page in PAGES:
            rivals = {name: partial(load, client, address(client, page)) for name, client in clients.items()}
            new, old = medians(rivals, rounds=31).values()
            ratios.append(old / new)
            print(f"| /{address(clients['new'], page)} | {new * 1000:.0f} ms | {old * 1000:.0f} ms | {old / new:.2f} |")
    return max(ratios) < MOST_RATIO


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
