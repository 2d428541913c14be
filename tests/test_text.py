import pytest

from mcp_setpoint.text import percent


@pytest.mark.parametrize(
    ("share", "shown"),
    [(0, "0%"), (1, "100%"), (0.8, "80%"), (0.999, "99.9%"), (0.004, "0.4%"), (1 - 1e-12, "over 99.9999%")],
)
def test_a_share_is_never_rounded_to_all_or_none(share, shown):
    assert percent(share) == shown
