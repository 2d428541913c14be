"""Running the same evals several times, to bring out the flaky ones."""

from collections.abc import Callable

from mcp_setpoint.evals.results import Account, account_of
from mcp_setpoint.evals.starting import Request, start_run
from mcp_setpoint.rules.evals.run_part import Run, State
from mcp_setpoint.site import Site


def worst_of(site: Site, request: Request, times: int, see_through: Callable[[Run, int], Run]) -> Account:
    """The last run that was not green, or else the last, with the flakiness of them all."""
    red = None
    for number in range(1, times + 1):
        run = see_through(start_run(site, request), number)
        last = account_of(site, run, window=number)
        red = red if last.green else last
        if run.state is not State.FINISHED:
            break
        if request.failed_only:  # keep to the first selection, which may have passed by now
            request = request._replace(only=list(run.terms.evals), failed_only=False)
    return red._replace(flakes=last.flakes) if red else last
