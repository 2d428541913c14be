"""Values in a policy that a library would otherwise find fault with only when they are used."""

import zoneinfo

import pytest

from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.home.resolved import autonomy_policy

WITH_A_PATH = {
    "actions": '[sensors.rate]\nurl = "http://127.0.0.1/"\npath = "{}"',
    "fleet": 'channels = ["a"]\n[[sources]]\nfile = "/items.json"\ntext = "{}"',
}


def checked(stem, text):
    return check_files({f"policies/{stem}.toml": OwnerFile(text.encode())})


@pytest.mark.parametrize("stem", WITH_A_PATH)
@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("lenght(v)", "Did you mean 'length'?"),
        ("a[?b > `1`].{n: sort_by(c, &lenght(d))}", "Did you mean 'length'?"),
        ("length(a, b)", "takes 1 argument, not 2"),
        ("not_null()", "takes 1 argument or more, not 0"),
        ("max_by(a, b)", "Write & before it"),
        ("a[::0]", "step is 0"),
        ("(" * 499, "is not JMESPath"),
        ("not_null(a[1:], max_by(b, &c).d, `[1]`, length)", None),
    ],
    ids=range(8),
)
def test_a_path_that_could_never_work_is_refused(stem, path, fault):
    problems = checked(stem, WITH_A_PATH[stem].replace("{}", path)).problems
    assert [fault in problem for problem in problems] == ([True] if fault else [])


def test_a_time_zone_needs_no_data_from_the_system():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        resolved = checked("autonomy", 'timezone = "Europe/Paris"').resolved
        assert autonomy_policy(resolved).timezone.key == "Europe/Paris"
    finally:
        zoneinfo.reset_tzpath()
