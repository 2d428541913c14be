"""The gate's three decisions, from facts alone."""

import pytest

from mcp_setpoint.rules.code_policy import GatePolicy
from mcp_setpoint.rules.gate import adoption, edits, stops
from mcp_setpoint.rules.gate.conversation import Conversation, SmallChange, Work, WritingTurn
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint, Source

ENFORCE, WARN, OFF = GatePolicy("enforce"), GatePolicy("warn"), GatePolicy("off")
SUITE = Setpoint(Kind.SUITE, "setpoint-evals/cart")
PLAN = Setpoint(Kind.PLAN, "plans/cart.md", ("It adds up",))
SMALL = Setpoint(Kind.SMALL, "fix the typo")


def after(*prompts):
    conversation = Conversation()
    for prompt in prompts:
        conversation = conversation.next_turn(prompt, now=1.0, is_yes=False)
    return conversation


ASKED = after("Please fix the typo in the basket")
AT_WORK = ASKED.with_edited(["cart.py"])


@pytest.mark.parametrize(
    ("policy", "setpoint", "paths", "allowed", "rule"),
    [
        (ENFORCE, None, ["cart.py"], False, "gate_closed"),
        (ENFORCE, None, ["plans/cart.md", "cart.py"], False, "gate_closed"),
        (ENFORCE, None, ["plans/cart.md", "setpoint-evals/cart/total.sh"], True, "no_code"),
        (WARN, None, ["cart.py"], True, "gate_closed"),
        (OFF, None, ["cart.py"], True, "gate_off"),
        (ENFORCE, SUITE, ["a.py", "b.py", "c.py"], True, "gate_open"),
        (ENFORCE, SMALL, ["a.py", "b.py"], True, "small_enough"),
        (ENFORCE, SMALL, ["a.py", "b.py", "c.py"], False, "outgrown"),
        (WARN, SMALL, ["a.py", "b.py", "c.py"], True, "outgrown"),
    ],
)
def test_whether_an_edit_may_go_ahead(policy, setpoint, paths, allowed, rule):
    assert edits.decide(edits.Facts(policy, ASKED, setpoint, tuple(paths))) == (allowed, rule)


def test_a_small_change_counts_each_call_once_until_it_is_outgrown():
    conversation, rules = ASKED, []
    for id in ("first", "first", "second"):
        call = edits.call_mark(id, 7, through_shell=False)
        facts = edits.Facts(ENFORCE, conversation, SMALL, ("cart.py",), lines=15, call=call)
        decision = edits.decide(facts)
        conversation = edits.remembered(facts, decision)
        rules.append(decision.rule)
    assert rules == ["small_enough", "counted_already", "outgrown"]
    assert (conversation.small_change.lines, conversation.small_change.outgrown) == (15, True)


@pytest.mark.parametrize(("policy", "changed"), [(ENFORCE, ()), (WARN, ("cart.py",))])
def test_an_edit_at_a_closed_gate_is_remembered_only_if_it_went_ahead(policy, changed):
    facts = edits.Facts(policy, ASKED, None, ("cart.py",))
    conversation = edits.remembered(facts, edits.decide(facts))
    assert conversation.work.edited == conversation.untold.ungated == changed


@pytest.mark.parametrize(
    ("facts", "allowed", "rule"),
    [
        (stops.Facts(ENFORCE, AT_WORK, SUITE), False, "not_done"),
        (stops.Facts(WARN, AT_WORK, SUITE), True, "not_done"),
        (stops.Facts(ENFORCE, AT_WORK, SUITE, done=True), True, "done"),
        (stops.Facts(ENFORCE, ASKED, SUITE), True, "nothing_to_meet"),
        (stops.Facts(ENFORCE, AT_WORK, SMALL), True, "nothing_to_meet"),
        (stops.Facts(ENFORCE, AT_WORK, PLAN), False, "criteria"),
        (stops.Facts(ENFORCE, AT_WORK, None), True, "no_setpoint"),
        (stops.Facts(ENFORCE, AT_WORK, None, blocked=True), True, "blocked"),
        (stops.Facts(ENFORCE, AT_WORK._replace(suspended=True), SUITE), True, "gate_off"),
    ],
)
def test_whether_the_agent_may_stop(facts, allowed, rule):
    assert stops.decide(facts) == (allowed, rule)


