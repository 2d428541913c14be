"""Rules that hold for every tool."""

import json

import pytest
from mcp import Client, MCPError

pytestmark = pytest.mark.anyio


def nodes(schema):
    if isinstance(schema, dict | list):
        yield schema
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from nodes(child)


async def test_every_tool_has_what_clients_need(agent):
    tools = (await agent.list_tools()).tools
    assert len(tools) >= 8
    for tool in tools:
        assert tool.description
        assert tool.annotations.read_only_hint is not None
        assert tool.annotations.open_world_hint is not None
        assert tool.input_schema["type"] == tool.output_schema["type"] == "object"
        assert tool.input_schema["additionalProperties"] is False
        assert not {"anyOf", "oneOf", "allOf"} & tool.input_schema.keys()
        arrays = [n for n in nodes(tool.input_schema) if isinstance(n, dict) and n.get("type") == "array"]
        assert all("items" in array for array in arrays)
    assert len(json.dumps([[tool.name, tool.description, tool.input_schema] for tool in tools])) < 12_000


async def test_an_unknown_tool_is_an_error_of_the_protocol(server, mode):
    async with Client(server, mode=mode) as agent:
        with pytest.raises(MCPError, match="Did you mean 'run_evals'") as refusal:
            await agent.call_tool("run_eval", {})
    assert refusal.value.code == -32602


async def test_the_instructions_are_short_and_open_with_the_gate(agent):
    assert len(agent.instructions.encode()) < 2000
    assert len(opening := agent.instructions.partition("\n")[0]) <= 512
    assert "check_gate" in opening


async def test_prompts_carry_their_argument_as_text(agent):
    for name, argument in {"write_evals_first": "task", "make_suite_pass": "suite"}.items():
        prompt = await agent.get_prompt(name, {argument: "{odd} name"})
        assert "{odd} name" in prompt.messages[0].content.text


async def test_no_owner_act_is_a_tool_and_only_take_action_of_the_autonomy_tools_is_marked_as_acting(agent):
    tools = {tool.name: tool.annotations for tool in (await agent.list_tools()).tools}
    acts = {"approve", "reject", "review", "void", "settle", "promote", "demote", "reset", "apply", "token"}
    assert not acts & {word for name in tools for word in name.split("_")}
    writers = ("file_prediction", "take_action", "grade_prediction")
    assert [tools[name].destructive_hint for name in writers] == [False, True, False]
