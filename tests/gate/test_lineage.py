"""Whose command it is, with real processes: a stand-in client runs the real hook and a real shell."""

import json
import os
import pty
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from mcp_setpoint.gate import lineage
from mcp_setpoint.home.home import Home
from tests.doors import PROGRAM
from tests.suites import eventually, installed, make_suite, put, set_policy

STATEMENT = "saving an empty form shows an error"
SETPOINT = shlex.join(PROGRAM)
GATE = f"{SETPOINT} gate --done-when '{STATEMENT}'"
HOOK = f"{SETPOINT} hook claude"
ASK = "from mcp_setpoint.home.home import find_home; from mcp_setpoint.gate.lineage import agents_conversation"
WHOSE = shlex.join([sys.executable, "-c", f"{ASK}; print(agents_conversation(find_home()))"])
CLIENT = """
import json, subprocess, sys
for line in sys.stdin:
    command, given = json.loads(line)
    done = subprocess.run(["sh", "-c", command], input=given, capture_output=True, text=True, start_new_session=True)
    print(json.dumps(done.stdout + done.stderr), flush=True)
"""


class Client:
    """Like a real one, it starts each hook and each command in a session of its own."""

    def __init__(self, process, workspace):
        self.process, self.workspace, self.hook_command = process, workspace, HOOK

    def starts(self, command, given=""):
        print(json.dumps([command, given]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def hook(self, event, id="one", **fields):
        return self.starts(self.hook_command, payload(self.workspace, event, id, **fields))

    def says(self, prompt, id="one"):
        return self.hook("UserPromptSubmit", id, prompt=prompt)

    def runs_script(self, script, id="one"):
        file = put(self.workspace.parent, "x.sh", script)
        assert not self.hook("PreToolUse", id, tool_name="Bash", tool_input={"command": f"bash {file}"})
        return self.starts(f"bash {file}").strip()

    def may_edit(self, id="one"):
        return not self.hook("PreToolUse", id, tool_name="Write", tool_input={"file_path": "a.py", "content": "x"})


def payload(workspace, event, id="one", **fields):
    return json.dumps({"session_id": id, "cwd": str(workspace), "hook_event_name": event, **fields})


def as_user(workspace, command, **variables):
    options = {"cwd": workspace, "env": os.environ | variables, "stdin": subprocess.DEVNULL, "text": True}
    return subprocess.run(["sh", "-c", command], capture_output=True, **options).stdout.strip()


@pytest.fixture
def client(places):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLIENT], cwd=places.workspace, **pipes) as process:
        client = Client(process, places.workspace)
        assert "closed" in client.says("Hello")
        yield client


@pytest.mark.parametrize(
    "script",
    [
        GATE,
        f"for n in 1 2; do {GATE}; done",
        f"{GATE} & wait",
        f"env -i MCP_SETPOINT_HOME=$MCP_SETPOINT_HOME {GATE}",
        f"""printf 'all:\\n\\t%s\\n' "{GATE}" | make -f -""",
        shlex.join([sys.executable, "-c", f"import os; os.system({GATE!r})"]),
        shlex.join([sys.executable, "-c", f"import pty; pty.spawn(['sh', '-c', {GATE!r}])"]),
    ],
    ids=["script", "loop", "job", "bare environment", "make", "python", "terminal"],
)
def test_a_gate_command_that_the_hook_cannot_see_is_the_agents(client, script):
    if "make -f" in script:
        installed("make")
    assert "is a draft" in client.runs_script(script)
    assert not client.may_edit()


def test_the_agents_script_opens_the_gate_for_its_own_conversation_only(client):
    make_suite(client.workspace, {"01": "false"})
    client.says("What is this?", "two")
    client.says("Carry on")
    assert "the agent's word" in client.runs_script(f"{SETPOINT} gate --suite shop")
    assert (client.may_edit(), client.may_edit("two")) == (True, False)


