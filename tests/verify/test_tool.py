"""`verify_change`: the turn's base, and a long run that is polled and joined."""

import subprocess

from tests.chat import Chat
from tests.doors import PROGRAM
from tests.office import mcp_calls
from tests.suites import eventually, needs_confinement
from tests.verify.shops import names

pytestmark = needs_confinement


def test_the_turns_base_holds_uncommitted_work_and_stands_until_a_verification_passes(shop, places):
    shop.put("tests/test_draft.py", "def test_draft():\n    assert 1 == 2\n")
    shop.edit(shop.tests, "def test_total", "def unfinished_total")
    with mcp_calls(places) as call:
        chat = Chat(places, call, "one")
        chat.says("make the discount larger")
        shop.break_discount()
        chat.says("is it done?")
        report = chat.calls("verify_change")
        assert (names(report, "broken"), names(report, "failing_before")) == (["test_discount"], ["test_draft"])
        assert (report["dropped"], report["base"]) == ([], "the turn's base")
        shop.mend_discount()
        shop.put("tests/test_draft.py", "def test_draft():\n    assert 1 == 2\n\n\ndef test_added():\n    pass\n")
        assert names(chat.calls("verify_change"), "unproven") == ["test_added"]
        assert chat.runs("mcp-setpoint verify --against HEAD") is None
        chat.says("thanks")
        assert chat.calls("verify_change")["summary"] == "nothing differs from the base"


def test_a_long_run_is_polled_and_joined_and_runs_once(shop, places, scratch_user):
    signals = scratch_user / "signals"
    signals.mkdir()
    shop.set_policy('[evals]\nwritable = ["~/signals"]\n')
    waits = f"echo >>'{signals}/began'; until [ -e '{signals}/go' ]; do sleep 0.02; done"
    shop.put("tests/test_held.py", f"import os\n\n\ndef test_held():\n    os.system({waits!r})\n")
    with mcp_calls(places) as call:
        first = call("verify_change", {"wait_seconds": 0}).structured_content
        assert (first["state"], first["verdict"]) == ("running", None)
        eventually((signals / "began").exists)
        with subprocess.Popen([*PROGRAM, "verify"], cwd=shop.root, stdout=subprocess.PIPE, text=True) as joiner:
            assert "the change" in call("verify_change", {"wait_seconds": 4}).content[0].text
            (signals / "go").touch()
            assert joiner.stdout.readline().startswith("KEPT")
        assert call("verify_change", {}).structured_content["verdict"] == "kept"
    assert (signals / "began").read_text() == "\n"
