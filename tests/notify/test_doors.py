"""The settings, the wording, the command and the server's chore."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.home.owner_files import OwnerFile, starters
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.home.resolved import notify_settings
from mcp_setpoint.home.snapshot import may_have_channels
from mcp_setpoint.rules.notify import Kind, Notice, as_text, message_of
from tests.doors import http_server
from tests.office import mcp_calls
from tests.suites import PASSPHRASE, put, set_policy

CHAT = '[channels.chat]\nsecret = "CHAT"\n'
IDLE = """
import sys, anyio
from mcp_setpoint.places import Places
from mcp_setpoint.server import backend, background
background._POLL_SECONDS = 0.001
async def main():
    with anyio.move_on_after(0.1):
        await background.keep_notifying(backend.Backend(Places()))
anyio.run(main)
print([name for name in sys.modules if "notif" in name or name in ("apprise", "sqlalchemy")])
"""


def draft_of(text):
    return check_files({"policies/notify.toml": OwnerFile(text.encode())})


def trial(cli, *flags):
    return cli("notify", "test", "--passphrase-stdin", *flags, stdin=PASSPHRASE)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('[channels.a]\nsecret = "slack://hunter2"', "name of a secret"),
        ('[channels.a]\nurl = "slack://hunter2"', "secrets.env"),
        ('console = "https://me:hunter2@example.com"', "no password"),
        ('console = "example.com"', "https://"),
        (CHAT + 'kinds = ["triped"]', "Did you mean 'tripped'?"),
        ('at_most_every = "2d"', "longer than at_most_every"),
    ],
)
def test_a_faulty_setting_is_refused_with_its_remedy_and_no_credential(text, remedy):
    [problem] = draft_of(text).problems
    assert (remedy in problem, "hunter2" in problem) == (True, False)


def test_a_channel_that_got_all_kinds_in_release_0_1_hears_of_jobs_and_one_that_lists_them_does_not():
    kinds = ["tripped", "waiting", "blocked", "review", "unattended"]
    resolved = draft_of(f"{CHAT}kinds = {kinds}").resolved
    assert Kind.JOB not in notify_settings({"policy": resolved}).channels[0].kinds
    resolved["notify"]["channels"]["chat"]["kinds"] = kinds  # as that release stored its default
    assert Kind.JOB in notify_settings({"policy": resolved}).channels[0].kinds


def test_the_starters_examples_are_valid():
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", starters()["policies/notify.toml"].content.decode())
    assert list(draft_of(text).resolved["notify"]["channels"]) == ["chat", "phone"]


@given(st.lists(st.sampled_from([*"@<>&*`[]_\r\n\0\u202e\ud800 a", "http://", "bad.com", "x" * 200])).map("".join))
def test_an_agents_words_stay_one_short_line_of_text_outside_the_title(words):
    message = message_of([Notice(Kind.BLOCKED, words, words)], None)
    line, _ = message.body.splitlines()
    assert (message.title, line.isprintable(), len(line) < 320) == ("Setpoint: An agent is blocked", True, True)
    assert not re.search(r"[@<>&*`\[\]]|://|bad\.com|\b_|_\b", line)


def test_ordinary_words_are_left_alone():
    words = "pause_campaign: the café's rate falls to 0.02 (from 5%). Then it's done."
    assert as_text(words, 100) == words


def test_notify_test_reports_each_channel_and_no_url_is_kept_or_shown(cli, places, receiver):
    put(places.home.root, "secrets.env", f"CHAT={receiver.url('chat')}\nTYPO=jsno://owner:hunter2@127.0.0.1/\n")
    set_policy(cli, places.home.root, notify=CHAT + '[channels.typo]\nsecret = "TYPO"')
    assert cli("notify", "test", "--passphrase-stdin", stdin="not the passphrase").status == 2
    tried, inbox = trial(cli, "--json"), cli("inbox")
    assert (tried.status, [it["delivered"] for it in tried.json["channels"]]) == (1, [True, False])
    assert [it["title"] for it in receiver.got("chat")] == ["Setpoint: A test"]
    assert "do not reach the channel typo. TYPO is not a URL" in inbox.out
    assert "hunter2" not in tried.out + tried.err + inbox.out + cli("audit", "export").out
    holders = [it.name for it in places.home.root.rglob("*") if it.is_file() and b"hunter2" in it.read_bytes()]
    assert holders == ["secrets.env"]


def test_without_apprise_the_inbox_gives_the_remedy(cli, places, monkeypatch):
    set_policy(cli, places.home.root, notify=CHAT)
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "'.[notify]'" in cli("inbox").out


def test_with_no_channel_the_chore_loads_nothing_and_the_command_says_what_to_add(cli, places, workspace):
    set_policy(cli, places.home.root)
    assert subprocess.check_output([sys.executable, "-c", IDLE], cwd=workspace, text=True) == "[]\n"
    assert "policies/notify.toml" in trial(cli).err


def test_a_running_server_tells_of_an_agent_that_is_blocked(cli, places, workspace, receiver):
    put(places.home.root, "secrets.env", f"CHAT={receiver.url('chat')}\n")
    set_policy(cli, places.home.root, notify=CHAT)
    with mcp_calls(places) as call:
        call("report_blocked", {"reason": "@everyone\nI need a key"})
    with http_server(workspace, "--no-auth", "--loops", "code"):
        assert receiver.reached.wait(60)
    assert receiver.got("chat")[0]["message"].startswith("Blocked in: my shop. ＠everyone I need a key")


def test_a_damaged_snapshot_does_not_silence_the_channels(places):
    assert not may_have_channels(places.home)
    put(places.home.applied, "policy.json", "[]")
    assert may_have_channels(places.home)