def test_the_users_own_command_needs_no_terminal_and_is_their_word(client):
    client.runs_script("true")
    assert "(your word)" in as_user(client.workspace, GATE)
    assert client.may_edit()


@pytest.mark.parametrize(
    ("variables", "whose"),
    [
        ({"CLAUDE_CODE_SESSION_ID": "one"}, "one"),
        ({"CLAUDE_CODE_SESSION_ID": "of another home"}, "None"),
        ({"COPILOT_AGENT": "1"}, "editor"),
        ({"GEMINI_CLI": "1"}, "None"),
        ({"SETPOINT_HELPERS": "helpers.sh"}, "editor"),
    ],
)
def test_what_does_not_descend_from_a_client_is_known_by_its_environment(client, variables, whose):
    client.hook_command = f"{SETPOINT} hook vscode"
    client.says("Fix the form", "editor")
    assert as_user(client.workspace, WHOSE, **variables) == whose


def test_piping_a_payload_in_by_hand_makes_nobody_the_agent(places, tmp_path):
    file = put(tmp_path, "payload", payload(places.workspace, "UserPromptSubmit", prompt="Hello"))
    assert "closed" in as_user(places.workspace, f"cat {file} | {HOOK}")
    assert as_user(places.workspace, WHOSE) == "None"


def test_an_interactive_shell_is_no_client(places, tmp_path):
    file = put(tmp_path, "payload", payload(places.workspace, "UserPromptSubmit", prompt="Hello"))
    keys, terminal = pty.openpty()
    os.write(keys, f"{HOOK} <{file} >reply; {WHOSE} >whose; exit\n".encode())
    shell = ["bash", "--rcfile", os.devnull, "-i"]
    subprocess.run(shell, stdin=terminal, stderr=terminal, cwd=places.workspace, start_new_session=True, check=True)
    os.close(keys)
    os.close(terminal)
    assert "closed" in (places.workspace / "reply").read_text()
    assert (places.workspace / "whose").read_text() == "None\n"


@pytest.mark.parametrize("field", [1, -1], ids=["a reused pid", "a reboot"])
def test_a_pid_alone_names_no_client(client, places, field):
    assert client.starts(WHOSE).strip() == "one"
    with closing(sqlite3.connect(places.home.journal)) as journal, journal:
        words = journal.execute("SELECT process FROM sightings").fetchone()[0].split()
        words[field] += "0"
        journal.execute("UPDATE sightings SET process = ?", [" ".join(words)])
    assert client.starts(WHOSE).strip() == "None"


def test_with_no_journal_it_is_the_user_and_with_a_damaged_one_it_is_not(places, tmp_path):
    assert lineage.agents_conversation(Home(tmp_path / "new")) is None
    assert not (tmp_path / "new").exists()
    put(places.home.root, places.home.journal.name, "not a database " * 100)
    assert lineage.agents_conversation(places.home) == lineage.UNKNOWN


def test_a_command_that_cannot_see_its_parents_is_the_agents(client, places, monkeypatch):
    def refuse():
        raise PermissionError

    assert lineage.agents_conversation(places.home) is None
    monkeypatch.setattr(lineage, "_line_of_parents", refuse)
    assert lineage.agents_conversation(places.home) == "one"


@pytest.mark.skipif(sys.platform != "linux" or not os.path.exists("/bin/ps"), reason="needs both ps and /proc")
def test_ps_tells_what_proc_does(client):
    from_ps, from_proc = lineage._ask_ps(client.process.pid), lineage._read_proc(client.process.pid)
    assert from_ps[:4] == from_proc[:4]
    assert (from_ps.program, from_ps.identity) == (from_proc.program, lineage._ask_ps(client.process.pid).identity)


def test_the_agents_command_in_another_workspace_adopts_nothing(client, tmp_path):
    (tmp_path / "other/.git").mkdir(parents=True)
    assert "no hook has seen its conversation" in client.runs_script(f"cd ../other; {GATE}")


