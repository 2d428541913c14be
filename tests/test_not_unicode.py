"""A name that is not UTF-8, or half an emoji, gets the right answer at every door."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.home.home import Home
from mcp_setpoint.hooks.event import Hook
from mcp_setpoint.hooks.main import reply_to
from mcp_setpoint.journal import repositories
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.text import as_named, as_unicode, unicode_json
from tests.doors import PROGRAM
from tests.suites import PASSPHRASE, commit, make_suite, needs_confinement, put, set_policy, verdicts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
CAFE, SHOWN, HALF = "caf\udce9", r"caf\xe9", "\ud83d"
SUITE = f"setpoint-evals/{SHOWN}"
PIECES = ["a", "é", "😀", "\\", "\\ud83d", "\udce9", "\ufdd0", "d83d", '"']
TEXTS = st.lists(st.sampled_from([*PIECES, HALF + " "])).map("".join)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Its path, its branch, a variable, a suite, an eval and a file all have the name."""
    root = tmp_path / CAFE
    subprocess.run(["git", "init", "-q", "-b", CAFE, root], check=True)
    monkeypatch.setenv("FILE", f"{CAFE}.txt")
    put(root, f"{CAFE}.txt", "red\n")
    make_suite(root, {CAFE: 'grep green "$FILE"'}, suite=CAFE)
    commit(root)
    return root


def strictly(reply):
    """As a client in another language reads it."""
    value = json.loads(reply)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def hook(places, event, **fields):
    payload = {"session_id": HALF + CAFE, "cwd": str(places.workspace), "hook_event_name": event, **fields}
    return strictly(reply_to(Hook("codex", places.home.root, None, None), json.dumps(payload).encode()) or "{}")


def shell(places, command):
    return hook(places, "PreToolUse", tool_name="Bash", tool_input={"command": command}).get("reason")


def test_the_journal_gives_back_any_text(tmp_path):
    @given(TEXTS)
    def check(text):
        assert journal.query("SELECT ?1, instr(?1 || '/x', ?1 || '/')", text) == [(text, 1)]

    with Journal(Home(tmp_path / "home")) as journal:
        check()


@given(TEXTS)
def test_json_loses_nothing_but_what_is_not_unicode(text):
    assert strictly(unicode_json(json.dumps(text))) == text.replace(HALF, "\ufffd").replace("\udce9", r"\xe9")


def test_a_name_is_found_again_from_how_it_is_shown():
    assert (as_unicode(f"é/{CAFE}"), as_named(f"é/{SHOWN}")) == (f"é/{SHOWN}", f"é/{CAFE}")


@needs_confinement
def test_the_commands(cli, workspace, tmp_path):
    put(workspace, f"plans/{CAFE}.md", "## Acceptance criteria\n- The shop lists its mugs\n")
    assert cli("gate", "--plan", f"plans/{SHOWN}.md", "--json").json["setpoint"]["name"] == f"plans/{SHOWN}.md"
    refused = cli("new", "mugs", "--plan", f"plans/{CAFE}.md")
    assert (refused.status, f"'plans/{SHOWN}.md' is not UTF-8" in refused.err) == (2, True)
    assert not (workspace / "setpoint-evals/mugs").exists()

    assert [each["suite"] for each in strictly(cli("list", "--json").out)["evals"]] == [SUITE]
    red = cli("run", SHOWN, "--only", CAFE, "--json", "--junit", tmp_path / "run.xml")
    assert verdicts(strictly(red.out)) == {SHOWN: "FAIL"}
    assert f'name="{SHOWN}"' in (tmp_path / "run.xml").read_text()

    assert cli("work", CAFE, "--command", f"echo green > {CAFE}.txt").out.startswith(f"DONE {SUITE} ")
    cli("summary", "--markdown", tmp_path / "job.md")
    assert f"{SHOWN}.txt" in (tmp_path / "job.md").read_text()


@needs_confinement
def test_the_server_over_stdio(workspace):
    def ask(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin)
        return strictly(server.stdout.readline())["result"]

    def call(tool, **arguments):
        return ask("tools/call", name=tool, arguments=arguments)["structuredContent"]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*PROGRAM, "serve"], cwd=workspace, **pipes) as server:
        ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "test", "version": "1"})
        assert call("check_gate", done_when=f"the form saves {HALF}")["setpoint"]["name"] == "the form saves \ufffd"
        assert call("check_gate", suite=CAFE)["setpoint"]["name"] == SUITE
        assert verdicts(call("run_evals", only=[SHOWN])) == {SHOWN: "FAIL"}
        put(workspace, f"{CAFE}.txt", "green\n")
        assert call("get_report")["stale_files"] == [f"{SHOWN}.txt"]
        assert call("read_log", eval=SHOWN)["eval"] == SHOWN


@pytest.mark.parametrize("order", [f"make {CAFE} pass", f"make {SHOWN} pass", f"setpoint: {SHOWN}"], ids=range(3))
def test_a_suite_is_ordered_and_locked(places, order):
    assert hook(places, "UserPromptSubmit", prompt=order)["systemMessage"].endswith(SUITE)
    assert shell(places, f"rm -r setpoint-evals/{CAFE}/{CAFE}").startswith(f"{SUITE}/{SHOWN} is locked")
    assert not shell(places, f"cat {HALF}*; echo x > {HALF}")


def test_a_worktree_is_guarded(places, workspace):
    subprocess.run(["git", "worktree", "add", "-q", f"../{CAFE}-2"], cwd=workspace, check=True)
    hook(places, "UserPromptSubmit", prompt=f"setpoint: {SHOWN}")
    assert "is locked" in shell(places, f"rm ../{CAFE}-2/setpoint-evals/*/*/test.sh")


@needs_confinement
def test_a_turn_gets_its_receipt(places, workspace, cli):
    put(workspace, "cart.py", "TAX = 1\n")
    put(workspace, f"test_{CAFE}.py", "import cart\n\n\ndef test_tax():\n    assert cart.TAX == 2\n")
    commit(workspace)
    with Journal(places.home) as journal:  # pytest's own cache cannot hold the name
        command = f"{sys.executable} -m pytest -p no:cacheprovider -p no:hypothesispytest -p no:anyio"
        repositories.record(journal, workspace, repositories.Consent(verifies_turns=True, commands=(command,)))
    hook(places, "UserPromptSubmit", prompt=f"done = the tax is 2 {HALF}")
    assert not shell(places, "./mend")
    put(workspace, "cart.py", "TAX = 1 + 1\n")
    assert "the tax is 2 \ufffd" in hook(places, "Stop", last_assistant_message=HALF)["reason"]
    receipt = hook(places, "Stop")["systemMessage"]
    assert ("PROVEN" in receipt, f"test_{SHOWN}.py::test_tax" in receipt) == (True, True)
    assert strictly(cli("history", "--json").out)["receipts"][0]["done_meant"] == "the tax is 2 \ufffd"


def test_a_command_is_cleared_as_its_denial_spells_it(places, cli, chat):
    set_policy(cli, places.home.root, actions='[actions.push]\neffects = []\ncommands = ["git push*"]')
    line = f"git push origin {CAFE} # {HALF}"
    arguments, _ = json.JSONDecoder().raw_decode(shell(places, line).partition(" arguments ")[2])
    asked = {"outcome": "it arrives", "due": "1h", "probability": 0.9}
    id = chat.calls("file_prediction", action_type="push", arguments=arguments, **asked)["id"]
    cli("approve", id, "--passphrase-stdin", stdin=PASSPHRASE)
    assert not shell(places, line)
