"""Each action type's standing, the predictions behind it, and one prediction's life."""

import math
from typing import NamedTuple

from mcp_setpoint.autonomy.promotion import review_before_promotion
from mcp_setpoint.autonomy.status import find_prediction, list_predictions, read_status
from mcp_setpoint.autonomy.views.prediction import prediction_view
from mcp_setpoint.autonomy.views.status import standing_view
from mcp_setpoint.console.pages.inbox import TypeCard, prediction_cards, review_card, type_card
from mcp_setpoint.console.pages.readings import readings_of
from mcp_setpoint.console.sessions import Page, Visit
from mcp_setpoint.owner.audit import recent_events
from mcp_setpoint.rules.autonomy.life import LIFE, State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.standing import STRONG, Mark, Record, Standing, log_evidence
from mcp_setpoint.wording import Reader

HISTORY_PAGE = 25
TYPES_A_PAGE = 12


class Threshold(NamedTuple):
    label: str
    have: float | None
    need: float
    is_rate: bool = False


class Card(NamedTuple):
    type: TypeCard
    thresholds: list[Threshold]
    evidence: str
    towards_strong: float
    marks: list[Mark]  # oldest first


async def standings(visit: Visit) -> Page:
    status = await read_status(visit.ledger, visit.home, visit.text("type") or None)
    skip = visit.number("skip") or 0
    # Not by mode, or a card would move as soon as the owner acted on it.
    ranked = sorted(status.standings, key=lambda it: not (it.record.marks or it.record.decisions))
    cards = [_card(status.policy, standing) for standing in ranked[skip : skip + TYPES_A_PAGE]]
    review = None
    if name := visit.text("type"):
        review = review_card(await review_before_promotion(visit.ledger, visit.home, name))
    return {
        "cards": cards,
        "unapplied": status.policy.unapplied,
        "review": review,
        "skip": skip,
        "size": TYPES_A_PAGE,
        "total": len(ranked),
    }


async def history(visit: Visit) -> Page:
    state = visit.text("state") or None
    action_type = visit.text("type") or None
    cursor = visit.text("cursor") or None
    found = await list_predictions(
        visit.ledger, visit.home, limit=HISTORY_PAGE + 1, state=state, action_type=action_type, cursor=cursor
    )
    return {
        "predictions": [prediction_view(each, Reader.PERSON) for each in found[:HISTORY_PAGE]],
        "cursor": found[HISTORY_PAGE - 1].id if len(found) > HISTORY_PAGE else None,
        "filters": {"type": action_type or "", "state": state or ""},
        "states": list(State),
    }


async def prediction(visit: Visit, id: str) -> Page:
    found = await find_prediction(visit.ledger, id)
    status = await read_status(visit.ledger, visit.home, found.request.action_type)
    [card] = await prediction_cards(visit, status.policy, [found])
    return {
        "card": card,
        "it": card.it,
        "record": standing_view(status.policy, status.standings[0]),
        "readings": await readings_of(visit, found),
        "moves": () if found.acting_in else LIFE[found.state],
        "events": (await recent_events(visit.ledger, subject=found.id)).events[::-1],
    }


def _streak(record: Record, needed: int) -> tuple[int | None, int]:
    """The shorter of those that were broken, and what it needs. One that was never broken is long enough."""
    streaks = [(record.approvals_in_a_row, len(record.decisions)), (record.clean_grades_in_a_row, len(record.marks))]
    broken = [streak for streak, possible in streaks if streak < possible]
    if broken:
        return min(broken), needed
    return (0, 0) if record.marks else (None, needed)


def _card(policy: Policy, standing: Standing) -> Card:
    needs = policy.eligibility
    record = standing.record
    thresholds = [
        Threshold("Decisions", len(record.decisions), needs.min_decisions),
        Threshold("Approved", record.approval_rate, needs.min_approval_rate, is_rate=True),
        Threshold("Grades", len(record.counted), needs.min_grades),
        Threshold("Hit rate", record.hit_rate, needs.min_hit_rate, is_rate=True),
        Threshold("Clean streak", *_streak(record, needs.clean_streak)),
    ]
    logarithm = log_evidence(*record.totals, needs.min_hit_rate)
    share = min(max(logarithm / math.log(STRONG), 0), 1)
    card = type_card(policy, standing)
    if share < 1:
        evidence = f"weak: {math.floor(10 * math.exp(logarithm)) / 10} of {STRONG}"
    else:
        evidence = "strong" if card.view.eligible else "strong once eligible"
    return Card(card, thresholds, evidence, share, list(record.marks[:40][::-1]))
