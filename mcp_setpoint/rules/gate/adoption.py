"""May this be the setpoint, and on whose word? The agent never adopts its own draft silently.

A setpoint that is doubted is a draft, which is put to the user. This is asked only where hooks show the conversation.
"""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.code_policy import GatePolicy
from mcp_setpoint.rules.gate.agreement import is_yes_to
from mcp_setpoint.rules.gate.conversation import Conversation, WritingTurn
from mcp_setpoint.rules.gate.orders import is_quoted, read_orders
from mcp_setpoint.rules.gate.setpoint import IN_OWN_WORDS, Kind, Setpoint, Source


class Rule(StrEnum):
    # Doubts
    ABANDONS_SUITE = "abandons_suite"
    NOT_TYPED = "not_typed"
    WRITTEN_IN_THIS_TURN = "written_in_this_turn"
    GREEN_ALREADY = "green_already"
    UNCONFIRMED = "unconfirmed"
    WRITTEN_EARLIER = "written_earlier"
    # Grounds for adopting it
    IN_FORCE = "in_force"
    UNDOUBTED = "undoubted"
    AGREED = "agreed"
    DRAFTS_ALLOWED = "drafts_allowed"


class Reason(NamedTuple):
    rule: Rule
    text: str  # it follows "because"


class Facts(NamedTuple):
    policy: GatePolicy
    conversation: Conversation
    current: Setpoint | None = None
    # Of the proposed plan, suite or tests:
    files: Mapping[str, str] = {}  # each one's digest
    written_in_this_turn: bool = False
    last_written_in: WritingTurn | None = None  # of the agent's earlier turns
    is_green: bool = False  # on the code as it is now. Needed only if `depends_on_green`
    was_adopted: bool = False  # it has, or has had, a lock


class Decision(NamedTuple):
    setpoint: Setpoint  # as proposed, with whose word it rests on
    adopted: bool  # or else it is a draft
    reasons: tuple[Reason, ...]  # the doubts, and then any ground for adopting it all the same


def decide(proposed: Setpoint, facts: Facts) -> Decision:
    doubts = tuple(_doubts(proposed, facts))
    if not doubts and facts.current and facts.current.is_same(proposed):
        kept = proposed._replace(source=facts.current.source, done=facts.current.done)
        return Decision(kept, True, (Reason(Rule.IN_FORCE, "it is in force already"),))
    if not doubts:
        if _was_named(proposed, facts.conversation):
            proposed = proposed._replace(source=Source.USER)
        return Decision(proposed, True, (Reason(Rule.UNDOUBTED, "nothing suggests that the agent made it up"),))
    if facts.conversation.drafts.is_agreed(digest_of(proposed, facts.files)):
        agreed = Reason(Rule.AGREED, "the user has just said yes to it")
        return Decision(proposed._replace(source=Source.USER), True, (*doubts, agreed))
    if facts.policy.drafts == "allow":
        return Decision(proposed, True, (*doubts, Reason(Rule.DRAFTS_ALLOWED, "the policy allows drafts")))
    return Decision(proposed, False, doubts)


def depends_on_green(proposed: Setpoint, facts: Facts) -> bool:
    """Learning whether a suite is green takes a look at the whole workspace, so that is done only where it matters."""
    if_green = decide(proposed, facts._replace(is_green=True))
    return if_green.reasons[0].rule is Rule.GREEN_ALREADY


def _doubts(proposed: Setpoint, facts: Facts) -> Iterator[Reason]:
    current, conversation = facts.current, facts.conversation
    if current and current.is_same(proposed):
        return
    if current and current.is_unmet_suite and conversation.work.has_begun:
        yield Reason(Rule.ABANDONS_SUITE, f"it would replace the suite {current.name}, which is not done")
    if proposed.kind is Kind.STATEMENT:
        is_typed = _is_users_statement(proposed.name, conversation)
        if not is_typed or conversation.drafts.is_unconfirmed(proposed.name):
            yield Reason(Rule.NOT_TYPED, 'the user did not type it as "done = …"')
    answers_a_wish = proposed.kind is Kind.TESTS and (current is None or current.kind is Kind.SMALL)
    if proposed.kind in (Kind.SUITE, Kind.PLAN) or answers_a_wish:
        yield from _doubts_about_files(proposed, facts)


