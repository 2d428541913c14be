"""Following a run: live on a terminal, and as plain lines elsewhere. Both go to standard error."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from mcp_setpoint.cli.interrupts import noting_interrupts
from mcp_setpoint.cli.output import say
from mcp_setpoint.evals.results import RunProgress, cancel, find_run, progress, wait_for_end
from mcp_setpoint.rules.evals.run import Result, Run, Verdict
from mcp_setpoint.site import Site
from mcp_setpoint.text import inert, one_line

Display = Callable[[RunProgress], None]


def follow(site: Site, run: Run, *, quiet: bool = False, owned: bool = True) -> Run:
    """Wait for the run's end. For a run that is `owned`, Ctrl-C cancels it and waits for its clean-up."""
    signals_received: list[int] = []
    seen = 0
    with contextlib.ExitStack() as stack:
        if owned:
            signals_received = stack.enter_context(noting_interrupts())
        display: Display = _plain
        if not quiet and sys.stderr.isatty():
            display = stack.enter_context(_live(len(run.terms.names)))
        while True:
            if signals_received:
                cancel(site, run.id)
            now = progress(site, run, seen)
            seen += len(now.results)
            if not quiet:
                display(now)
            if now.ended:
                return find_run(site, run.id)
            wait_for_end(site, run, 0.2)


def _colour(verdict: Verdict) -> str:
    if verdict is Verdict.PASS:
        return "green"
    return "red" if verdict.is_red else "yellow"


def _line(result: Result) -> str:
    return f"{result.verdict:<7} {one_line(result.name)} ({result.seconds:.1f}s)"


def _plain(now: RunProgress) -> None:
    if now.results:
        say("\n".join(map(_line, now.results)), err=True)


@contextlib.contextmanager
def _live(total: int) -> Iterator[Display]:
    from rich import progress as bars
    from rich.console import Console
    from rich.text import Text

    counts: Counter[Verdict] = Counter()
    status = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.SpinnerColumn(), bars.BarColumn(24), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), status)
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=total)

        def display(now: RunProgress) -> None:
            counts.update(result.verdict for result in now.results)
            for result in now.results:
                bar.console.print(Text(inert(_line(result)), _colour(result.verdict)))
            red = sum(number for verdict, number in counts.items() if verdict.is_red)
            doing = one_line(", ".join(now.in_flight), max(20, bar.console.width - 60))
            bar.update(task, completed=counts.total(), description=inert(f"{red} red  {doing}" if red else doing))

        yield display