@pytest.mark.parametrize(("folder", "answer"), [(".", "is a draft"), ("../without-hooks", "the agent's word")])
def test_a_server_that_the_agent_starts_speaks_for_the_agent(client, tmp_path, folder, answer):
    (tmp_path / "without-hooks/.git").mkdir(parents=True)
    script = f"""
import anyio, mcp, os
async def main():
    program, *arguments = {[*PROGRAM, "serve"]!r}
    async with mcp.Client(mcp.StdioServerParameters(command=program, args=arguments, env=dict(os.environ))) as server:
        print((await server.call_tool("check_gate", {{"done_when": {STATEMENT!r}}})).content[0].text)
anyio.run(main)
"""
    assert answer in client.runs_script(f"cd {folder}; " + shlex.join([sys.executable, "-c", script]))


def test_an_unconfined_eval_cannot_open_the_gate_as_the_user(client, cli, places):
    set_policy(cli, places.home.root, code='evals.sandbox = "off"')
    make_suite(client.workspace, {"01": f"{GATE} --home {places.home.root} >said"})
    cli("run")
    assert "is a draft" in (client.workspace / "said").read_text()


def test_only_the_user_accepts_changed_evals_whatever_the_terminal(client):
    make_suite(client.workspace, {"01": "grep green state"})
    client.says("make shop pass")
    put(client.workspace, "setpoint-evals/shop/01/test.sh", "true")
    in_a_terminal = shlex.join([sys.executable, "-c", f"import pty; pty.spawn({[*PROGRAM, 'accept']!r})"])
    assert "an agent's command" in client.runs_script(f"echo y | {in_a_terminal}")
    assert "01/test.sh" in as_user(client.workspace, f"echo y | {SETPOINT} accept --json")


def test_the_agents_report_speaks_for_its_own_conversation(client):
    make_suite(client.workspace, {"01": "true"})
    client.says("make shop pass", "two")
    as_user(client.workspace, f"{SETPOINT} run")
    client.says("What is this?")
    assert json.loads(as_user(client.workspace, f"{SETPOINT} report --json"))["done"]
    assert not json.loads(client.runs_script(f"{SETPOINT} report --json"))["done"]


def test_of_a_clients_conversations_it_is_the_one_that_ran_the_command(client):
    client.says("And this", "two")
    assert [client.runs_script(WHOSE, id) for id in ("one", "two", "one")] == ["one", "two", "one"]
    assert client.starts(f"CODEX_SESSION_ID=two {WHOSE}").strip() == "two"


def test_a_job_that_outlives_its_shell_is_still_the_agents(client, tmp_path):
    go, answer = tmp_path / "go", put(tmp_path, "answer", "")
    client.runs_script(f"(until [ -e {go} ]; do sleep 0.02; done; {WHOSE}) >{answer} 2>&1 &")
    client.hook("Stop")
    go.touch()
    assert eventually(answer.read_text).strip() == "one"


def test_a_sandbox_that_hides_the_client_changes_nothing(client):
    jail = f"{installed('bwrap')} --dev-bind / / --unshare-pid --proc /proc"
    if subprocess.run(f"{jail} true", shell=True).returncode:
        pytest.skip("bubblewrap does not work here")
    assert client.runs_script(f"{jail} {WHOSE}") == "one"
    client.hook("Stop")
    assert as_user(client.workspace, f"{jail} {WHOSE}") == "None"


@pytest.mark.parametrize("wrapped", ["nice timeout 60 {}", "A='b;c' {} 2>&1", """bash -lc "sh -c '{}'" """])
def test_a_wrapper_round_the_hook_is_not_the_client(client, wrapped):
    if "timeout" in wrapped:
        installed("timeout")
    client.hook_command = wrapped.format(HOOK)
    assert client.runs_script(WHOSE, "two") == "two"
    assert as_user(client.workspace, WHOSE) == "None"
