"""All that awaits the owner. Nothing to decide is shortened: what gets approved is what was shown."""

from collections.abc import Iterable
from dataclasses import dataclass

from mcp_setpoint.autonomy.views.prediction import PredictionView, prediction_view, visible_json
from mcp_setpoint.autonomy.views.status import StandingView, standing_view
from mcp_setpoint.evals.jobs import JobView, job_view
from mcp_setpoint.journal.notes import BlockedReport
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.status import Inbox, Review
from mcp_setpoint.rules.jobs.job import Job
from mcp_setpoint.rules.notify import DeliveryFault
from mcp_setpoint.text import count, one_line
from mcp_setpoint.wording import Reader

_TOLD = 20  # jobs, and unattended clearances, in the text


@dataclass(frozen=True)
class ReviewView:
    grades: list[PredictionView]  # with the actions that were overtaken
    total: int
    due: bool
    self_confirmed: list[PredictionView]
    self_confirmed_total: int

    def text(self) -> str:
        how = "Answer with `mcp-setpoint review --confirm`, or `review --dispute [ID...] --note WHY`."
        if self.grades:
            return f"{self.listing()}\n{how}"
        return "\n\n".join([*self._self_confirmed(), "No grade awaits review."])

    def listing(self) -> str:
        some = f" Above are the oldest {len(self.grades)}." if self.total > len(self.grades) else ""
        return "\n\n".join([*self._self_confirmed(), *(view.facts() for view in self.grades), self.heading() + some])

    def heading(self) -> str:
        waiting = f"{count(self.total, 'grade')} on the agent's word, to review."
        if any(view.state is State.OVERTAKEN for view in self.grades):
            waiting += " An overtaken action counts for nothing, unless you dispute it: it is then a miss."
        return f"The weekly review is due: {waiting}" if self.due else waiting

    def _self_confirmed(self) -> list[str]:
        if not self.self_confirmed:
            return []
        shown, total = len(self.self_confirmed), self.self_confirmed_total
        some = f" (the latest {shown} of {total})" if total > shown else ""
        lines = [f"{_brief(view)}. {one_line(view.evidence or '', 120)}" for view in self.self_confirmed]
        return ["\n".join([f"Confirmed by their sensors, and yours to dispute by id{some}:", *lines])]


@dataclass(frozen=True)
class ReviewedView:
    confirmed: list[str]
    disputed: list[str]
    missed: list[str]  # overtaken actions that now count as misses

    def text(self) -> str:
        sent_back = f" Disputed, for the agent to grade again: {', '.join(self.disputed)}." if self.disputed else ""
        missed = f" Overtaken, and counted as a miss: {', '.join(self.missed)}." if self.missed else ""
        return f"Confirmed {count(len(self.confirmed), 'grade')}.{sent_back}{missed}"


@dataclass(frozen=True)
class BlockView:
    workspace: str
    setpoint: str | None
    reason: str


