"""Each console page over HTTP, with 100,000 predictions and 1,000 runs beside 10 predictions and one run."""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
import httpx
from history import PASSPHRASE, fill
from timing import PRODUCT, medians

from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import runs
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.run import State

EVALS = 30
PAGES = ("", "autonomy", "predictions", "predictions?state=rejected", "evals", "evals/r{run}", "policy")


def with_runs(home: Home, workspace: Path, total: int) -> None:
    """The first and the last are real, and those between are copies of the first."""
    for number in range(EVALS):
        (folder := workspace / f"setpoint-evals/shop/{number:02}").mkdir(parents=True)
        (folder / "test.sh").write_text(f"test {number} != 7")
    run = partial(subprocess.run, [PRODUCT, "run", "--home", home.root], cwd=workspace, capture_output=True)
    run()
    with Journal(home) as journal, journal.writing():
        first, results = runs.recent(journal, workspace)[0], runs.results(journal, 1)
        for copy in range(total - 2):
            number = runs.begin(journal, workspace, None, str(copy), first.sandbox, first.terms, time.time()).number
            runs.record(journal, number, results, [])
            runs.end(journal, number, State.FINISHED, time.time())
    if total > 1:
        run()


def signed_in(stack: ExitStack, predictions: int, total_runs: int) -> httpx.Client:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
    anyio.run(fill, home := Home(scratch / "home"), predictions)
    with_runs(home, scratch / "shop", total_runs)
    command = [PRODUCT, "console", "--port", "0", "--home", home.root]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    url, client = server.stderr.readline().split()[-1], stack.enter_context(httpx.Client(trust_env=False))
    client.base_url = url + client.post(f"{url}sign-in", data={"passphrase": PASSPHRASE}).headers["location"][1:]
    return client


def load(client: httpx.Client, path: str) -> None:
    client.get(path).raise_for_status()


if __name__ == "__main__":
    with ExitStack() as stack:
        clients = {total: signed_in(stack, predictions, total) for predictions, total in ((10, 1), (100_000, 1_000))}
        for page in PAGES:
            rivals = {str(run): partial(load, client, page.format(run=run)) for run, client in clients.items()}
            small, large = medians(rivals, rounds=31).values()
            print(f"| /{page} | {small * 1000:.0f} ms | {large * 1000:.0f} ms | {large / small:.2f} |")
