"""A user who is asked through the client, and answers long after."""

import time
from datetime import timedelta

import pytest
import time_machine
from mcp import Client
from mcp.types import ElicitResult

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("hours", "counts"), [(22, True), (48, False)])
async def test_a_late_yes_counts_or_is_to_be_asked_for_again(server, chat, hours, counts):
    async def answer(_context, _question):
        clock.shift(timedelta(hours=hours))
        return ElicitResult(action="accept", content={"confirm": True})

    arguments = {"done_when": "saving an empty form shows an error"}
    chat.says("Hello")
    chat.uses("mcp__setpoint__check_gate", arguments)
    with time_machine.travel(time.time()) as clock:
        async with Client(server, elicitation_callback=answer) as agent:
            result = await agent.call_tool("check_gate", arguments)
        is_open = chat.calls("check_gate")["open"]
    assert (is_open, "they will be asked again" in result.content[0].text) == (counts, not counts)
