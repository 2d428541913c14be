import os
import sys
import tempfile

import pytest

from mcp_setpoint.sandbox.mechanism import choose
from tests.suites import set_policy


@pytest.fixture
def confine(cli, places):
    """Puts a mechanism, and any further [evals] settings, in force. CI must have both of Linux's."""

    def confine(mechanism, more=""):
        if choose(mechanism) is None:
            assert not (os.environ.get("SETPOINT_TEST_ALL") and sys.platform == "linux"), f"{mechanism} is missing"
            pytest.skip(f"{mechanism} does not work on this machine")
        set_policy(cli, places.home.root, code=f'[evals]\nsandbox = "{mechanism}"\n{more}')

    return confine


@pytest.fixture
def elsewhere():
    """A folder that the private tmp does not cover."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield folder
