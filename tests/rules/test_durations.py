from datetime import UTC, datetime, timedelta

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.rules.autonomy.due import parse_due
from mcp_setpoint.rules.durations import read_duration
from mcp_setpoint.rules.evals.readme import read_metadata
from mcp_setpoint.rules.evals.settings import read_config


def policy(**texts):
    checked = check_files({f"policies/{stem}.toml": OwnerFile(text.encode()) for stem, text in texts.items()})
    if checked.problems:
        raise SetpointError(*checked.problems, "")
    return checked.resolved


def in_readme(written):
    metadata = read_metadata(f"**Timeout**: {written}")
    if metadata.fault:
        raise SetpointError(metadata.fault, "")
    return metadata.timeout


READERS = (
    in_readme,
    lambda written: read_config(f'timeout = "{written}"', "evals").timeout,
    lambda written: autonomy_policy(policy(autonomy=f'lapse.pending = "{written}"')).lapse.pending.total_seconds(),
    lambda written: read_duration(written, "--for").total_seconds(),
)


@pytest.mark.parametrize(
    ("written", "seconds"),
    {
        "500ms": 0.5,
        "2d": 172_800,
        "1h30m": 5400,
        "1H30M": 5400,
        "1.5 Hours": 5400,
        "1\xa0h 30\u202fmin": 5400,
        "1 hour and 30 minutes": 5400,
        "2 minutes, 30 seconds": 150,
        "1,800s": 1800,
        "5 MIN": 300,
        "1w": 604_800,
    }.items(),
)
def test_a_duration_means_the_same_wherever_it_is_written(written, seconds):
    assert [read(written) for read in READERS] == [seconds] * len(READERS)


@pytest.mark.parametrize(
    ("why", "spellings"),
    {
        "minutes or months": ["1M", "3 M", "1M2d"],
        "a range": ["2-3 minutes", "2 – 3 min", "30s - 1m", "2 to 3 minutes", "1m or 2m", "60/120"],
        "which part is minutes": ["1:30", "00:01:30"],
        "decimal comma": ["1,5 min", "0,500s"],
        "no length of time": ["0", "0s", "-5s"],
        "no unit": ["1m30"],
        "more than 64 characters": ["1" * 64 + "s"],
        "same unit twice": ["30s 60s"],
        "not a duration": ["soon", "3 fortnights", "1 month", "60s per step", "5m+", "1 800s", "inf"],
    }.items(),
)
def test_what_is_not_one_duration_is_refused_everywhere_with_the_cause(why, spellings):
    for written in spellings:
        for read in READERS:
            with pytest.raises(SetpointError, match=why):
                read(written)


def test_a_bare_number_is_seconds_only_for_a_time_out():
    assert in_readme("90") == read_config("timeout = 90", "evals").timeout == 90
    with pytest.raises(SetpointError, match=r"lapse\.pending: .* no unit"):
        policy(autonomy="lapse.pending = 90")


def test_an_actuators_time_out_is_seconds_or_a_duration():
    resolved = policy(actions='[actions]\na = { effects = [], timeout = "2m" }\nb = { effects = [], timeout = 120 }')
    assert [action.timeout for action in autonomy_policy(resolved).actions.values()] == [120, 120]


def test_a_stored_policy_keeps_the_meaning_that_it_was_applied_with():
    stored = policy()
    stored["autonomy"]["lapse"] |= {"pending": "1M", "owner": "30s 60s"}
    lapse = autonomy_policy(stored).lapse
    assert (lapse.pending, lapse.owner) == (timedelta(minutes=1), timedelta(seconds=90))


def test_a_prediction_is_not_due_in_what_may_be_months():
    with pytest.raises(SetpointError, match="minutes or months"):
        parse_due("1M", datetime(2030, 1, 1, tzinfo=UTC), UTC, timedelta(days=90))


@pytest.mark.parametrize("command", [("verify", "--timeout"), ("work", "shop", "--command", "true", "--for")])
def test_an_option_is_read_like_any_duration(cli, command):
    outcome = cli(*command, "1:30")
    assert (outcome.status, f"{command[-1]} cannot be '1:30'" in outcome.err) == (2, True)
