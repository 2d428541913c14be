import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import OwnerFile, starters
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.home.resolved import declared_fleet
from mcp_setpoint.rules.fleet import observation
from mcp_setpoint.rules.fleet.fleet import ActivitySource, Fleet, Item
from mcp_setpoint.rules.fleet.observation import Tally
from mcp_setpoint.rules.fleet.records import SourceReader
from mcp_setpoint.rules.fleet.times import Span

NOON = datetime(2030, 3, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
LINES = ActivitySource("log.jsonl", "@", "t", "by.name", "c", "text", "inward", "error")
LIVE = Span(NOON, HOUR, now=NOON)


def checked(text):
    return check_files({"policies/fleet.toml": OwnerFile(text.encode())})


def read(log, span=LIVE, **mapping):
    reader = SourceReader(replace(LINES, **mapping), [log], span)
    return list(reader.items()), reader.judge(written=NOON.timestamp())


def line(**fields):
    return json.dumps({"t": NOON.isoformat(), "c": "a", "text": "x"} | fields, ensure_ascii=False) + "\n"


def lines_at(*minutes):
    """From noon, with no offset."""
    return "".join(line(t=f"{NOON + timedelta(minutes=each):%Y-%m-%d %H:%M}") for each in minutes)


def observe(items, **settings):
    tally = Tally(Fleet(("a", "b"), **settings), NOON)
    tally.add(items)
    return tally.observation()


@pytest.mark.parametrize(
    "time",
    [
        *("2030-03-01T12:00:00Z", "2030-03-01t13:00+01:00", "2030-03-01 12:00:00", "20300301T120000Z"),
        *("2030-03-01\u00a012:00 GMT", "2030-03-01 07:00:00 \u22120500", "2030-03-01 12:00:00.000 +0000 UTC"),
        *(1898596800, "1898596800", 1898596800000, "1898596800.0"),
    ],
)
def test_times_are_read_as_programs_write_them(time):
    text = line(t=time, by={"name": 7.0}, text="x\u2028y").replace("\n", "\r\n\r\n")
    assert read(text) == ([Item(NOON, "7", "a", "x\u2028y")], [])


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("20300301113000", "lies in the future"),
        (20300301113000, "lies in the future"),
        ("2030030111", "lies in the future"),
        ("2030-03-01 13:30", "lies in the future"),
        ("2030-03-01T13:30Z", "lies in the future"),
        ("203003011130", "before 2000"),
        (20300301, "before 2000"),
        (47543.48, "before 2000"),
        ("0001-01-01T00:00:00Z", "before 2000"),
        ("2030-03-01", "no time of day"),
        ("2030-03-01+02:00", "Line 1 has no ISO"),
        ("2030-03-01 11:30 CET", "Line 1 has no ISO"),
        (1898596800000000, "Line 1 has no ISO"),
    ],
)
def test_a_time_that_would_be_misread_is_a_fault(time, cause):
    with pytest.raises(SetpointError, match=cause):
        read(line(t=time))


@pytest.mark.parametrize("hours_ahead", [1, 2, 5.5, 14])
def test_a_long_log_in_local_time_is_a_fault_though_some_of_it_falls_in_the_frame(hours_ahead):
    with pytest.raises(SetpointError, match=r"in the future.*`timezone`"):
        read(lines_at(*range(-3000, int(60 * hours_ahead), 5)))


def test_a_sources_timezone_places_times_that_have_no_offset():
    items, notes = read(line(t="2030-03-01 13:00") + line(t="2030-03-01 12:00Z"), timezone="Europe/Paris")
    assert ([item.at for item in items], notes) == ([NOON, NOON], [])


def test_times_that_may_be_local_and_behind_get_a_note_until_their_zone_is_given():
    assert "`timezone`" in read(lines_at(-310, -300))[1][0]
    assert read(lines_at(-310, -300), timezone="UTC")[1] == []


@pytest.mark.parametrize(
    ("minutes", "counted", "note"),
    [
        ((1, 2, 5), 3, None),
        ((-30, 10, 14), 1, None),
        ((-30, -20, 120), 2, "in the future: 1."),
        ((-30, -20, -10, 10**6, 10**7), 3, "in the future: 2."),
        ((-5000, -4000, 10**6), 0, "in the future: 1."),
        ((-30, -20, -(10**8)), 2, "before 2000: 1."),
    ],
)
def test_a_clock_that_is_a_little_fast_is_honest_and_a_stray_time_gets_a_note(minutes, counted, note):
    items, notes = read(lines_at(*minutes))
    assert observe(items).items == counted
    assert [note in each for each in notes] == ([True] if note else [])


