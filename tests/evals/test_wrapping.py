"""What is read from the text of a script that runs tests."""

import pytest

from mcp_setpoint.rules.evals.metadata import Metadata
from mcp_setpoint.rules.evals.script import wraps_tests
from mcp_setpoint.rules.evals.wrapping import allows_failure


@pytest.mark.parametrize(
    "script",
    [".venv/bin/python -m pytest", "node --test", "bun test", "./mvnw -q test", "./gradlew :app:test", "npm -s test"],
)
def test_these_wrap_a_test_command(script):
    assert wraps_tests(script, Metadata())


@pytest.mark.parametrize("script", ["test -f a", "# pytest", "cat pytest.ini", "cargo test", "mvn spring-boot:run"])
def test_these_do_not(script):
    assert not wraps_tests(script, Metadata())


@pytest.mark.parametrize(
    "script",
    [
        "! pytest",
        "pytest || true",
        'if pytest; then fail "it passed"; fi',
        'pytest && fail "it passed"',
        'pytest || status=$?\nassert_eq "status" 1 "$status"',
        "pytest\n[ $? -eq 5 ]",
        'pytest | grep -q "1 failed"',
        "pytest --collect-only",
    ],
)
def test_these_mean_to_go_on_from_a_failure(script):
    assert allows_failure(script)


@pytest.mark.parametrize(
    "script",
    [
        "pytest",
        "pytest | tee log",
        "pytest || exit 1",
        'pytest || fail "tests"',
        "pytest || {\n  cat log\n  exit 1\n}",
        "if ! pytest; then exit 1; fi",
        "if pytest; then\n  echo PASS:1\nelse\n  echo FAIL:1\nfi",
        'pytest\nstatus=$?\nrm -f db\nexit "$status"',
        "pytest\nif [ $? -ne 0 ]; then exit 1; fi",
        "command -v pytest || exit 77\npytest",
        "if ! command -v pytest; then echo none; fi\npytest",
        "rm -f db || true\npytest",
    ],
)
def test_these_need_their_tests_to_pass(script):
    assert not allows_failure(script)
