"""Each client's payloads and replies. A reply has no key that it does not need: in Codex a stray one voids a denial."""

import contextlib
import json
from typing import TYPE_CHECKING, Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.hooks.event import Answer, Event

if TYPE_CHECKING:
    from mcp_setpoint.rules.calls import ToolCall

CLIENTS = ("claude", "codex", "gemini", "cursor", "vscode", "opencode")
Payload = dict[str, Any]

_KINDS = {
    **dict.fromkeys(("sessionstart",), "brief"),
    **dict.fromkeys(("userpromptsubmit", "beforeagent", "beforesubmitprompt"), "prompt"),
    **dict.fromkeys(("pretooluse", "beforetool"), "tool"),
    **dict.fromkeys(("stop", "afteragent"), "stop"),
}
_BRIEFED_AT_START = ("cursor", "vscode")  # neither documents a way to add context to a prompt
_OUTLINE_BYTES = 1 << 16
_NOT_THE_USER = ("<task-notification>", "<teammate-message", "<agent-message")


def parse_payload(received: bytes | bytearray) -> Payload:
    try:
        payload = json.loads(received.decode(errors="replace").removeprefix("\ufeff"))
    except RecursionError:
        raise SetpointError("The payload is nested too deeply to be read.", "Give simpler arguments.") from None
    except ValueError as error:
        raise _unreadable("is cut short, or is not JSON") from error
    if not isinstance(payload, dict):
        raise _unreadable("is not a JSON object")
    return payload


def _unreadable(how: str) -> SetpointError:
    return SetpointError(f"The payload {how}.", "Try again. If it recurs, the user runs `mcp-setpoint doctor`.")


def kind_of(client: str, payload: Payload) -> str | None:
    """None for an event that we do not answer. Whatever does not say what it is may be a tool call."""
    if client == "opencode":
        return _opencode_kind(payload)
    name = _event_name(payload)
    return _KINDS.get(name.casefold()) if name else "tool"


def _opencode_kind(payload: Payload) -> str | None:
    given, event = payload.get("input"), payload.get("event")
    if isinstance(given, dict) and "sessionID" in given and given.keys().isdisjoint(("tool", "callID")):
        return "prompt"
    if isinstance(event, dict) and "input" not in payload:
        return "stop" if event.get("type") == "session.idle" else None
    return "tool"


def outline_of(client: str, received: bytes | bytearray) -> Payload:
    """Stands in for a payload that cannot be read: it is a tool call, unless its first fields say what else it is."""
    fields = _first_fields(received[:_OUTLINE_BYTES].decode(errors="replace").removeprefix("\ufeff"))
    if kind_of(client, fields) == "tool" or "tool_name" in fields or "tool_input" in fields:
        return {"hook_event_name": "PreToolUse"}
    return fields


def _first_fields(text: str) -> Payload:
    """Those of the outermost object, until one is broken. An agent's text lies within a value, and is never a field."""
    decoder = json.JSONDecoder()
    fields: Payload = {}
    rest, separator = text.strip(), "{"
    with contextlib.suppress(ValueError, RecursionError, TypeError):
        while rest.startswith(separator):
            rest = rest[1:].lstrip()
            key, end = decoder.raw_decode(rest)
            fields[key] = None
            rest = rest[end:].lstrip().removeprefix(":").lstrip()
            fields[key], end = decoder.raw_decode(rest)
            rest, separator = rest[end:].lstrip(), ","
        if rest not in ("", "}"):  # the object has ended, and so was not the outermost
            return {}
    return fields


def read_event(client: str, payload: Payload) -> Event | None:
    """None for an event that is unknown, or needs no answer."""
    if client == "opencode":
        return _opencode_event(payload)
    conversation = _text(payload, "conversation_id", "session_id", "sessionId") or client
    match kind_of(client, payload):
        case "brief" if payload.get("source") == "compact" or client in _BRIEFED_AT_START:
            return Event("brief", conversation, _folder(payload))
        case "prompt":
            return _prompt(conversation, _folder(payload), _text(payload, "prompt") or "")
        case "tool" if not _event_name(payload):
            raise _unreadable("names no event")
        case "tool":
            call = _call(
                payload.get("tool_name"), payload.get("tool_input"), _text(payload, "tool_use_id", "timestamp")
            )
            return Event("tool", conversation, _folder(payload), call=call)
        case "stop" if payload.get("status", "completed") == "completed":  # not when the user has broken the turn off
            return Event("stop", conversation, _folder(payload))
    return None


