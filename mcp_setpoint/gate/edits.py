"""Before an edit: is the file the agent's to change, and is the gate open for it?"""

import os
import zlib

from mcp_setpoint.gate.caller import Caller
from mcp_setpoint.journal import setpoints
from mcp_setpoint.rules.calls import Edit, ToolCall, lines_changed
from mcp_setpoint.rules.code_policy import GatePolicy
from mcp_setpoint.rules.gate.conversation import Conversation, joined
from mcp_setpoint.rules.gate.setpoint import Kind, defines_done
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.files import read_text

_WAYS = (
    'adopt a suite or a plan with check_gate (with no arguments it lists them); ask the user to say "done = …"; '
    "or write a plan in plans/ or evals in setpoint-evals/, which needs no gate, and show it to the user."
)
_CLOSED = (
    'The Setpoint Gate is closed: "done" is not defined for this task. For a small change (up to {files} files and '
    "{lines} lines), call check_gate with done_when set to words from the user's prompt. For more, " + _WAYS
)
_OUTGROWN = 'This is more than a small change ({files} files, {lines} lines), so "done" must be defined. Now ' + _WAYS


def pass_gate(caller: Caller, site: Site, inside: list[Edit], call: ToolCall) -> str | None:
    edits = [(edit.path, edit) for edit in inside]
    policy, code = site.policy.gate, [(path, edit) for path, edit in edits if not defines_done(path)]
    with site.journal.writing():
        before = caller.recall(site)
        after, why = _gated(site, before, code, policy, call) if code else (before, None)
        if why and policy.mode == "enforce":
            site.remember(before._replace(outgrown=after.outgrown))
            return why.format(files=policy.small_files, lines=policy.small_lines)
        paths = [path for path, _ in code]
        site.remember(
            after._replace(
                edited=joined(after.edited, paths),
                drafted=joined(after.drafted, [path for path, _ in edits if defines_done(path)]),
                ungated=joined(after.ungated, paths if why else []),
            )
        )
        if paths and (setpoint := site.setpoint()):
            setpoints.mark_edited(site.journal, site.workspace, setpoint.conversation, site.now())
    return None


def _gated(
    site: Site, conversation: Conversation, code: list[tuple[str, Edit]], policy: GatePolicy, call: ToolCall
) -> tuple[Conversation, str | None]:
    if policy.mode == "off" or conversation.suspended:
        return conversation, None
    if (setpoint := site.setpoint()) is None:
        return conversation, _CLOSED
    if setpoint.kind is not Kind.SMALL:
        return conversation, None
    counted = _mark(call, code)
    if _is_counted(counted, conversation.counted):
        return conversation._replace(counted=counted), None
    files = joined(conversation.small_files, [path for path, _ in code])
    lines = conversation.small_lines + sum(lines_changed(edit, read_text(site.workspace, path)) for path, edit in code)
    if len(files) > policy.small_files or lines > policy.small_lines:
        return conversation._replace(outgrown=True), _OUTGROWN
    return conversation._replace(small_files=files, small_lines=lines, counted=counted), None


def _mark(call: ToolCall, code: list[tuple[str, Edit]]) -> str | None:
    """Tells this call from others: by what tool it came, what it changes, and its id."""
    changes = zlib.crc32(ascii([(os.path.basename(path), edit.old, edit.new) for path, edit in code]).encode())
    return call.id and f"{'shell' if call.command else 'edit'} {changes} {call.id}"


def _is_counted(mark: str | None, last: str | None) -> bool:
    """A hook may fire twice for one call. And Codex follows a patch in the shell with the same patch as an edit."""
    if mark is None or last is None:
        return False
    tool, changes, _ = mark.split(" ", 2)
    return mark == last or (tool == "edit" and last.startswith(f"shell {changes} "))
