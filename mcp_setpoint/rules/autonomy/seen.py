"""What a decision rests on, so that it can be refused if that has changed since the owner saw it.

A door keeps a digest of each fact that it shows. The act compares those with the facts in its own transaction.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Clearer, Prediction
from mcp_setpoint.rules.autonomy.standing import Standing
from mcp_setpoint.rules.autonomy.status import Inbox
from mcp_setpoint.text import one_line, some_of

Seen = Collection[str]  # the digests of facts
_AS_JSON = json.JSONEncoder(sort_keys=True, default=str)


class Fact(NamedTuple):
    subject: str  # a prediction's id, or an action type
    news: str  # what to tell an owner who has not seen it
    detail: object = None  # all else that they were shown of it

    @property
    def digest(self) -> str:
        return hashlib.sha256(_AS_JSON.encode(self).encode()).hexdigest()[:16]


def digests(facts: Iterable[Fact]) -> list[str]:
    return [fact.digest for fact in facts]


def require_seen(seen: Seen | None, facts: Iterable[Fact]) -> None:
    """`seen` is None where nothing was shown, as when a script names what it acts on."""
    unseen = [fact for fact in facts if seen is not None and fact.digest not in seen]
    if not unseen:
        return
    subjects = list(dict.fromkeys(fact.subject for fact in unseen))
    news = " ".join(fact.news for fact in unseen if fact.subject == subjects[0])
    others = f" So has {some_of(subjects[1:])}." if subjects[1:] else ""
    raise SetpointError(
        f"{subjects[0]} has changed since it was shown, so this decision was not made.{others} {news}", "Look again."
    )


def of_prediction(it: Prediction) -> list[Fact]:
    grade = f"Its grade is now {it.grade}, on this evidence: {one_line(it.evidence or '')}"
    return [
        Fact(it.id, f"It is now {_state(it)}."),
        Fact(it.id, grade if it.grade else "It has no grade.", it.evidence),
        Fact(it.id, "More is known of how it went.", (it.output, it.doubt, it.overtaken_by)),
    ]


def _state(it: Prediction) -> str:
    if it.state is State.CLEARED and it.cleared_by is Clearer.OWNER:
        return "approved"
    return f"{it.state}, and confirmed" if it.confirmed_by else it.state


def of_request(it: Prediction, policy: Policy) -> list[Fact]:
    """An approval also rests on what the action is declared to do."""
    return [*of_prediction(it), _declaration(it.request.action_type, policy)]


def of_mode(name: str, policy: Policy) -> Fact:
    """A demotion rests on this alone: no new miss is a reason to refuse one."""
    terms = policy.promoted.get(name)
    if terms is None:
        return Fact(name, "It is now manual.")
    whom = f" for {some_of(terms.agents)}" if terms.agents else ""
    return Fact(name, f"It is now promoted{whom}, with a daily cap of {terms.daily_cap}.", terms.agents)


def of_type(standing: Standing, policy: Policy) -> list[Fact]:
    """New hits and approvals are left out. They come all the time, and speak against nothing."""
    name = standing.action_type
    breaker = (
        f"Its breaker was tripped by {standing.tripped_by}." if standing.tripped else "Its breaker is not tripped."
    )
    fault = f"Its latest miss or dispute is {standing.faults[0]}." if standing.faults else "It has no recent miss."
    return [of_mode(name, policy), Fact(name, breaker), Fact(name, fault), _declaration(name, policy)]


def _declaration(name: str, policy: Policy) -> Fact:
    action = policy.actions.get(name)
    return Fact(name, "The policy now declares it differently, as the audit trail shows.", action and asdict(action))


def of_inbox(inbox: Inbox) -> list[Fact]:
    policy = inbox.status.policy
    facts = []
    for request in inbox.pending:
        facts += of_request(request, policy)
    for prediction in (*inbox.unknown, *inbox.review.grades):
        facts += of_prediction(prediction)
    for standing in inbox.status.standings:
        facts += of_type(standing, policy)
    return facts
