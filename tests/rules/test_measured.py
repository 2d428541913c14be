"""How often a turn is sent back by its tests, and what stays owed."""

import pytest

from mcp_setpoint.rules import code_policy
from mcp_setpoint.rules.gate import measured
from mcp_setpoint.rules.gate.account import Account
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint
from mcp_setpoint.rules.verify import verdict

REQUEST = Setpoint(Kind.REQUEST, "add a flag")
NOTHING = Account()


def stop(account=NOTHING, code="", said="", asked="", outcome=None, **lists):
    """The decision, and the account after it."""
    findings = {kind: [verdict.Finding(id, "") for id in lists.get(kind, ())] for kind in verdict.Kind}
    found = {kind: lists.get(kind, ()) for kind in verdict.Kind}
    outcome = outcome or verdict.Judgement(findings).verdict
    facts = measured.Facts(code_policy.TestsPolicy(), account, REQUEST, outcome, found, code, True, (), asked, said)
    decision = measured.decide(facts)
    return decision, measured.remembered(facts, decision)


@pytest.mark.parametrize(("failing", "refusals"), [([2] * 9, 3), ([3, 3, 2, 2, 2, 2], 5), (range(20, 1, -1), 6)])
def test_a_broken_turn_is_sent_back_while_it_makes_progress_but_never_for_ever(failing, refusals):
    account, allowed = NOTHING, []
    for number in failing:
        decision, account = stop(account, broken=[f"t.py::t{n}" for n in range(number)])
        allowed.append(decision.allowed)
    assert allowed.index(True) == refusals


def test_a_question_ends_a_broken_turn_only_once_the_agent_has_seen_the_failures_and_done_nothing_more():
    first, account = stop(said="Anything else?", broken=["t.py::a"])
    after_a_try, _ = stop(account.opened(["a.py"], 1.0), said="Anything else?", broken=["t.py::a"])
    asking, account = stop(account, said="Shall I change the test?", broken=["t.py::a"])
    assert (first.allowed, after_a_try.allowed, asking.allowed) == (False, False, True)
    assert list(account.owed) == ["t.py::a"]


@pytest.mark.parametrize(
    ("asked", "said", "is_let_go"),
    [
        ("add a flag", "Done.", False),
        ("add a flag", "I updated the tests.", False),
        ("add a flag", "I changed the flag. All tests pass.", False),
        ("add a flag", "test_total now expects 6, since the fee is added.", True),
        ("add a fee and update the tests", "I changed the fee. All tests pass.", False),
        ("add a fee and update the tests", "Two tests now expect the fee.", True),
    ],
)
def test_a_rewritten_test_is_sent_back_unless_the_user_knows_of_it(asked, said, is_let_go):
    decision, _ = stop(asked=asked, said=said, rewritten=["tests/test_cart.py::test_total[2-3]"])
    assert decision.allowed == is_let_go


@pytest.mark.parametrize(
    ("attempts", "warning"),
    [("aaa", "stalled"), ("aba", "oscillating"), (["a", "abc"], "regressing"), (["ab", "a"], None)],
)
def test_the_watchdog_follows_tests(attempts, warning):
    account = NOTHING
    for code, failing in enumerate(attempts):
        _, account = stop(account, str(code), broken=list(failing))
    assert warning in measured.watchdog(account) if warning else measured.watchdog(account) is None


@pytest.mark.parametrize(
    ("owed", "later", "still"),
    [
        ("t.py::a", [{"failing_before": ["t.py::a", "t.py::ab"]}], ["t.py::a"]),
        ("t.py", [{"failing_before": ["t.py::a", "u.py::a"]}], ["t.py::a"]),
        ("t.py::a", [{"failing_before": ["t.py"]}], ["t.py"]),
        ("t.py::a", [{"proven": ["t.py::a"]}], []),
        ("t.py::a", [{}], []),
        ("t.py::a", [{"outcome": verdict.Verdict.UNKNOWN}], ["t.py::a"]),
        ("t.py::a", [{"dropped": ["t.py::a"]}, {}], ["t.py::a"]),
        ("t.py::a", [{"dropped": ["t.py::a"]}, {"proven": ["t.py::a"]}], []),
    ],
)
def test_a_test_is_owed_until_it_passes(owed, later, still):
    account = Account(owed={owed: False}, refusals=("owed",))
    for found in later:
        _, account = stop(account._replace(refusals=("owed",)), **found)
    assert list(account.owed) == still
