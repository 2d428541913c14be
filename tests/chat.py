import time
from itertools import count

import pytest

from mcp_setpoint.hooks.dialects import read_event
from mcp_setpoint.hooks.event import Answer
from mcp_setpoint.hooks.main import respond
from tests.office import mcp_calls
from tests.suites import make_suite, put


class Chat:
    """One conversation in a client: the user's prompts, and the agent's tools with the hook before each."""

    def __init__(self, places, call, id):
        self.places, self.root, self._call, self.id, self._calls = places, places.workspace, call, id, count()

    def hook(self, event, **fields):
        payload = {"session_id": self.id, "cwd": str(self.root), "hook_event_name": event, **fields}
        read = read_event("claude", payload)
        return respond("claude", read, self.places.home.root) if read else Answer()

    def says(self, prompt):
        time.sleep(0.01)  # file times are a clock tick coarse
        return self.hook("UserPromptSubmit", prompt=prompt)

    def uses(self, tool, input, **fields):
        """Why it is denied, if it is."""
        fields = {"tool_use_id": f"call-{next(self._calls)}", **fields}
        return self.hook("PreToolUse", tool_name=tool, tool_input=input, **fields).block

    def writes(self, path, text="x\n", **fields):
        if not (why := self.uses("Write", {"file_path": str(self.root / path), "content": text}, **fields)):
            put(self.root, path, text)
        return why

    def runs(self, command, **fields):
        why = self.uses("Bash", {"command": command}, **fields)
        time.sleep(0.01)
        return why

    def calls(self, tool, **arguments):
        assert not self.uses(f"mcp__setpoint__{tool}", arguments)
        result = self.sends(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def sends(self, tool, **arguments):
        """The call alone, once its hook has fired."""
        return self._call(tool, arguments)

    def stops(self, message="", **fields):
        return self.hook("Stop", last_assistant_message=message, **fields)

    def another(self):
        return Chat(self.places, self._call, f"{self.id}+")


@pytest.fixture
def chat(places):
    put(places.workspace, "state", "red\n")
    make_suite(places.workspace, {"01-green": "grep green state", "02-easy": "test -d setpoint-evals"})
    with mcp_calls(places) as call:
        yield Chat(places, call, "one")
