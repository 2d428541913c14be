"""The inbox, each action type's standing, the predictions behind it, and one prediction's life."""

import math
from typing import NamedTuple

from anyio import to_thread

from mcp_setpoint.autonomy.promotion import review_before_promotion
from mcp_setpoint.autonomy.status import find_prediction, list_predictions, read_inbox, read_status
from mcp_setpoint.autonomy.views.inbox import inbox_view, review_view
from mcp_setpoint.autonomy.views.prediction import prediction_view
from mcp_setpoint.autonomy.views.status import StandingView, standing_view
from mcp_setpoint.console.pages.readings import readings_of
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.evals.accepting import changed_evals
from mcp_setpoint.gate.jobs import recent_endings
from mcp_setpoint.gate.notes import recent_blocks
from mcp_setpoint.notify.channels import delivery_faults
from mcp_setpoint.owner.audit import recent_events
from mcp_setpoint.owner.visits import note_visit
from mcp_setpoint.rules.autonomy.life import LIFE, State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.standing import STRONG, Mark, Standing, log_evidence
from mcp_setpoint.wording import Reader

INBOX_PAGE = 20
HISTORY_PAGE = 25
TYPES_A_PAGE = 12


class Threshold(NamedTuple):
    label: str
    have: float
    need: float
    is_rate: bool = False


class Card(NamedTuple):
    view: StandingView
    thresholds: list[Threshold]
    evidence: str
    towards_strong: float
    marks: list[Mark]  # oldest first


async def inbox(visit: Visit) -> Page:
    skip = visit.number("skip") or 0
    since = visit.session.last_visit
    waiting = await read_inbox(visit.ledger, visit.home, limit=INBOX_PAGE, skip=skip, since=since)
    blocks, changed, jobs = await to_thread.run_sync(
        lambda: (recent_blocks(visit.home)[:INBOX_PAGE], changed_evals(visit.home), recent_endings(visit.home))
    )
    await note_visit(visit.ledger)
    view = inbox_view(waiting, blocks, jobs=jobs[:INBOX_PAGE])
    return {
        "inbox": view,
        "records": {standing.action_type: standing for standing in view.standings},
        "trips": {prediction.id: prediction for prediction in view.trips},
        "changed": changed,
        "delivery_faults": [fault.text for fault in await delivery_faults(visit.ledger)],
        "unattended_total": waiting.unattended_total,
        "skip": skip,
        "size": INBOX_PAGE,
    }


async def standings(visit: Visit) -> Page:
    status = await read_status(visit.ledger, visit.home, visit.text("type") or None)
    skip = visit.number("skip") or 0
    ranked = sorted(
        status.standings,
        key=lambda it: (not it.tripped, it.action_type not in status.policy.promoted, not it.record.marks),
    )
    cards = [_card(status.policy, standing) for standing in ranked[skip : skip + TYPES_A_PAGE]]
    review = None
    if name := visit.text("type"):
        review = review_view(await review_before_promotion(visit.ledger, visit.home, name))
    return {"cards": cards, "review": review, "skip": skip, "size": TYPES_A_PAGE, "total": len(ranked)}


async def history(visit: Visit) -> Page:
    state = visit.text("state") or None
    action_type = visit.text("type") or None
    cursor = visit.text("cursor") or None
    found = await list_predictions(
        visit.ledger, visit.home, limit=HISTORY_PAGE + 1, state=state, action_type=action_type, cursor=cursor
    )
    return {
        "predictions": [prediction_view(each, Reader.PERSON, room=200) for each in found[:HISTORY_PAGE]],
        "cursor": found[HISTORY_PAGE - 1].id if len(found) > HISTORY_PAGE else None,
        "filters": {"type": action_type or "", "state": state or ""},
        "states": list(State),
    }


async def prediction(visit: Visit, id: str) -> Page:
    found = await find_prediction(visit.ledger, id)
    status = await read_status(visit.ledger, visit.home, found.request.action_type)
    return {
        "it": prediction_view(found, Reader.PERSON),
        "record": standing_view(status.policy, status.standings[0]),
        "readings": await readings_of(visit, found),
        "moves": () if found.acting_in else LIFE[found.state],
        "events": (await recent_events(visit.ledger, subject=found.id)).events[::-1],
    }


def _card(policy: Policy, standing: Standing) -> Card:
    needs = policy.eligibility
    record = standing.record
    thresholds = [
        Threshold("Decisions", len(record.decisions), needs.min_decisions),
        Threshold("Approved", record.approval_rate or 0, needs.min_approval_rate, is_rate=True),
        Threshold("Grades", len(record.counted), needs.min_grades),
        Threshold("Hit rate", record.hit_rate or 0, needs.min_hit_rate, is_rate=True),
        Threshold("Clean streak", min(record.approvals_in_a_row, record.clean_grades_in_a_row), needs.clean_streak),
    ]
    logarithm = log_evidence(*record.totals, needs.min_hit_rate)
    share = min(max(logarithm / math.log(STRONG), 0), 1)
    view = standing_view(policy, standing)
    if share < 1:
        evidence = f"weak: {math.floor(10 * math.exp(logarithm)) / 10} of {STRONG}"
    else:
        evidence = "strong" if view.eligible else "strong once eligible"
    return Card(view, thresholds, evidence, share, list(record.marks[:40][::-1]))
