"""A repository's past receipts and jobs: keeping them, and showing what the loop has caught."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_setpoint.evals.jobs import JobView, job_view
from mcp_setpoint.gate import receipts
from mcp_setpoint.gate.jobs import past_jobs
from mcp_setpoint.gate.receipts import Receipt
from mcp_setpoint.journal import receipts as stored_receipts
from mcp_setpoint.rules.gate.account import Pending
from mcp_setpoint.rules.jobs.job import Job
from mcp_setpoint.site import Site
from mcp_setpoint.text import count
from mcp_setpoint.verify.starting import late_report

_LAST_TURN_SECONDS = 3600


@dataclass(frozen=True)
class Caught:
    turns: int
    sent_back: int
    mended: int  # of those
    left_broken: int
    for_review: int


@dataclass(frozen=True)
class HistoryView:
    repository: str
    verifies_turns: bool
    totals: Caught
    receipts: Sequence[Receipt]  # newest first
    jobs: Sequence[JobView]  # likewise

    def text(self) -> str:
        if not self.jobs:
            return self._receipts()
        lines = [*(job.text() for job in self.jobs), "`mcp-setpoint summary JOB` tells of one in full."]
        return "\n".join([*lines, "", self._receipts()])

    def _receipts(self) -> str:
        if not self.totals.turns and not self.verifies_turns:
            return "No receipts: turns are not verified here. `mcp-setpoint connect` switches that on."
        if not self.totals.turns:
            return "No receipts yet. Each turn that changes code leaves one."
        blocks = [self._totals(), *map(_entry, self.receipts)]
        if older := self.totals.turns - len(self.receipts):
            blocks.append(f"… and {older} older; --most shows more.")
        return "\n\n".join(blocks)

    def _totals(self) -> str:
        totals = self.totals
        return (
            f"{count(totals.turns, 'turn')} changed code. {totals.sent_back} sent back, and {totals.mended} of those "
            f"then mended; {totals.left_broken} left broken; {totals.for_review} with tests for you to review."
        )


def _entry(receipt: Receipt) -> str:
    return "\n  ".join([f"{receipt.at.astimezone():%Y-%m-%d %H:%M}", *receipt.text().splitlines()])


def keep(site: Site, receipt: Receipt, earlier: Pending | None) -> int:
    """It takes the place of an unfinished one, whose change it covers. Returns its number."""
    if earlier is None:
        return stored_receipts.add(site.journal, site.repository, receipts.as_stored(receipt))
    stored_receipts.replace(site.journal, earlier.receipt, receipts.as_stored(receipt))
    return earlier.receipt


def find(site: Site, number: int) -> Receipt | None:
    stored = stored_receipts.find(site.journal, number)
    return receipts.from_stored(stored) if stored else None


def receipts_of(site: Site, job: Job) -> list[Receipt]:
    """Those of its turns, newest first. The last comes after the run that ends the job."""
    until = (job.ended_at or site.now()) + _LAST_TURN_SECONDS
    stored = stored_receipts.between(site.journal, Path(job.repository), job.began_at, until)
    found = map(receipts.from_stored, stored)
    return [_as_it_stands(site, receipt) for receipt in found if receipt.done_meant == job.suite]


def was_said_before(site: Site, receipt: Receipt) -> bool:
    """That tests cannot run here. Where they ever have, every turn that is not measured says so."""
    if receipt.tests_ran:
        return False
    past = _newest_first(site)
    if any(each.tests_ran for each in past):
        return False
    return any((each.worktree, each.remedy) == (receipt.worktree, receipt.remedy) for each in past)


def _newest_first(site: Site) -> list[Receipt]:
    return list(map(receipts.from_stored, stored_receipts.newest_first(site.journal, site.repository)))


def history(site: Site, most: int | None) -> HistoryView:
    """Of the main checkout and its worktrees. The totals count every receipt that is kept."""
    past = [_as_it_stands(site, receipt) for receipt in _newest_first(site)]
    totals = Caught(
        turns=len(past),
        sent_back=sum(receipt.sent_back > 0 for receipt in past),
        mended=sum(receipt.mended for receipt in past),
        left_broken=sum(receipt.verdict == "broken" for receipt in past),
        for_review=sum(bool(receipt.rewritten or receipt.dropped or receipt.suspect) for receipt in past),
    )
    jobs = sorted(past_jobs(site), key=lambda job: job.number, reverse=True)
    return HistoryView(str(site.repository), site.verifies_turns, totals, past[:most], [*map(job_view, jobs[:most])])


def _as_it_stands(site: Site, receipt: Receipt) -> Receipt:
    """Tests that outlived their turn may have ended, with no prompt since."""
    if receipt.run is None:
        return receipt
    report = late_report(site.at(Path(receipt.worktree or site.repository)), receipt.run)
    if report is None:
        return replace(receipt, summary="its tests were stopped before their end", remedy=None)
    return receipt if report.state == "running" else receipts.finished(receipt, report)