@dataclass(frozen=True)
class InboxView:
    pending: list[PredictionView]
    standings: list[StandingView]  # of the pending requests' types
    unknown: list[PredictionView]
    review: ReviewView
    recommended: list[StandingView]
    tripped: list[StandingView]
    trips: list[PredictionView]
    other_faults: list[PredictionView]  # that a reset would set aside too
    sensor_faults: list[PredictionView]
    blocked: list[BlockView]
    unattended: list[PredictionView]
    unapplied: str | None
    delivery_faults: list[DeliveryFault]
    jobs: list[JobView]  # that have ended, newest first

    def text(self) -> str:
        reset = "Reset it with `mcp-setpoint reset {} --note WHY`.".format
        settle = "Settle it with `mcp-setpoint settle {} --taken` or `--failed`.".format
        promote = "Promote it with `mcp-setpoint promote {} --daily-cap N`.".format
        decide = "to decide, with `mcp-setpoint approve ID...` or `mcp-setpoint reject ID --note WHY`."
        blocks = [
            *self.news(),
            *(f"{self.trip_text(view)}\n  {reset(view.action_type)}" for view in self.tripped),
            *(f"{view.facts()}\n  {settle(view.id)}" for view in self.unknown),
            *(f"{record_text(view)}\n  {promote(view.action_type)}" for view in self.recommended),
            *([f"{self.review.heading()} See `mcp-setpoint review`."] if self.review.grades else []),
            *map(self.request_text, self.pending),
            f"{count(len(self.pending), 'request')} {decide}" if self.pending else "No request waits for you.",
        ]
        return "\n\n".join(blocks)

    def news(self) -> list[str]:
        """What the owner should know, with nothing to decide."""
        return [
            *([self.unapplied] if self.unapplied else []),
            *([self._unattended_text()] if self.unattended else []),
            *([self._jobs_text()] if self.jobs else []),
            *(f"An agent in {each.workspace} is blocked: {each.reason}" for each in self.blocked),
            *map(_sensor_fault_text, self.sensor_faults),
            *(fault.text for fault in self.delivery_faults),
        ]

    def _jobs_text(self) -> str:
        lines = [f"  {one_line(job.workspace)}: {job.text()}" for job in self.jobs[:_TOLD]]
        more = [f"  and {len(self.jobs) - _TOLD} more; --json has all"] if self.jobs[_TOLD:] else []
        return "\n".join(
            ["Jobs that ended in the last week, of which `mcp-setpoint summary` tells more:", *lines, *more]
        )

    def _unattended_text(self) -> str:
        latest = self.unattended[-_TOLD:]
        some = f" (the latest {_TOLD} of {len(self.unattended)}; --json has all)" if latest != self.unattended else ""
        return "\n".join([f"Cleared by autonomy in the last week{some}:", *map(_brief, latest)])

    def request_text(self, view: PredictionView) -> str:
        record = next(standing.record() for standing in self.standings if standing.action_type == view.action_type)
        return f"{view.facts()}\n  record: {record}"

    def trip_text(self, standing: StandingView) -> str:
        causes = [view for view in (*self.trips, *self.other_faults) if view.action_type == standing.action_type]
        return "\n".join([record_text(standing), *(f"  {line}" for view in causes for line in view.lines())])


def _sensor_fault_text(view: PredictionView) -> str:
    remedy = f"Try it with `mcp-setpoint policy read`. If it will never read again, `mcp-setpoint void {view.id}`."
    return f"The sensor of {view.id} is failing: {view.sensor_fault}\n  {remedy}"


def _brief(view: PredictionView) -> str:
    grade = f" {view.grade}" if view.state is State.GRADED else ""
    return f"  {view.id} {view.action_type} {one_line(visible_json(view.arguments), 120)}: {view.state}{grade}"


def record_text(standing: StandingView) -> str:
    return f"{standing.action_type}: {standing.mode()}\n  {standing.record()}"


@dataclass(frozen=True)
class DecidedView:
    predictions: list[PredictionView]

    def text(self) -> str:
        return "\n\n".join(view.facts() for view in self.predictions)


def _views(predictions: Iterable[Prediction]) -> list[PredictionView]:
    return [prediction_view(prediction, Reader.PERSON) for prediction in predictions]


def review_view(review: Review) -> ReviewView:
    grades, self_confirmed = _views(review.grades), _views(review.self_confirmed)
    return ReviewView(grades, review.total, review.due, self_confirmed, review.self_confirmed_total)


def reviewed_view(decided: list[Prediction]) -> ReviewedView:
    disputed = [it.id for it in decided if it.state is State.DISPUTED]
    missed = [it.id for it in decided if it.overtaken_by and it.state is State.GRADED]
    return ReviewedView([it.id for it in decided if it.id not in (*disputed, *missed)], disputed, missed)


def inbox_view(
    inbox: Inbox, blocks: Iterable[BlockedReport] = (), faults: Iterable[DeliveryFault] = (), jobs: Iterable[Job] = ()
) -> InboxView:
    status = inbox.status
    waiting = {prediction.request.action_type for prediction in inbox.pending}
    standings = [standing_view(status.policy, standing) for standing in status.standings]
    causes = {standing.tripped_by for standing in status.standings}
    return InboxView(
        pending=_views(inbox.pending),
        standings=[view for view in standings if view.action_type in waiting],
        unknown=_views(inbox.unknown),
        review=review_view(inbox.review),
        trips=_views(it for it in inbox.faults if it.id in causes),
        other_faults=_views(it for it in inbox.faults if it.id not in causes),
        sensor_faults=_views(inbox.misread),
        blocked=[BlockView(one_line(it.workspace), it.setpoint, it.told(4000)) for it in blocks],
        recommended=[standing_view(status.policy, standing) for standing in status.recommended],
        tripped=[view for view in standings if view.tripped],
        unattended=_views(inbox.unattended),
        unapplied=status.policy.unapplied,
        delivery_faults=list(faults),
        jobs=[job_view(job) for job in jobs],
    )


def decided_view(decided: list[Prediction]) -> DecidedView:
    return DecidedView(_views(decided))
