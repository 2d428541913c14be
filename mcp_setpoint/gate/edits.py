"""Before an edit in the workspace: gather what the gate's rule needs, and remember what it decides."""

import os

from mcp_setpoint.errors import LimitError
from mcp_setpoint.gate.caller import Caller
from mcp_setpoint.journal import setpoints
from mcp_setpoint.rules.calls import Edit, ToolCall, lines_changed
from mcp_setpoint.rules.gate.edits import Facts, call_mark, decide, denial, depends_on_size, remembered
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.files import read_whole


def why_gate_denies(caller: Caller, site: Site, edits: list[Edit], call: ToolCall) -> str | None:
    """Each edit's path is from the workspace."""
    policy = site.policy.gate
    uncounted = ""
    with site.journal.writing():
        caller.keep_setpoint(site)
        facts = Facts(policy, caller.recall(site), site.setpoint(), tuple(edit.path for edit in edits))
        if depends_on_size(facts):
            code = [edit for edit in edits if edit.path in facts.code]
            try:
                lines = sum(_lines_in(site, edit) for edit in code)
            except LimitError as error:
                lines, uncounted = policy.small_lines + 1, f"The edit's lines cannot be counted: {error.problem} "
            facts = facts._replace(lines=lines, call=_mark_of(call, code))
        decision = decide(facts)
        site.remember(remembered(facts, decision))
        if not decision.allowed:
            return uncounted + denial(decision.rule, policy)
        if facts.code and facts.setpoint:
            setpoints.mark_edited(site.journal, site.workspace, facts.setpoint.conversation, site.now())
    return None


def _lines_in(site: Site, edit: Edit) -> int:
    needs_content = edit.old is None or edit.everywhere
    return lines_changed(edit, read_whole(site.workspace, edit.path) if needs_content else "")


def _mark_of(call: ToolCall, edits: list[Edit]) -> str | None:
    import zlib  # only a small change needs it

    if not call.id:
        return None
    changes = [(os.path.basename(edit.path), edit.old, edit.new) for edit in edits]
    return call_mark(call.id, zlib.crc32(ascii(changes).encode()), through_shell=bool(call.command))
