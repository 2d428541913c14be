import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import OwnerFile, starters
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.home.resolved import declared_fleet
from mcp_setpoint.rules.fleet.fleet import ActivitySource, Fleet, Item
from mcp_setpoint.rules.fleet.frame import observe
from mcp_setpoint.rules.fleet.records import read_items

NOON = datetime(2030, 3, 1, 12, tzinfo=UTC)
LINES = ActivitySource("log.jsonl", "@", "t", "by.name", "c", "text", "inward", "error")


def checked(text):
    return check_files({"policies/fleet.toml": OwnerFile(text.encode())})


@pytest.mark.parametrize(
    "time",
    ["2030-03-01T12:00:00Z", "2030-03-01t13:00+01:00", "2030-03-01 12:00:00", 1898596800, "1898596800", 1898596800000],
)
def test_times_are_read_as_programs_write_them(time):
    line = json.dumps({"t": time, "by": {"name": 7}, "c": "a", "text": "x\u2028y"}, ensure_ascii=False)
    assert read_items(LINES, f"{line}\r\n\r\n") == [Item(NOON, "7", "a", "x\u2028y")]


def test_a_half_written_last_line_is_named():
    with pytest.raises(SetpointError, match="Line 2 is not valid JSON"):
        read_items(LINES, '{"t": 1}\n{"t": ')


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(datetime.isoformat),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)


@given(st.lists(st.fixed_dictionaries(dict.fromkeys(("t", "by", "c", "text", "inward", "error"), VALUES)), max_size=3))
def test_any_records_give_every_item_or_a_fault(records):
    try:
        items = read_items(LINES, "\n".join(map(json.dumps, records)))
    except SetpointError as error:
        fault = error.remedy
    else:
        fault = None
        assert len(items) == len(records) >= observe(Fleet(("a",)), items, NOON).items
    assert fault in (None, "Check the field mapping in fleet.toml.")


@pytest.mark.parametrize(
    ("text", "inward"),
    [
        ("Building on #4825 and #12", True),
        ("As @zion said in the previous thread", True),
        ("#12 is wrong: src/vote.py counts twice", False),
        ("Against #12: turnout fell 14% in 2024", False),
        ("A thought on bees", False),
        ("Write to a@example.com &#39;", False),
    ],
)
def test_an_item_is_self_referential_if_it_cites_other_items_and_nothing_outside(text, inward):
    assert Fleet(()).is_self_referential(Item(NOON, "", "", text)) == inward
    assert Fleet(()).is_self_referential(Item(NOON, "", "", text, not inward)) != inward


def test_the_owners_patterns_can_make_a_link_a_citation():
    fleet = declared_fleet(checked("channels = ['a']\ndrift.inside = ['https://forum\\S+']").resolved)
    assert [fleet.is_self_referential(Item(NOON, "", "", f"https://{host}/1")) for host in ("forum", "x")] == [
        True,
        False,
    ]


def test_a_path_counts_for_the_nearest_declared_area():
    fleet = Fleet(("src", "src/API/"))
    assert [fleet.channel_of(path) for path in ("./src/api/a.py", "src/apiary.py", "docs")] == ["src/API/", "src", None]


def test_both_commented_starters_are_valid():
    _, *examples = starters()["policies/fleet.toml"].content.decode().split("\n## ")
    drafts = [checked(re.sub(r"(?m)^# ?", "", example.partition("\n")[2])) for example in examples]
    assert [(draft.problems, len(declared_fleet(draft.resolved).channels)) for draft in drafts] == [([], 4)] * 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("frame = '1h'", "needs its channels"),
        ("channels = ['a', 'A']", "listed twice"),
        ("channels = ['a']\ndrift.target = 30", "drift.target"),
        ("channels = ['a']\ndrift.inside = ['(']", "not a regular expression"),
        ('channels = ["a"]\ndrift.inside = ["\\bx"]', "single quotes"),
        ("channels = ['a']\nsources = [{ file = 'log.json' }]", "full path"),
        ("channels = ['a']\nwindwo = 3", "Did you mean 'window'"),
    ],
)
def test_a_faulty_fleet_file_names_the_cause(text, said):
    assert said in checked(text).problems[0]
