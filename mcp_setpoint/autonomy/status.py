"""Looking things up: where the action types stand, the predictions, what awaits the owner, and a monitor's figures.

An agent that may see only its own work is answered as if no other had filed anything.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.autonomy.in_force import all_types, known_type, policy_in_force
from mcp_setpoint.autonomy.lapses import reading_after_lapses
from mcp_setpoint.autonomy.oversight import read_whole_review
from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import credentials, predictions, related
from mcp_setpoint.ledger.chain import chain_end
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.standings import has_filed, is_filed_by, standing_of, types_filed_by, was_reset_for
from mcp_setpoint.rules.autonomy.decision import Ending, standing_against
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.policy import FORECAST, Policy, Promotion, canonical
from mcp_setpoint.rules.autonomy.prediction import LOCAL, Prediction
from mcp_setpoint.rules.autonomy.standing import Standing
from mcp_setpoint.rules.autonomy.status import Inbox, Status

TOLD_FOR = timedelta(days=7)  # how long an unattended clearance stays in the inbox
_FAULTS_SHOWN = 5  # in full, for each tripped breaker
_MOST_ON_A_PAGE = 100  # requests
# These stand in for a name and an id. With their spaces, they can be neither.
OTHER_AGENTS = "other agents"
ANOTHERS_PREDICTION = "another agent's prediction"


async def read_status(ledger: Ledger, home: Home, action_type: str | None = None, agent: str | None = None) -> Status:
    async with reading_after_lapses(ledger) as connection:
        return await _status(
            connection, home, ledger.clock(), action_type, agent and await known_agent(connection, agent)
        )


class InboxPage(NamedTuple):
    """Part of the inbox, with the newest requests first."""

    size: int  # of each list
    since: datetime | None  # for the unattended clearances
    before: str | None  # the last request of the page before
    down_to: str | None  # a request on the owner's screen, which new ones are not to push off the page


async def read_inbox(ledger: Ledger, home: Home, page: InboxPage | None = None) -> Inbox:
    limit = page.size if page else None
    async with reading_after_lapses(ledger) as connection:
        now = ledger.clock()
        status = await _status(connection, home, now)
        since = page.since if page and page.since else now - TOLD_FOR
        unattended, unattended_total = await predictions.unattended_since(connection, since, limit)
        pending, has_older = await _pending(connection, page)
        faults = [id for standing in status.standings for id in standing.trip_causes[:_FAULTS_SHOWN]]
        return Inbox(
            status,
            pending=pending,
            has_older=has_older,
            unattended=unattended,
            unattended_total=unattended_total,
            unknown=[it for it in await predictions.oldest_in(connection, State.UNKNOWN, limit) if not it.acting_in],
            misread=await predictions.misread(connection, limit),
            faults=await predictions.find_all(connection, faults),
            review=await read_whole_review(connection, now),
        )


async def _pending(connection: AsyncConnection, page: InboxPage | None) -> tuple[list[Prediction], bool]:
    """With whether there are older ones."""
    if page is None:
        return await predictions.oldest_in(connection, State.PENDING, None), False
    size = page.size
    if page.down_to and not page.before:
        on_screen = await predictions.count_pending_from(
            connection, (await predictions.find(connection, page.down_to)).id
        )
        size = min(max(size, on_screen), _MOST_ON_A_PAGE)
    before = (await predictions.find(connection, page.before)).id if page.before else None
    found = await predictions.newest(connection, predictions.Selection(State.PENDING, before=before), size + 1)
    return found[:size], len(found) > size


async def earlier_rejections(ledger: Ledger, requests: Sequence[Prediction]) -> dict[str, Prediction]:
    """By each request's id: one like it that the owner rejected, and has not overruled since."""
    found = {}
    async with ledger.reading() as connection:
        decisions = await related.decisions_before(connection, [it.request for it in requests])
        for it, precedents in zip(requests, decisions, strict=True):
            if rejected := standing_against(it.request, precedents, Ending.REJECTED):
                found[it.id] = await predictions.find(connection, rejected.id)
    return found


async def _status(
    connection: AsyncConnection, home: Home, now: datetime, only: str | None = None, agent: str | None = None
) -> Status:
    policy = await policy_in_force(connection, home)
    names = [await known_type(connection, policy, only)] if only else await all_types(connection, policy)
    return Status(policy, [await standing_of(connection, name, policy, now, agent) for name in names], agent)


async def known_agent(connection: AsyncConnection, name: str) -> str:
    """One that has a token, or had one and used it."""
    names = [LOCAL, *await credentials.hashes(connection, "token")]
    if name not in names and not (name.isprintable() and await has_filed(connection, name)):
        raise unknown("agent", name, names)
    return name


