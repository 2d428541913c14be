"""A call is answered for the conversation that made it, or not at all."""

import pytest

from tests.suites import make_suite, needs_confinement

pytestmark = needs_confinement
SHOP, OTHER = "setpoint-evals/shop", "setpoint-evals/other"


@pytest.fixture
def other(chat):
    """A second conversation on the same server, with a suite of its own that is green."""
    make_suite(chat.root, {"01": "test -e state"}, suite="other")
    chat.says("make shop pass")
    other = chat.another()
    other.says("make other pass")
    return other


@pytest.mark.parametrize("tool", ["run_evals", "get_report", "check_gate", "verify_change"])
def test_two_calls_that_cannot_be_told_apart_are_both_refused(chat, other, tool):
    for each in (chat, other):
        each.uses(f"mcp__setpoint__{tool}", {})
    for result in (chat.sends(tool), other.sends(tool)):
        assert (result.is_error, "no telling which is yours" in result.content[0].text) == (True, True)


def test_each_gets_its_own_when_it_calls_again_even_before_the_other_is_refused(chat, other):
    for each in (chat, other):
        each.uses("mcp__setpoint__run_evals", {})
    assert chat.sends("run_evals").is_error
    assert chat.calls("run_evals")["suite"] == SHOP
    assert other.sends("run_evals").is_error
    assert other.calls("run_evals")["suite"] == OTHER


def test_conversations_on_one_suite_are_both_answered(chat):
    both = (chat, chat.another())
    for each in both:
        each.says("make shop pass")
        each.uses("mcp__setpoint__check_gate", {})
    assert [each.sends("check_gate").structured_content["open"] for each in both] == [True, True]


def test_a_server_takes_only_the_claim_of_its_own_client(chat, other, monkeypatch):
    for each in (chat, other):
        each.uses("mcp__setpoint__run_evals", {})
    monkeypatch.setattr("mcp_setpoint.gate.claims.clients_conversations", lambda journal: {chat.id})
    assert chat.sends("run_evals").structured_content["suite"] == SHOP
