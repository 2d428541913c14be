"""The real test runners, for tests that need one."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.suites import installed


def node_modules():
    """A folder with vitest, jest and bun. Without it the test skips, except where CI has installed them all."""
    installed("node")
    folder = Path(os.environ.get("SETPOINT_TEST_RUNNERS") or Path(sys.prefix, "runners"), "node_modules")
    if not (folder / ".bin").is_dir():
        stop = pytest.fail if os.environ.get("SETPOINT_TEST_ALL") else pytest.skip
        stop(f"vitest, jest and bun are not in {folder}; .ci/run installs them")
    return folder


def go_environment():
    """Variables for Go, with one build cache for all tests: an empty one costs many seconds."""
    installed("go")
    cache = Path(tempfile.gettempdir(), f"setpoint-tests-go-{os.getuid()}")
    return {"GOCACHE": str(cache), "GOFLAGS": "", "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
