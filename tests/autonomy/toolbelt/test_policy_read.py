import pytest

from mcp_setpoint.guards.commands import why_owners
from mcp_setpoint.rules.shell.meaning import read_line

PROGRAM = '[sensors.rate]\nrun = ["tools/tool"]\npath = "rate"\n'
ADDRESS = '[sensors.rate]\nurl = "http://127.0.0.1:1/{service}"\n'


@pytest.mark.parametrize(("value", "printed"), [(0, "0"), (0.5, "0.5"), (False, "false"), ("", '""')])
def test_it_prints_the_value(owner, value, printed):
    owner.apply(PROGRAM, "cat")
    taken = owner.read(rate=value)
    assert (taken.status, taken.out, taken.err) == (0, f"{printed}\n", "")
    assert owner.read("--json", rate=value).json["value"] == value


def test_a_fault_exits_1(owner):
    owner.apply(PROGRAM, "echo down >&2; exit 3")
    taken = owner.read("--json")
    assert (taken.status, taken.json["value"], taken.json["fault"]) == (
        1,
        None,
        "tools/tool exited with status 3. down",
    )


@pytest.mark.parametrize("answer", ['\\"$KEY\\"', "$KEY"])
def test_a_value_that_is_a_secret_is_masked(owner, answer):
    owner.apply(f'{PROGRAM}secrets = ["KEY"]', f'echo "{{\\"rate\\": {answer}}}"', "KEY=918273645")
    taken = owner.read("--json")
    assert (taken.json["value"], "918273645" in taken.out) == ("[KEY]", False)


def test_it_reads_what_was_applied_and_says_that_the_files_differ(owner):
    owner.apply(PROGRAM, """echo '{"rate": 1}'""")
    owner.write(f'{PROGRAM}[sensors.fresh]\nrun = ["tools/tool"]', """echo '{"rate": 2}'""")
    taken, fresh = owner.read(), owner.cli("policy", "read", "fresh")
    assert (taken.out, "unapplied changes" in taken.err) == ("1\n", True)
    assert (fresh.status, "not yet applied. Run `mcp-setpoint policy apply`" in fresh.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["rte"], "Did you mean 'rate'?"),
        (["evals"], "mcp-setpoint run"),
        (["rate"], """needs service. Add --arguments '{"service": "..."}'"""),
        (["rate", "--arguments", "{service: api}"], "not JSON"),
        (["rate", "--arguments", "[]"], "not an object"),
        (["rate", "--arguments", '{"service": NaN}'], "NaN"),
        (["rate", "--arguments", '{"service": ".."}'], "a name or a number"),
    ],
)
def test_bad_input_is_an_error_with_its_remedy(owner, words, said):
    owner.apply(ADDRESS)
    refused = owner.cli("policy", "read", *words)
    assert (refused.status, said in refused.err) == (2, True)


def test_it_needs_an_applied_policy(owner):
    assert "mcp-setpoint init" in owner.read().err


def test_the_agents_shell_may_not_run_it(places):
    line = read_line("mcp-setpoint policy read rate", str(places.workspace), {}, str(places.workspace))
    assert "is for the owner" in why_owners(line, places.home, places.workspace)
