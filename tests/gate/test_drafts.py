"""What confirms a draft, and what does not."""

import time

import pytest

from tests.suites import commit, make_suite, put, set_policy

PLAN = "## Acceptance criteria\n- Saving an empty form shows an error\n"
STATEMENT = "saving an empty form shows an error"
NAMED = {"done_when": STATEMENT, "plan": "plans/p.md", "suite": "form"}


def write(chat, kind):
    chat.runs("./write-it")
    if kind == "plan":
        put(chat.root, "plans/p.md", PLAN)
    if kind == "suite":
        make_suite(chat.root, {"01": "grep saved state"}, suite="form")


def names(chat, kind="done_when"):
    return chat.calls("check_gate", **{kind: NAMED[kind]})


def is_adopted(chat, kind):
    setpoint = names(chat, kind)["setpoint"]
    return setpoint is not None and setpoint["kind"] == kind


def shows(chat, kind="done_when"):
    chat.says("Hello")
    write(chat, kind)
    assert names(chat, kind)["draft"]
    chat.stops()


@pytest.mark.parametrize("kind", NAMED)
def test_a_refused_draft_stays_one_until_the_user_says_yes(chat, kind):
    shows(chat, kind)
    assert 'ask for "yes"' in chat.says("No. That is wrong.").context
    gate = names(chat, kind)
    assert (gate["open"], '"yes"' in gate["reasons"][0]) == (False, True)
    assert chat.writes("a.py")
    assert ("until run_evals" if kind == "suite" else "said yes") in chat.says("sounds good, do it").context
    assert names(chat, kind)["setpoint"]["source"] == "user"
    assert not chat.writes("a.py")


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize("replies", [("No.", "yes"), ("What time is it?", "ok"), ("yes", "No, wait")])
def test_a_yes_counts_only_straight_after_the_draft_and_can_be_taken_back(chat, kind, replies):
    shows(chat, kind)
    for reply in replies:
        chat.says(reply)
    assert not names(chat, kind)["open"]


def test_a_yes_is_for_the_last_draft_alone(chat):
    shows(chat, "plan")
    assert names(chat)["draft"]
    chat.says("yes")
    assert not names(chat, "plan")["open"]


def test_a_yes_to_a_statement_confirms_no_plan_that_was_written_beside_it(chat):
    chat.says("Hello")
    write(chat, "plan")
    names(chat)
    chat.says("yes")
    assert not names(chat, "plan")["open"]


def test_a_yes_whose_hook_fires_twice_still_counts(chat):
    shows(chat)
    chat.says("yes")
    chat.says("yes")
    assert names(chat)["open"]


@pytest.mark.parametrize(
    ("kind", "order"),
    [("done_when", f"done = {STATEMENT}"), ("plan", "setpoint: plans/p.md"), ("suite", "make form pass")],
)
def test_the_users_own_order_confirms_even_what_they_refused(chat, kind, order):
    shows(chat, kind)
    chat.says("No")
    chat.says(order)
    assert not chat.writes("a.py")


@pytest.mark.parametrize(
    "refusal", [f'No, "{STATEMENT}" is wrong', f"No, done = {STATEMENT} is wrong", f"I never said done = {STATEMENT}"]
)
def test_a_refusal_that_quotes_the_draft_opens_nothing(chat, refusal):
    shows(chat)
    chat.says(refusal)
    for words in (STATEMENT, "an empty form shows an error", refusal):
        assert not chat.calls("check_gate", done_when=words)["open"]
    assert chat.writes("a.py")


def test_after_a_refusal_the_users_own_request_is_still_a_small_change(chat, cli):
    set_policy(cli, chat.places.home.root, code='gate.words = "explicit"')
    chat.says("Fix the empty form")
    names(chat)
    chat.says("No, just change the label")
    for words in ("empty form", "change the label"):
        assert chat.calls("check_gate", done_when=words)["setpoint"]["kind"] == "small_change"


def test_a_refusal_that_names_a_green_suite_has_not_chosen_it(chat):
    make_suite(chat.root, {"01": "true"}, suite="old")
    chat.says("Hello")
    chat.calls("run_evals", suite="old")
    assert chat.calls("check_gate", suite="old")["draft"]
    chat.says("No, old has nothing to do with it")
    assert not chat.calls("check_gate", suite="old")["open"]


def test_a_refused_replacement_for_a_suite_is_refused_in_the_next_turn_too(chat):
    put(chat.root, "plans/p.md", PLAN)
    chat.says("make shop pass")
    assert "replace" in names(chat, "plan")["draft"]["why"]
    chat.says("No")
    assert names(chat, "plan")["setpoint"]["kind"] == "suite"


@pytest.mark.parametrize("kind", ["plan", "suite"])
@pytest.mark.parametrize(
    ("replies", "opens"),
    [
        (["No, {} is wrong"], False),
        (["No", "Hm", "Well", "Tidy it up", "ok"], False),
        (["Looks good"], True),
        (["Looks good", "Now fix the form"], True),
        (["What does it test?", "Implement {}"], True),
    ],
)
def test_what_the_agent_wrote_in_an_earlier_turn_needs_a_yes(chat, kind, replies, opens):
    chat.says("Hello")
    write(chat, kind)
    for reply in replies:
        chat.stops()
        chat.says(reply.format(NAMED[kind]))
    assert is_adopted(chat, kind) == opens


def test_a_refused_plan_is_remembered_through_any_number_of_turns(chat):
    chat.says("Hello")
    write(chat, "plan")
    chat.says("No")
    for _ in range(45):
        chat.runs("./look-around")
        chat.says("ok")
    assert not names(chat, "plan")["open"]


def test_a_plan_that_the_user_wrote_between_turns_is_no_draft(chat):
    chat.says("Why does the form fail?")
    chat.runs("./look-around")
    chat.stops()
    time.sleep(0.02)  # file times are a clock tick coarse
    put(chat.root, "plans/p.md", PLAN)
    chat.says("Hello")
    assert names(chat, "plan")["open"]


@pytest.mark.parametrize("change", ["committed", "uncommitted", "a new file"])
def test_a_green_result_on_other_code_says_nothing(chat, change):
    put(chat.root, "state", "green\n")
    commit(chat.root)
    assert chat.calls("run_evals")["green"]
    put(chat.root, "bug.py" if change == "a new file" else "state", "red\n")
    if change == "committed":
        commit(chat.root)
    chat.says("Hello")
    assert chat.calls("check_gate", suite="shop")["open"]


@pytest.mark.parametrize("changed_between", [False, True])
def test_a_suite_is_green_only_if_each_eval_passed_on_this_code(chat, changed_between):
    put(chat.root, "state", "green\n")
    chat.calls("run_evals", only=["01-green"])
    if changed_between:
        put(chat.root, "state", "red\n")
    chat.calls("run_evals", only=["02-easy"])
    chat.says("Hello")
    assert chat.calls("check_gate", suite="shop")["open"] == changed_between
