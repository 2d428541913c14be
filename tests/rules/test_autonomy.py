from datetime import UTC, datetime, timedelta
from math import exp
from zoneinfo import ZoneInfo

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.decision import Rule, decide
from mcp_setpoint.rules.autonomy.due import parse_due
from mcp_setpoint.rules.autonomy.life import LIFE, State
from mcp_setpoint.rules.autonomy.policy import Action, Effect, Policy, Promotion
from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.schemas import out_of_bounds, schema_fault
from mcp_setpoint.rules.autonomy.standing import Grade, Mark, Record, Standing, assess, is_strong, log_evidence

HIT, MISS = Mark(0.5, Grade.HIT), Mark(0.5, Grade.MISS)
PAUSE = Action(unattended={"properties": {"hours": {"maximum": 48}}})


def policy(**changes):
    return Policy(**{"actions": {"pause": PAUSE}, "promoted": {"pause": Promotion(3)}} | changes)


def test_every_state_can_be_reached_from_filing():
    first = (State.REFUSED, State.PENDING, State.CLEARED, State.OPEN)
    assert {*first, *(end for moves in LIFE.values() for end in moves.values())} == set(State)


@pytest.mark.parametrize(
    ("changes", "standing", "hours", "state", "rules"),
    [
        ({}, {"used_today": 2}, 48, "cleared", [Rule.PROMOTED]),
        ({"forbid": ("pa*",)}, {"tripped": True}, 1, "refused", [Rule.FORBIDDEN]),
        ({"unapplied": "Edited."}, {}, 1, "pending", [Rule.UNAPPLIED]),
        ({"actions": {}}, {}, 1, "pending", [Rule.UNDECLARED]),
        ({"never_promote": ("p*",)}, {}, 1, "pending", [Rule.NEVER_PROMOTABLE]),
        ({"actions": {"pause": Action((Effect.IRREVERSIBLE,))}}, {}, 1, "pending", [Rule.NEVER_PROMOTABLE]),
        ({"promoted": {}}, {}, 1, "pending", [Rule.NOT_PROMOTED]),
        ({}, {"tripped": True, "overdue": 1}, 1, "pending", [Rule.TRIPPED, Rule.OVERDUE]),
        ({}, {"unknown": 1}, 1, "pending", [Rule.UNKNOWN_ACTION]),
        ({}, {"used_today": 3}, 49, "pending", [Rule.OUT_OF_BOUNDS, Rule.CAPPED]),
        ({}, {}, "999", "pending", [Rule.OUT_OF_BOUNDS]),
    ],
)
def test_a_decision_gives_every_reason_that_applies(changes, standing, hours, state, rules):
    request = Request("pause", {"hours": hours}, "calm", 0.9, timedelta(hours=1))
    decision = decide(policy(**changes), Standing("pause", **standing), request)
    assert (decision.state, [reason.rule for reason in decision.reasons]) == (state, rules)


@pytest.mark.parametrize(
    ("decisions", "marks", "missing"),
    [
        ([True] * 9 + [False], [HIT] * 8 + [MISS] * 2, []),
        ([True] * 9, [HIT] * 4, ["owner decisions (9 of 10)", "grades (4 of 5)"]),
        ([True] * 8 + [False] * 2, [HIT] * 5, ["an approval rate of 90% (now 80%)"]),
        ([True] * 4 + [False] + [True] * 5, [HIT] * 5, ["approvals since the last rejection (4 of 5)"]),
        ([True] * 10, [HIT] * 7 + [MISS] * 3, ["a hit rate of 80% (now 70%)"]),
        ([True] * 10, [HIT] * 4 + [MISS], ["grades since the last miss or dispute (4 of 5)"]),
    ],
)
def test_eligibility_says_exactly_what_is_missing(decisions, marks, missing):
    standing = Standing("pause", Record(tuple(decisions), tuple(marks)))
    assert list(assess(policy(), standing).missing) == missing


@pytest.mark.parametrize(
    ("bound", "within", "outside"),
    [
        ({"not": {"pattern": "prod"}}, "test", ["prod"]),
        ({"if": {"pattern": "^prod"}, "then": False}, "test", ["prod"]),
        ({"oneOf": [{"pattern": "prod"}, {}]}, "test", ["prod"]),
        ({"anyOf": [{"type": "number", "maximum": 48}, {"const": "auto"}]}, "auto", "999"),
        ({"type": ["number", "string"], "maximum": 48}, 48, "999"),
        ({"$ref": "#"}, {}, "x"),
        ({"maxProperties": 1}, {"a": 1}, [1, 2]),
        ({"additionalProperties": False}, {}, "x"),
        ({"contains": {"const": 1}}, [1], "x"),
        ({"prefixItems": [{"const": 1}]}, [1], "x"),
        ({"format": "email"}, "a@example.com", ["junk"]),
    ],
)
def test_a_value_of_another_type_gets_past_no_bound(bound, within, outside):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": {"x": bound}}
    assert (schema_fault(schema), out_of_bounds(schema, {"x": within})) == (None, None)
    assert out_of_bounds(schema, {"x": outside})


@pytest.mark.parametrize("name", ["uri", "date-time", "emial"])
def test_a_format_that_nothing_checks_is_refused(name):
    assert "is not checked" in schema_fault({"properties": {"x": {"format": name}}})


def test_no_data_is_not_zero_and_always_saying_half_scores_a_quarter():
    assert (Record().brier, Record().hit_rate, Record().approval_rate) == (None, None, None)
    assert Record(marks=(HIT, MISS, HIT)).brier == 0.25


@pytest.mark.parametrize("hits", [0, 5, 20, 60])
def test_evidence_on_a_perfect_record_matches_its_closed_form(hits):
    exact = (1 - 0.8 ** (hits + 1)) / ((hits + 1) * 0.2 * 0.8**hits)
    assert exp(log_evidence(hits, hits, 0.8)) == pytest.approx(exact, rel=1e-3)


def test_a_long_record_is_strong_only_above_the_required_rate():
    assert [is_strong(hits, 100_000, 0.8) for hits in (70_000, 80_000, 82_000)] == [False, False, True]


def due(text):
    return parse_due(text, datetime(2030, 1, 1, tzinfo=UTC), ZoneInfo("Europe/Paris"), timedelta(days=30))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1h30m", timedelta(minutes=90)),
        (" 7 Days ", timedelta(days=7)),
        ("2030-01-02T09:00:00-05:00", datetime(2030, 1, 2, 14, tzinfo=UTC)),
        ("2030-01-02 09:00", datetime(2030, 1, 2, 8, tzinfo=UTC)),
        ("2030-01-02", datetime(2030, 1, 2, 22, 59, 59, tzinfo=UTC)),
    ],
)
def test_due_is_a_duration_or_a_time(text, expected):
    assert due(text) == expected


@pytest.mark.parametrize("text", ["", "0s", "-1h", "12", "1 month", "31d", "999999999w", "0001-01-01"])
def test_a_due_that_is_past_far_or_unreadable_is_refused(text):
    with pytest.raises(SetpointError, match="due time"):
        due(text)