def _text(fields: Any, *keys: str) -> str | None:
    """The first of these that holds a string."""
    values = map(fields.get, keys) if isinstance(fields, dict) else ()
    return next((value for value in values if isinstance(value, str)), None)


def _event_name(payload: Payload) -> str:
    return _text(payload, "hook_event_name", "hookEventName") or ""


def _folder(payload: Payload) -> str | None:
    """A wrong one is refused, since the hook's own folder could be in another workspace, with other locks."""
    folder, roots = payload.get("cwd"), payload.get("workspace_roots")
    if folder in (None, "") and roots:
        folder = roots[0] if isinstance(roots, list) else roots
    if folder is not None and (not isinstance(folder, str) or "\0" in folder):
        raise _unreadable("has a working folder that is no path")
    return folder or None


def _call(tool: Any, arguments: Any, id: str | None) -> "ToolCall":
    from mcp_setpoint.hooks.tool_calls import read_call  # a failure can be answered without it

    if not tool or not isinstance(tool, str):
        raise _unreadable("names no tool")
    return read_call(tool, arguments, id)


def _prompt(conversation: str, cwd: str | None, prompt: str) -> Event | None:
    """Gemini puts hooks' context, and the files that the user names with @, into the prompt."""
    typed = prompt.rpartition("</hook_context>")[2].partition("--- Content from referenced files ---")[0].strip()
    return None if typed.startswith(_NOT_THE_USER) else Event("prompt", conversation, cwd, typed)


def _opencode_event(payload: Payload) -> Event | None:
    """The plugin passes on the arguments of OpenCode's own hooks, with `cwd` added."""
    given, output = _object(payload, "input"), _object(payload, "output")
    properties = _object(payload, "event").get("properties")
    conversation = _text(given, "sessionID") or _text(properties, "sessionID") or "opencode"
    match _opencode_kind(payload):
        case "tool":
            call = _call(given.get("tool"), output.get("args"), _text(given, "callID"))
            return Event("tool", conversation, _folder(payload), call=call)
        case "prompt" if isinstance(parts := output.get("parts"), list):
            typed = "\n".join(text for part in parts if (text := _text(part, "text")) and not part.get("synthetic"))
            is_quoted = typed[:1] == typed[-1:] == '"'  # by `opencode run`
            return _prompt(conversation, _folder(payload), typed[1:-1] if is_quoted else typed)
        case "stop":
            return Event("stop", conversation, _folder(payload))
    return None


def _object(payload: Payload, key: str) -> Payload:
    value = payload.get(key)
    return value if isinstance(value, dict) else {}


def write_answer(client: str, payload: Payload, answer: Answer) -> Payload:
    name = _event_name(payload) or "chat.message"
    if client == "cursor":
        return _for_cursor(name, answer)
    reply: Payload = {}
    specific: Payload = {"additionalContext": answer.context} if answer.context else {}
    if answer.block and client == "vscode" and _KINDS[name.casefold()] == "tool":
        specific = {"permissionDecision": "deny", "permissionDecisionReason": answer.block}
    elif answer.block:
        (specific if client == "vscode" else reply).update(decision="block", reason=answer.block)
    if specific:
        reply["hookSpecificOutput"] = {"hookEventName": name, **specific}
    return reply | ({"systemMessage": answer.notice} if answer.notice else {})


def _for_cursor(name: str, answer: Answer) -> Payload:
    match _KINDS.get(name.casefold()):
        case "brief" if answer.context:
            return {"additional_context": answer.context}
        case "prompt":
            return {"continue": True}
        case "tool" if answer.block:
            return {"permission": "deny", "agent_message": answer.block, "user_message": answer.block}
        case "stop" if answer.block:
            return {"followup_message": answer.block}
    return {}