async def read_own_status(ledger: Ledger, home: Home, agent: str, action_type: str | None = None) -> Status:
    """Its own record, and what holds every agent: the policy, the breakers and the caps."""
    async with reading_after_lapses(ledger) as connection:
        policy, now = await policy_in_force(connection, home), ledger.clock()
        if action_type:
            names = [await type_known_to(connection, policy, agent, action_type)]
        else:
            names = await _types_known_to(connection, policy, agent)
        standings = []
        for name in names:
            standing = await standing_of(connection, name, policy, now, agent)
            standings.append(await _without_others(connection, standing, agent))
    promoted = {name: _naming_no_others(promotion, agent) for name, promotion in policy.promoted.items()}
    return Status(replace(policy, promoted=promoted), standings, agent)


async def type_known_to(connection: AsyncConnection, policy: Policy, agent: str, spelling: str) -> str:
    """A type that only others have invented is unknown, and is never offered as the nearest."""
    name = canonical(spelling[:200])
    if name in policy.actions or name == FORECAST:
        return name
    known = await _types_known_to(connection, policy, agent)
    if name not in known:
        raise unknown("action type", name, [*known, FORECAST])
    return name


async def _types_known_to(connection: AsyncConnection, policy: Policy, agent: str) -> list[str]:
    """The declared ones first, then those that it has used."""
    return sorted(policy.actions) + sorted(await types_filed_by(connection, agent) - policy.actions.keys())


async def _without_others(connection: AsyncConnection, standing: Standing, agent: str) -> Standing:
    if standing.tripped_by and not await is_filed_by(connection, agent, standing.tripped_by):
        standing = replace(standing, tripped_by=ANOTHERS_PREDICTION)
    if standing.reset_note and not await was_reset_for(connection, agent, standing.action_type):
        standing = replace(standing, reset_note=None)
    return standing


def _naming_no_others(promotion: Promotion, agent: str) -> Promotion:
    if promotion.agents is None:
        return promotion
    return replace(promotion, agents=(agent if promotion.covers(agent) else OTHER_AGENTS,))


async def find_prediction(ledger: Ledger, id: str, agent: str | None = None) -> Prediction:
    async with reading_after_lapses(ledger) as connection:
        return await predictions.find(connection, id, agent)


async def require_visible(ledger: Ledger, id: str, agent: str | None) -> None:
    """For use before an act whose own refusal would tell whose the prediction is, or its state."""
    if agent:
        async with ledger.glancing() as connection:
            await predictions.find(connection, id, agent)


async def list_predictions(
    ledger: Ledger,
    home: Home,
    *,
    limit: int,
    state: str | None = None,
    action_type: str | None = None,
    due_only: bool = False,
    cursor: str | None = None,
    agent: str | None = None,
) -> list[Prediction]:
    """Newest first. The cursor is the id of the last one already seen."""
    async with reading_after_lapses(ledger) as connection:
        if action_type:
            action_type = await _type(connection, home, action_type, agent)
        try:
            before = (await predictions.find(connection, cursor, agent)).id if cursor else None
        except SetpointError:
            raise SetpointError("Unknown cursor.", "Pass the last result's cursor, or none.") from None
        owed_by = ledger.clock() if due_only else None
        selection = predictions.Selection(_state(state), action_type, owed_by, before, agent=agent)
        return await predictions.newest(connection, selection, limit)


async def _type(connection: AsyncConnection, home: Home, spelling: str, agent: str | None) -> str:
    policy = await policy_in_force(connection, home)
    if agent:
        return await type_known_to(connection, policy, agent, spelling)
    return await known_type(connection, policy, spelling)


def _state(name: str | None) -> State | None:
    if name and canonical(name) not in list(State):
        raise unknown("state", name[:120], State)
    return State(canonical(name)) if name else None


class LedgerFigures(NamedTuple):
    policy_applied: bool
    events: int
    waiting: int  # requests
    standings: list[Standing]  # of the declared types


async def is_policy_applied(ledger: Ledger, home: Home) -> bool:
    async with ledger.reading() as connection:
        return not (await policy_in_force(connection, home)).unapplied


async def read_figures(ledger: Ledger, home: Home) -> LedgerFigures:
    async with ledger.reading() as connection:
        policy, now = await policy_in_force(connection, home), ledger.clock()
        return LedgerFigures(
            policy_applied=not policy.unapplied,
            events=(await chain_end(connection))[0],
            waiting=await predictions.count_in(connection, State.PENDING, now),
            standings=[await standing_of(connection, name, policy, now) for name in sorted(policy.actions)],
        )
