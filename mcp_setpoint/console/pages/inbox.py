"""All that waits for the owner, each thing with what a decision on it must name as seen."""

from dataclasses import replace
from typing import Any, NamedTuple

from anyio import to_thread

from mcp_setpoint.autonomy.status import InboxPage, earlier_rejections, read_inbox
from mcp_setpoint.autonomy.views.inbox import ReviewView, review_view
from mcp_setpoint.autonomy.views.prediction import PredictionView, prediction_view
from mcp_setpoint.autonomy.views.status import StandingView, standing_view
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.evals.jobs import job_view
from mcp_setpoint.gate.jobs import recent_endings
from mcp_setpoint.notify.channels import delivery_faults
from mcp_setpoint.owner.visits import note_visit
from mcp_setpoint.rules.autonomy import seen
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.request import readmit
from mcp_setpoint.rules.autonomy.standing import Standing
from mcp_setpoint.rules.autonomy.status import Review
from mcp_setpoint.wording import Reader

SIZE = 20


class Rejection(NamedTuple):
    """An earlier request like the one beside which it is shown."""

    it: PredictionView
    differing: dict[str, Any]  # its arguments that this one lacks, or gives otherwise
    lacking: list[str]  # this one's arguments that it lacked


class PredictionCard(NamedTuple):
    it: PredictionView
    seen: seen.Seen
    caution: str | None
    rejection: Rejection | None


class TypeCard(NamedTuple):
    view: StandingView
    seen: seen.Seen
    trip_causes: list[str]


class ReviewCard(NamedTuple):
    view: ReviewView
    seen: seen.Seen


async def inbox(visit: Visit) -> Page:
    write_fault = await visit.ledger.write_fault()
    if not visit.is_refresh:
        await _open(visit, can_write=write_fault is None)
    before, down_to = visit.text("before") or None, visit.text("down_to") or None
    waiting = await read_inbox(visit.ledger, visit.home, InboxPage(SIZE, visit.session.last_visit, before, down_to))
    changed, blocked = await visit.attention.waiting()
    jobs = await to_thread.run_sync(recent_endings, visit.home)
    status = waiting.status
    asked = {it.request.action_type for it in waiting.pending}
    return {
        "unapplied": status.policy.unapplied,
        "requests": await prediction_cards(visit, status.policy, waiting.pending),
        "unknown": await prediction_cards(visit, status.policy, waiting.unknown),
        "tripped": [type_card(status.policy, standing) for standing in status.standings if standing.tripped],
        "recommended": [type_card(status.policy, standing) for standing in status.recommended],
        "review": review_card(waiting.review),
        "records": {
            it.action_type: standing_view(status.policy, it) for it in status.standings if it.action_type in asked
        },
        "trips": {it.id: prediction_view(it, Reader.PERSON) for it in waiting.faults},
        "sensor_faults": [prediction_view(it, Reader.PERSON) for it in waiting.misread],
        "unattended": [prediction_view(it, Reader.PERSON) for it in waiting.unattended],
        "jobs": [job_view(job) for job in jobs[:SIZE]],
        "changed": changed,
        "blocked": blocked,
        "delivery_faults": [fault.text for fault in await delivery_faults(visit.ledger)],
        "unattended_total": waiting.unattended_total,
        "has_older": waiting.has_older,
        "write_fault": write_fault and write_fault.text(Reader.PERSON),
        "has_actions": bool(status.policy.actions),
        "policies": visit.home.policies,
        "before": before,
        "size": SIZE,
    }


async def _open(visit: Visit, *, can_write: bool) -> None:
    """A page that only refreshes itself is no visit: else what happened while nobody looked would count as seen."""
    session = visit.session
    session.new_since = session.inbox_opened_at or session.last_visit or session.began_at
    session.inbox_opened_at = visit.ledger.clock()
    visit.attention.forget()
    if can_write:
        await note_visit(visit.ledger)


async def prediction_cards(visit: Visit, policy: Policy, predictions: list[Prediction]) -> list[PredictionCard]:
    rejections = await earlier_rejections(visit.ledger, [it for it in predictions if it.state is State.PENDING])
    return [_prediction_card(policy, it, rejections.get(it.id)) for it in predictions]


def _prediction_card(policy: Policy, it: Prediction, rejected: Prediction | None) -> PredictionCard:
    facts = seen.of_prediction(it)
    if it.state is State.PENDING:
        facts = seen.of_request(it, policy)
        it = replace(it, request=readmit(it.request, policy))  # with the check that an approval would give it
    earlier = _rejection(rejected, it) if rejected else None
    caution = policy.caution(it.request.action_type)
    return PredictionCard(prediction_view(it, Reader.PERSON), seen.digests(facts), caution, earlier)


def _rejection(earlier: Prediction, later: Prediction) -> Rejection:
    then, now = earlier.request.arguments, later.request.arguments
    differing = {name: value for name, value in then.items() if name not in now or now[name] != value}
    return Rejection(prediction_view(earlier, Reader.PERSON), differing, [name for name in now if name not in then])


def type_card(policy: Policy, standing: Standing) -> TypeCard:
    return TypeCard(standing_view(policy, standing), seen.digests(seen.of_type(standing, policy)), standing.trip_causes)


def review_card(review: Review) -> ReviewCard:
    facts = [fact for graded in review.grades for fact in seen.of_prediction(graded)]
    return ReviewCard(review_view(review), seen.digests(facts))
