"""Before a shell command or another tool: is it the owner's, or an action that needs a clearance?"""

from fnmatch import fnmatchcase

from mcp_setpoint.home.snapshot import Guards, read_guards
from mcp_setpoint.loops.turn.caller import Caller
from mcp_setpoint.setpoint.calls import CLAIMED_TOOLS, ToolCall, plain_name


def why_not_call(caller: Caller, call: ToolCall) -> str | None:
    """A clearance is spent last, so that no other refusal wastes it."""
    for name in filter(call.tool.endswith, CLAIMED_TOOLS):
        with caller.site() as site:
            site.leave_claim(name, call.input)
            if not site.recall():  # the hooks were installed in mid-conversation
                site.remember(caller.recall(site))
    guards = read_guards(caller.home)
    if team := caller.team:
        guards = guards.plus(team.guards())
    if call.edits:
        from mcp_setpoint.loops.turn.editing import why_not_edit

        if why := why_not_edit(caller, call, guards):
            return why
    needs = {} if call.is_ours else _tool_needs(call, guards)
    if call.command:
        from mcp_setpoint.loops.turn.commanding import command_needs, why_not_run

        if why := why_not_run(caller, call.command, guards):
            return why
        needs |= command_needs(call.command, guards)
    if not needs:
        return None
    from mcp_setpoint.loops.turn.clearing import why_not_cleared

    return why_not_cleared(caller, call, needs)


def _tool_needs(call: ToolCall, guards: Guards) -> dict[str, dict[str, object]]:
    tool = plain_name(call.tool)
    named = [name for name, patterns in guards.tools.items() if any(fnmatchcase(tool, plain_name(p)) for p in patterns)]
    return {name: {"tool": call.tool, "input": call.input} for name in named}
