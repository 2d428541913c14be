"""Which of the clients' tools edit files or run commands, and where each keeps its arguments."""

import json
from collections.abc import Iterator
from typing import Any

from mcp_setpoint.setpoint.calls import Edit, ToolCall

_SHELLS = frozenset({"bash", "shell", "run_shell_command", "run_in_terminal", "exec_command", "powershell", "monitor"})
_EDITORS = frozenset(
    {"write", "edit", "multiedit", "notebookedit", "write_file", "replace", "delete", "strreplace", "editnotebook"}
    | {"create_file", "replace_string_in_file", "multi_replace_string_in_file", "insert_edit_into_file", "editfiles"}
    | {"edit_notebook_file"}
)
_SHELL_FOLDER = ("workdir", "dir_path", "cwd")
_PATH = ("file_path", "filePath", "notebook_path", "target_notebook", "path")
_OLD = ("old_string", "oldString")
_NEW = ("new_string", "newString", "content", "contents", "new_source", "code", "newCode")
_EVERYWHERE = ("replace_all", "replaceAll", "allow_multiple")
_FILE_HEADERS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


def read_call(tool: str, arguments: Any, id: str | None) -> ToolCall:
    call = ToolCall(tool, _fields(arguments), id)
    name = tool.casefold()
    if name in _SHELLS:
        return call._replace(command=_command(call.input))
    if name in ("apply_patch", "applypatch", "patch"):
        patch = text_at(call.input, "command", "input", "patch", "patchText") or ""
        return call._replace(edits=tuple(_patch_edits(patch)) or (Edit("", None, ""),))
    if name in _EDITORS:
        return call._replace(edits=tuple(_edits(call.input)))
    return call


def folder_of(call: ToolCall) -> str:
    """Where a shell tool is asked to run its command, from the session's folder."""
    return (call.command and text_at(call.input, *_SHELL_FOLDER)) or ""


def is_harmless(client: str, call: ToolCall) -> bool:
    """Whether it can be let through unchecked. Any other server's tool could be a guarded action."""
    from mcp_setpoint.setpoint.shell.meaning import read_line

    if call.command:
        return read_line(call.command).only_reads
    is_a_servers = "_" in call.tool if client == "opencode" else call.tool.casefold().startswith("mcp")
    return not call.edits and (call.is_ours or not is_a_servers)


def text_at(fields: Any, *keys: str) -> str | None:
    """The first of these that holds a string."""
    return next((fields[key] for key in keys if isinstance(fields, dict) and isinstance(fields.get(key), str)), None)


def _fields(arguments: Any) -> dict[str, Any]:
    """Cursor sends an MCP tool's arguments as a string of JSON."""
    try:
        fields = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        fields = None
    return fields if isinstance(fields, dict) else {"input": arguments}


def _command(arguments: dict[str, Any]) -> str | None:
    if isinstance(words := arguments.get("command"), list):
        import shlex

        return shlex.join(map(str, words))
    return text_at(arguments, "command", "cmd")


def _edits(arguments: dict[str, Any]) -> Iterator[Edit]:
    """An edit whose path cannot be found has the path "", which is refused."""
    listed = next((arguments[key] for key in ("edits", "replacements", "files") if arguments.get(key)), None)
    for part in listed if isinstance(listed, list) else [{}]:
        fields = arguments | (part if isinstance(part, dict) else {"path": part})
        everywhere = any(fields.get(key) for key in _EVERYWHERE)
        yield Edit(text_at(fields, *_PATH) or "", text_at(fields, *_OLD), text_at(fields, *_NEW) or "", everywhere)


def _patch_edits(patch: str) -> Iterator[Edit]:
    files: list[tuple[str, str, list[str]]] = []
    for line in patch.split("\n"):
        if line.strip().startswith(_FILE_HEADERS):
            header, _, path = line.strip().partition(":")
            files.append((header, path.strip(), []))
        elif files:
            files[-1][2].append(line)
    for header, path, lines in files:
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line.startswith(sign)) for sign in "-+")
        yield Edit(path, None if header in ("*** Add File", "*** Delete File") else old, new)
