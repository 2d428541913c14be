import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.durations import read_seconds
from mcp_setpoint.rules.evals import script
from mcp_setpoint.rules.evals.run import judge
from mcp_setpoint.rules.evals.settings import Metadata, read_config, read_metadata
from mcp_setpoint.rules.evals.suite import shortest_names


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "**Duration**: ~20s (the Timeout below is a ceiling) · **Timeout**: 240s · **Isolation**: destructive",
            Metadata(240, False),
        ),
        ("**Timeout:** 5 min\r\n**Isolation:** `parallel-safe` (reads only)\r\n", Metadata(300, True)),
        ("**Isolation**: non-destructive (scratch copy)", Metadata(None, False)),
        ("**Isolation**: not parallel-safe", Metadata(None, False)),
        ("| **TIMEOUT** | 1m30s |", Metadata(90)),
        ("- Timeout: 45\n- Optional: yes", Metadata(45, optional=True)),
        ("**Expected outcome:** EXPECTED-FAIL until the queue exists", Metadata(expected_fail=True)),
        ("**Expected outcome:** PASS (was EXPECTED-FAIL)", Metadata()),
        ("<!-- **Optional**: yes -->\n```\n**Timeout**: 1s\n```", Metadata()),
    ],
)
def test_readme_metadata_is_read_as_people_write_it(text, expected):
    assert read_metadata(text) == expected


@pytest.mark.parametrize("value", ["soon", "0", "1,5 min", "3 fortnights"])
def test_an_unreadable_timeout_is_named_and_not_guessed(value):
    assert value in read_metadata(f"**Timeout**: {value}").fault


@given(
    st.integers(1, 10**6),
    st.sampled_from(["**{}**: ", "**{}:** ", "__{}__: "]),
    st.text(st.characters(exclude_characters="*_`<:|"), max_size=40),
)
def test_a_timeout_is_found_whatever_remarks_stand_around_it(seconds, key, remark):
    text = f"{key.format('Category')}{remark} · {key.format('Timeout')}{seconds}s · {remark}"
    assert read_metadata(text).timeout == seconds


@given(st.lists(st.sampled_from(["**Timeout**:", "**", "```", "\n", "1", ".", "m", ","]) | st.text(max_size=4)))
def test_any_readme_gives_a_positive_timeout_or_none(pieces):
    timeout = read_metadata("".join(pieces)).timeout
    assert timeout is None or timeout > 0


def test_thousands_are_not_decimals():
    assert read_seconds("1,800s") == 1800


@pytest.mark.parametrize(
    ("status", "last", "expected_fail", "verdict"),
    [
        (0, "", False, "PASS"),
        (77, "SKIP: no database", False, "SKIP"),
        (124, "", False, "TIMEOUT"),
        (3, "PASS:2", False, "FAIL"),
        (0, "FAIL:2", False, "FAIL"),
        (1, "TIMEOUT:30", False, "TIMEOUT"),
        (0, "FAIL: 0", False, "PASS"),
        (1, "", True, "XFAIL"),
        (0, "", True, "UPASS"),
        (124, "", True, "TIMEOUT"),
    ],
)
def test_the_worse_of_status_and_result_line_counts(status, last, expected_fail, verdict):
    assert judge(status, last, timed_out=False, expected_fail=expected_fail) == verdict


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("timout = 5", "Did you mean 'timeout'"),
        ('parallel = "yes"', "true or false"),
        ("jobs = 0", "from 1 to 256"),
        ("timeout = -1", "above 0"),
        ("[services.api]\nready = 'true'", "has no command"),
        ("[services.api]\ncomand = 'x'", "Did you mean 'command'"),
        ("timeout = ", "not valid TOML"),
    ],
)
def test_a_bad_suite_toml_names_the_file_and_the_remedy(text, said):
    with pytest.raises(SetpointError, match=rf"(?s)evals/suite\.toml.*{said}"):
        read_config(text, "evals")


def test_evals_that_share_a_folder_name_get_as_much_path_as_tells_them_apart():
    names = shortest_names(["evals/a/01", "evals/b/01", "evals/b/02", "x/evals/b/01"])
    assert sorted(names.values()) == ["02", "a/01", "evals/b/01", "x/evals/b/01"]


@pytest.mark.parametrize(
    ("text", "stub"),
    [
        ("#!/bin/bash\nset -euo pipefail\n# later\necho 'not written; sorry' >&2\nexit 1", True),
        ('source "$SETPOINT_HELPERS"\nfail "not written"', True),
        ("echo todo; exit 1", True),
        ("exit 0", False),
        ("exit 77", False),
        ("grep -q fixed app.txt || exit 1", False),
        ('echo "$(./check)"\nexit 1', False),
        ("./check && exit 0\nexit 1", False),
    ],
)
def test_only_a_script_that_does_nothing_but_fail_is_a_stub(text, stub):
    assert script.is_stub(text) is stub
