"""What a job waits for the user to accept. It is never kept with the job, since a yes or a no ends it at any time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import accepting
from mcp_setpoint.journal import jobs
from mcp_setpoint.journal.notes import ProposedPatch
from mcp_setpoint.rules.jobs.job import Job, Outcome
from mcp_setpoint.site import Site
from mcp_setpoint.text import one_line
from mcp_setpoint.workspace.files import exists


class Waiting(NamedTuple):
    patches: Sequence[ProposedPatch] = ()
    has_changed_files: bool = False  # under any lock of the workspace, since each keeps the job from being done
    has_changed_tests: bool = False  # that an eval wraps

    def concerns(self) -> Iterator[str]:
        for proposed in self.patches:
            why = one_line(proposed.reason)
            yield f"The agent proposes a patch to an eval, which `mcp-setpoint accept` shows. It says: {why}"


def waiting_for(site: Site, job: Job) -> Waiting:
    """Nothing waits for a job that is done, or that another has replaced."""
    last = jobs.last_of(site.journal, site.workspace, job.suite)
    if job.outcome is Outcome.DONE or last is None or last.number != job.number or not exists(site.workspace):
        return Waiting()
    try:
        pending = accepting.pending(site)
    except SetpointError:  # then nothing can be accepted, and `accept` and the inbox say why
        return Waiting()
    made = [item for item in pending.items if item.what not in (accepting.PROPOSED, accepting.NEW, accepting.RELEASED)]
    return Waiting(
        patches=[proposed for proposed in pending.proposals if proposed.setpoint == job.suite],
        has_changed_files=any(item.test is None for item in made),
        has_changed_tests=any(item.test for item in made),
    )