def _doubts_about_files(proposed: Setpoint, facts: Facts) -> Iterator[Reason]:
    conversation = facts.conversation
    if facts.written_in_this_turn:
        yield Reason(Rule.WRITTEN_IN_THIS_TURN, "the agent wrote it in this turn")
    if conversation.prompts and is_yes_to(proposed.name, conversation.prompts[-1]):
        return
    if facts.is_green and not _was_named(proposed, conversation):
        yield Reason(Rule.GREEN_ALREADY, "the agent chose a suite that is green already")
    if any(each.name == proposed.name for each in conversation.answered_drafts):
        yield Reason(Rule.UNCONFIRMED, "it was put to the user before, and has waited for their yes since")
    if facts.last_written_in and not facts.last_written_in.agreed and not facts.was_adopted:
        yield Reason(Rule.WRITTEN_EARLIER, "the agent wrote it in an earlier turn, and the user has not said yes to it")


def digest_of(setpoint: Setpoint, files: Mapping[str, str]) -> str:
    """Of all that the user would be agreeing to."""
    parts = [setpoint.kind, setpoint.name, setpoint.criteria, *sorted(files.items())]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def how_to_confirm(setpoint: Setpoint) -> str:
    typed = "`done = …` with the statement"
    if setpoint.kind in (Kind.SUITE, Kind.PLAN):
        typed = f"`setpoint: {setpoint.name}`"
    if setpoint.kind is Kind.TESTS:
        typed = "`done = the tests pass`"
    return f'Only a plain "yes" in the next reply confirms this draft, with no question or change. So does {typed}.'


def is_small_change(words: str, conversation: Conversation, current: Setpoint | None) -> bool:
    """Whether `done_when` quotes the user's prompt, and is no statement of theirs."""
    if current and current.kind is Kind.STATEMENT and current.name == words:
        return False
    if conversation.small_change.outgrown or _is_users_statement(words, conversation):
        return False
    if conversation.drafts.is_agreed(digest_of(Setpoint(Kind.SMALL, words), {})):
        return True
    return any(is_quoted(words, prompt) for prompt in _quotable_prompts(words, conversation))


def adds_nothing(words: str, conversation: Conversation, current: Setpoint | None) -> bool:
    """The user's own words have opened the gate, and the agent's version of them is not worth a question."""
    is_open = current is not None and current.kind in (*IN_OWN_WORDS, Kind.TESTS)
    is_agreed = conversation.drafts.is_agreed(digest_of(Setpoint(Kind.STATEMENT, words, (words,)), {}))
    return is_open and not is_agreed and not _is_users_statement(words, conversation)


def _quotable_prompts(words: str, conversation: Conversation) -> tuple[str, ...]:
    """A user who quotes a draft back, as in refusing it, has not asked for it."""
    last_turn = conversation.turn.number
    for draft in conversation.answered_drafts:
        if _is_same_words(words, draft.name):
            return ()
        if is_quoted(words, draft.name) or is_quoted(draft.name, words):
            last_turn = min(last_turn, draft.turn)
    return conversation.prompts_until(last_turn)


def _is_users_statement(statement: str, conversation: Conversation) -> bool:
    """All of it: a part could leave out what is hard."""
    for prompt in conversation.prompts:
        for order in read_orders(prompt):
            if order.verb == "statement" and _is_same_words(statement, order.text):
                return True
    return False


def _is_same_words(words: str, others: str) -> bool:
    return is_quoted(words, others) and is_quoted(others, words)


def _was_named(proposed: Setpoint, conversation: Conversation) -> bool:
    name = proposed.name
    if proposed.kind in (Kind.SUITE, Kind.PLAN):
        name = posixpath.basename(name)
    return any(is_quoted(name, prompt) for prompt in conversation.prompts)