def test_what_follows_a_replayed_frame_is_not_the_future_unless_that_is_all_there_is():
    replay = Span(NOON, HOUR, now=NOON + 99 * HOUR)
    items, notes = read(lines_at(-30, 1, 60, 120, 180), replay)
    assert (observe(items).items, notes) == (1, [])
    with pytest.raises(SetpointError, match="future of this frame"):
        read(lines_at(60, 120), replay)


@pytest.mark.parametrize(
    ("said", "inward"),
    [
        *[(said, True) for said in (True, 1, 1.0, "1.0", "true", " Yes\u00a0", "Y")],
        *[(said, False) for said in (False, 0, 0.0, -0.0, "0.0", "FALSE", "no")],
        *[(said, None) for said in (None, "", float("nan"))],
    ],
)
def test_an_items_own_word_is_read_however_it_is_spelt(said, inward):
    (item,), _ = read(line(inward=said, error=said))
    assert (item.self_referential, item.error) == (inward, bool(inward))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *[({"inward": said}, "neither true nor false") for said in (0.7, 2, "maybe", [], {"a": 1})],
        ({"c": {"name": "a"}}, "not one channel"),
        ({"c": ["a", "b"]}, "not one channel"),
        ({"text": ["x", {"body": "#1"}]}, "not text"),
    ],
)
def test_a_value_that_means_nothing_is_a_fault_that_names_its_line(fields, cause):
    with pytest.raises(SetpointError, match=f"Line 3 .*{cause}"):
        read(line() + "\n" + line(**fields))


def test_text_is_gathered_from_lists_however_nested():
    assert read(line(text=["a", None, [["b"], 3]], c=["a"]))[0] == [Item(NOON, "", "a", "a\nb\n3")]


def test_a_mapping_that_is_not_used_or_fails_on_some_items_gets_a_note():
    assert "`items` is not used" in read(line(), items="posts")[1][0]
    _, notes = read(line(body="y") + line(), text="join(' ', [text, body])")
    assert "cannot be applied: 1." in notes[0]


@pytest.mark.parametrize("rest", ["", "\n", "\n" + line()])
def test_a_half_written_line_is_named(rest):
    with pytest.raises(SetpointError, match="Line 2 is not valid JSON"):
        read(line() + '{"t": 1898596800, "c": "a"' + rest)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(datetime.isoformat),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)


@settings(max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from(("t", "by", "c", "text", "inward", "error")), VALUES), max_size=3))
def test_any_records_give_every_item_or_a_fault(records):
    try:
        items, _ = read("".join(line(**record) for record in records))
    except SetpointError:
        return
    assert len(items) == len(records) >= observe(items).items


