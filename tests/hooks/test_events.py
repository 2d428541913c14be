"""What each client's payloads come to, as events."""

import pytest

from mcp_setpoint.hooks.tool_calls import read_call


@pytest.mark.parametrize("tool", ["mcp__files__write_file", "mcp_files_read", "MCP:write", "Teleport"])
def test_another_servers_tool_or_a_new_one_may_write_unseen(tool):
    assert read_call(tool, {}, None).is_unknown


def test_tools_whose_writes_are_seen_or_that_write_nothing_are_known():
    tools = "mcp__setpoint__read_log MCP:run_evals Bash Edit apply_patch Read Grep WebFetch Agent spawn_agent plan_exit"
    assert [tool for tool in tools.split() if read_call(tool, {}, None).is_unknown] == []
