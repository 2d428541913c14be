import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.evals import script
from mcp_setpoint.rules.evals.run import judge
from mcp_setpoint.rules.evals.settings import read_config
from mcp_setpoint.rules.evals.suite import shortest_names
from mcp_setpoint.runner.environment import expand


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
        ('jobs = "4"', 'jobs cannot be "4".*without quotes'),
        ("timeout = true", "cannot be true"),
        ("timeout = nan", "not a duration"),
        ("\njobs\xa0= 4", "line 2.*a no-break space"),
        ("[services.api]\ncommand = 'npm\xa0start'", "command has a no-break space"),
        ("plan = “a.md”", "curly quotes"),
        ('plan = "a.md”\n', "curly quotes"),
        (r'plan = "docs\plan.md"', "single quotes"),
        ("timeout = 5m", "Put text in quotes"),
        ('lock = ["a",\n', "left open"),
        ("env = { V = 3.10 }", r"env\.V .* turn it into 3\.1\. Put the value in quotes"),
        ("[env]\nV = 3.10 # not V = 3.1", "in quotes"),
        *((f"env.V = {value}", r"env\.V .* in quotes") for value in ("0o755", "1_000", "+1", "1e3", '["a"]', "{}")),
        ("env.V = 2030-01-01T09:00:00Z", "in quotes"),
        *((f"env.V = '{value}'", r"env\.V .* not just a name") for value in ("${NOPE:-d}", "${A", "$$${A%/}")),
        ("[services.api]\ncommand = 'x'\nready = 'http://127.0.0.1:${PORT:-80}'", "ready .* not just a name"),
        ("env.A-B = 'x'", "cannot name a variable"),
        ("[env]\nA = 'x'\nlock = 'tests'", r"Move it above \[env\]"),
        ("[services.api]\ncommand = 'x'\nlock = ['tests']", "move it above"),
        pytest.param(f"env = {'{a = ' * 2000}1{'}' * 2000}", "nested more than", id="deep tables"),
        pytest.param(f"[{'.'.join(['jobs'] * 2000)}]", "nested more than", id="deep keys"),
        pytest.param(f"jobs = {'9' * 5000}", "too many digits", id="long number"),
    ],
)
def test_a_bad_suite_toml_names_the_file_and_the_remedy(text, said):
    with pytest.raises(SetpointError, match=rf"(?s)evals/suite\.toml.*{said}"):
        read_config(text, "evals")


@pytest.mark.parametrize(
    ("written", "arrives"),
    [
        ("${PORT}/$PORT", "80/80"),
        ("pa$$word", "pa$word"),
        ("pa$$$$word", "pa$$word"),
        ("$${NOPE:-d}", "${NOPE:-d}"),
        ("$NOPE ${NOPE} $5 ^a$", "$NOPE ${NOPE} $5 ^a$"),
    ],
)
def test_a_variable_arrives_as_the_manual_says(written, arrives):
    [(_, value)] = read_config(f"env.V = '{written}'", "evals").env
    assert expand(value, {"PORT": "80"}) == arrives


def test_a_variable_needs_no_quotes_if_it_arrives_as_it_is_written():
    config = read_config('[env]\r\nPORT = 8080\r\nRATE = 0.5 # half\r\nON = true\r\nV = "3.10"', "evals")
    assert dict(config.env) == {"PORT": "8080", "RATE": "0.5", "ON": "true", "V": "3.10"}


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"# check\rexit 1\r", "CR line ends"), ("exit 1\n".encode("utf-16-le"), "UTF-16")],
)
def test_a_script_that_bash_would_misread_is_not_started(content, said):
    assert said in script.start_fault(content)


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