@given(st.lists(st.tuples(st.integers(-5, 1), st.sampled_from("abc"), st.booleans()), max_size=30), st.integers(1, 9))
def test_a_window_holds_the_latest_items_in_whatever_order_they_come(drawn, window):
    items = [Item(NOON + hours * HOUR, "", channel, "", inward) for hours, channel, inward in [(0, "a", True), *drawn]]
    sample = sorted((item for item in items if item.at <= NOON), key=lambda item: item.at)[-window:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(observation, "_BATCH", 4)
        seen = observe(items, window=window)
    assert seen.drift == sum(item.self_referential for item in sample) / len(sample)
    assert seen.channels == {name: sum(item.channel == name for item in sample) for name in "ab"}


def test_stalled_agents_are_counted_by_their_plain_names_up_to_a_limit(monkeypatch):
    items = [Item(NOON - HOUR, name, "a") for name in ("ada", "bo", "zo\u00eb")] + [Item(NOON, "zoe\u0308", "a")]
    assert observe(items).stalled == 2
    monkeypatch.setattr(observation, "MOST_AGENTS", 2)
    assert observe(items).stalled is None


@pytest.mark.parametrize(
    ("text", "inward"),
    [
        ("Building on #4825 and #12", True),
        ("As @zion said in the previous thread", True),
        ("#12 is wrong: src/vote.py counts twice", False),
        ("Against #12: turnout fell 14% in 2024", False),
        ("A thought on bees", False),
        ("See the previous\u00a0thread", True),
        ("See the pre\u00advious\u2009thread", True),
        ("Building on \uff03\uff11\uff12", True),
        ("Ask @\u200bzion", True),
        ("Against #12: it takes 14\u202fms", False),
        ("Against #12: see 2024\u201101\u201131", False),
        ("See the previous\r\n  thread", True),
        ("See the previous  thread", True),
        ("See the previous\nthread: it`s odd\nand that`s all", True),
        ("See the previous\nthread on `parse()`", False),
        ("See the previous\nthread: it takes 14\nms", False),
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


@pytest.mark.parametrize(
    ("text", "inward"),
    [("So:\n>\u00a0yes", True), ("> yes\n    code", False), ("> error\nin line", True), ("Re: a\nb said", False)],
)
def test_the_owners_patterns_still_see_lines(text, inward):
    fleet = Fleet((), inside=(r"(?m)^> ", r"Re:.*said"), outside=(r"(?m)^ {4}\w", r"error.*line"))
    assert fleet.is_self_referential(Item(NOON, "", "", text)) == inward


def test_a_released_policy_may_keep_path_and_scale_beside_a_suite():
    table = "{ suite = 's', workspace = '/w', path = 'a', scale = 5 }"
    assert checked(f"channels = ['a']\nconvergence = {table}").problems == []


def test_a_path_counts_for_the_nearest_declared_area():
    fleet = Fleet(("src", "src/API/"))
    assert [fleet.channel_of(path) for path in ("./src/api/a.py", "src/apiary.py", "docs")] == ["src/API/", "src", None]


def test_a_pattern_may_be_for_a_character_that_has_a_plainer_form():
    assert Fleet((), inside=(r"№\d+",)).is_self_referential(Item(NOON, "", "", "As №12 says"))


SPELLINGS = (
    "src/caf\u00e9",
    "src/cafe\u0301",
    "SRC\\CAFE\u0301\\",
    ".\\src\\\\caf\u00e9",
    "\uff03src/./caf\u00e9\u200b\u00a0",
)


@pytest.mark.parametrize("declared", SPELLINGS)
def test_a_channel_is_the_same_in_any_form_of_unicode_and_with_either_slash(declared):
    fleet = Fleet(("src", declared))
    assert {fleet.channel_of(name) for name in (*SPELLINGS, "src\\caf\u00e9\\menu.py")} == {declared}


def test_both_commented_starters_are_valid():
    _, *examples = starters()["policies/fleet.toml"].content.decode().split("\n## ")
    drafts = [checked(re.sub(r"(?m)^# ?", "", example.partition("\n")[2])) for example in examples]
    assert [(draft.problems, len(declared_fleet(draft.resolved).channels)) for draft in drafts] == [([], 4)] * 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("frame = '1h'", "needs its channels"),
        ("channels = ['a', 'A']", "listed twice"),
        ("channels = ['\u00e9/a', 'e\u0301\\a']", "listed twice"),
        ('channels = ["src\\tests"]', "single quotes"),
        ("channels = ['a']\nsources = [{ file = '/a', timezone = 'Paris' }]", "Europe/Paris"),
        ("channels = ['a']\nconvergence.file = '/a'\ngoals = [{ file = '/a' }]", "its own `goal`"),
        ("channels = ['a']\ngoals = [{ goal = 'x' }]", "either file and path"),
        ("channels = ['a']\ngoals = [{ suite = 's', workspace = '/w', path = '@' }]", "Remove path."),
        ("channels = ['a']\ngoals = [{ suite = 's', workspace = '/w', scale = 5 }]", "Remove scale."),
        ("channels = ['a']\ndrift.target = 30", "drift.target"),
        ("channels = ['a']\ndrift.inside = ['(']", "not a regular expression"),
        ('channels = ["a"]\ndrift.inside = ["\\bx"]', "single quotes"),
        ("channels = ['a']\nsources = [{ file = 'log.json' }]", "full path"),
        ("channels = ['a']\nwindwo = 3", "Did you mean 'window'"),
    ],
)
def test_a_faulty_fleet_file_names_the_cause(text, said):
    assert said in checked(text).problems[0]
