import anyio
import pytest

from mcp_setpoint.autonomy.toolbelt.actuators import act
from mcp_setpoint.autonomy.toolbelt.secrets import require_declared
from mcp_setpoint.autonomy.toolbelt.toolbelt import open_toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.home.snapshot import read_snapshot
from mcp_setpoint.rules.autonomy.contact import Contact
from mcp_setpoint.rules.autonomy.policy import Action
from tests.suites import PASSPHRASE

ACTION = '[actions.pause]\neffects = []\nrun = ["tools/tool"]\n'
SECRETS = "KEY=k3y-0123\nOTHER=0ther-0123\nCHAT_URL=json://127.0.0.1/t0ken\n"


def outcome_of(owner, action=None):
    snapshot = read_snapshot(owner.home)
    action = action or autonomy_policy(snapshot["policy"]).actions["pause"]
    return anyio.run(act, open_toolbelt(owner.home, snapshot), action, {}, "p-1")


def is_stopped(script, run=("tools/tool",)):
    try:
        require_declared(Contact(run=run), {"KEY": "k3y", "PATH": "/bin"}, {"tools/tool": OwnerFile(script.encode())})
    except SetpointError:
        return True
    return False


def test_a_program_gets_only_what_it_declares_and_the_path(owner):
    owner.apply(f'{ACTION}secrets = ["KEY"]', 'env; echo "$PATH" | tr : " "', f"{SECRETS}PATH=/bin:/usr/bin:/mine\n")
    ended = outcome_of(owner)
    assert (ended.acted, ended.ran) == (True, True)
    assert {"KEY=[KEY]", "/bin /usr/bin /mine"} <= set(ended.output.splitlines())
    assert ("OTHER" in ended.output, "CHAT_URL" in ended.output) == (False, False)


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        ("", 'secrets = ["KEY"]'),
        ('secrets = ["OTHER"]', 'secrets = ["OTHER", "KEY"]'),
        ('secrets = ["KEY", "ABSENT"]', "ABSENT=..."),
    ],
)
def test_a_program_that_would_go_without_a_secret_is_not_started(owner, tmp_path, declared, said):
    owner.apply(ACTION + declared, f'touch {tmp_path}/started; echo "$KEY"', SECRETS)
    ended = outcome_of(owner)
    assert (ended.acted, ended.ran, said in ended.output, (tmp_path / "started").exists()) == (
        False,
        False,
        True,
        False,
    )
    checked = owner.cli("policy", "check")
    assert (checked.status, said in checked.err, "actions.pause" in checked.err) == (0, True, True)


def test_applying_and_doctor_give_the_line_to_add(owner):
    assert owner.cli("init", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    owner.write(ACTION, 'echo "$KEY"', SECRETS)
    applied = owner.cli("policy", "apply", "--json", "--passphrase-stdin", stdin=PASSPHRASE)
    (finding,) = owner.doctors_findings()
    assert (bool(applied.json["digest"]), 'secrets = ["KEY"]' in applied.err) == (True, True)
    assert (finding["state"], 'secrets = ["KEY"]' in finding["remedy"]) == ("problem", True)


def test_a_program_that_cannot_start_has_not_run(owner):
    owner.apply(ACTION)
    assert outcome_of(owner, Action(run=("no-such-program",))).ran is False


@pytest.mark.parametrize(
    "script",
    [
        *("echo $KEY", "echo ${KEY-none}", 'echo "a # $KEY"', "echo ${#KEY}", "curl -H key:$KEY # send it"),
        *('KEY = os.environ["KEY"]', "process.env.KEY", "KEY=${KEY:-x}", "echo $KEY\nKEY=x"),
        *("case $1 in\n/*) echo $KEY ;;\n*/) ;;\nesac", 'subprocess.run("""curl $KEY""")', "docker run -e KEY x"),
    ],
)
def test_a_script_that_uses_a_secret_names_it(script):
    assert is_stopped(script)


@pytest.mark.parametrize(
    "script",
    [
        *("echo $KEYS $MY_KEY $key MONKEY", "echo $PATH", "# needs no KEY", "echo 'a' # nor a KEY", "  // KEY"),
        *("curl -H 'X-API-KEY: 1' -H 'KEY-ID: 1'", "KEY=$(date)\necho $KEY", '#!/bin/python\n"""No KEY."""'),
        *("/*\n * No KEY.\n */", "\x7fELF\0a KEY b\0"),
    ],
)
def test_an_honest_script_is_not_stopped(script):
    assert not is_stopped(script)


def test_the_words_of_run_and_the_scripts_that_they_name_count(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\necho $KEY")
    (tmp_path / "log").write_text("KEY")
    assert is_stopped("", ("sh", "-c", "echo $KEY"))
    assert is_stopped("echo $KEY", ("sh", "./tools/tool"))
    assert is_stopped("echo $KEY", ("sh", "-c", "tools/tool|cat"))
    assert is_stopped("", (str(tmp_path / "script"),))
    assert not is_stopped("echo $KEY", ("tail", str(tmp_path / "log")))


def test_a_secret_is_masked_before_an_answer_is_cut(owner):
    script = """head -c 999000 /dev/zero | tr '\\0' ' '; yes "$KEY" | tr -d '\\n' | head -c 900000"""
    owner.apply(f'{ACTION}secrets = ["KEY"]', script, f"KEY=k3y-{'x' * 2001}")
    ended = outcome_of(owner)
    assert (ended.acted, "k3y" in ended.output) == (True, False)
