import pytest

from mcp_setpoint.home.home import Home
from mcp_setpoint.hooks.dialects import read_event
from mcp_setpoint.hooks.event import Answer
from mcp_setpoint.hooks.main import respond
from mcp_setpoint.setup.homes import set_up_home


@pytest.mark.parametrize("is_repository", [False, True])
def test_a_session_in_a_folder_that_holds_the_home_is_told_once_and_can_read(
    scratch_user, workspace, tmp_path, monkeypatch, is_repository
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = workspace if is_repository else scratch_user
    set_up_home(Home(folder / "home"))

    def hook(event, session="one", **fields):
        payload = {"session_id": session, "cwd": str(folder), "hook_event_name": event, "prompt": "hello", **fields}
        return respond("claude", read_event("claude", payload), folder / "home")

    told = hook("UserPromptSubmit")
    assert (told.block, "project's folder" in told.notice, "failed" in told.notice) == (None, True, False)
    assert hook("Stop") == hook("UserPromptSubmit") == Answer()
    assert hook("UserPromptSubmit", session="two") == told
    assert hook("PreToolUse", tool_name="Read", tool_input={"file_path": "a"}) == Answer()
    assert hook("PreToolUse", tool_name="Bash", tool_input={"command": "ls | wc -l"}) == Answer()
    assert "inside the workspace" in hook("PreToolUse", tool_name="Write", tool_input={"file_path": "a"}).block