@pytest.mark.parametrize(
    ("setpoint", "passing", "refusals"),
    [(PLAN, [0, 0], 1), (SUITE, [1, 1, 1, 1], 3), (SUITE, [1, 1, 1, 2, 2, 2, 2], 6), (SUITE, [2, 1, 2, 1], 3)],
)
def test_stops_are_refused_only_while_that_may_help(setpoint, passing, refusals):
    conversation, allowed = AT_WORK, []
    for count in passing:
        facts = stops.Facts(ENFORCE, conversation, setpoint, passing=count)
        decision = stops.decide(facts)
        conversation = stops.remembered(facts, decision, now=2.0)
        allowed.append(decision.allowed)
    assert allowed == [False] * refusals + [True]


@pytest.mark.parametrize(
    ("proposed", "facts", "doubt"),
    [
        (SUITE, {"written_in_this_turn": True}, "written_in_this_turn"),
        (SUITE, {"last_written_in": WritingTurn(0.0, 1.0, agreed=False)}, "written_earlier"),
        (SUITE, {"is_green": True}, "green_already"),
        (PLAN, {"current": SUITE}, "abandons_suite"),
        (Setpoint(Kind.STATEMENT, "it compiles"), {}, "not_typed"),
    ],
)
def test_a_doubted_setpoint_is_a_draft_until_the_user_says_yes(proposed, facts, doubt):
    facts = adoption.Facts(ENFORCE, AT_WORK, **facts)
    draft = adoption.decide(proposed, facts)
    assert not draft.adopted
    assert [reason.rule for reason in draft.reasons] == [doubt]

    shown = AT_WORK.with_draft(proposed.name, adoption.digest_of(proposed, {}))
    for reply, is_yes in [("yes", True), ("what else is there?", False)]:
        answered = shown.next_turn(reply, now=2.0, is_yes=is_yes).with_edited(["cart.py"])
        decision = adoption.decide(proposed, facts._replace(conversation=answered))
        assert (decision.adopted, decision.setpoint.source is Source.USER) == (is_yes, is_yes)


def test_a_yes_is_not_for_files_that_changed_after_they_were_shown():
    shown = ASKED.with_draft(SUITE.name, adoption.digest_of(SUITE, {"total.sh": "strict"}))
    agreed = shown.next_turn("yes", now=2.0, is_yes=True)
    facts = adoption.Facts(ENFORCE, agreed, files={"total.sh": "lax"}, written_in_this_turn=True)
    assert not adoption.decide(SUITE, facts).adopted


@pytest.mark.parametrize(("prompt", "source"), [("Make the cart suite pass", "user"), ("Get on with it", "agent")])
def test_a_red_suite_that_was_there_before_is_adopted_at_once(prompt, source):
    decision = adoption.decide(SUITE, adoption.Facts(ENFORCE, after(prompt)))
    assert (decision.adopted, decision.setpoint.source) == (True, source)


def test_each_part_of_a_conversation_has_its_lifetime():
    busy = AT_WORK.with_small_change(("cart.py",), 3).with_ungated(["tax.py"]).with_draft(PLAN.name, "digest")

    stopped = busy.stopped(now=2.0)
    assert (stopped.work, stopped.untold.ungated, stopped.last_stop.edited) == (Work(), (), ("cart.py",))
    assert (stopped.turn, stopped.small_change, stopped.drafts) == (busy.turn, busy.small_change, busy.drafts)

    interrupted = busy.next_turn("Wait", now=2.0, is_yes=False)
    assert (interrupted.work, interrupted.small_change) == (Work(), SmallChange())
    assert (interrupted.untold, interrupted.drafts) == (busy.untold, busy.drafts)
