"""Each client: its files, what goes in them, and what is left for the user to do."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_setpoint.clients.disk import SavedFile
from mcp_setpoint.clients.entries import DenialEntry, Entry, HookEntry, ServerEntry
from mcp_setpoint.clients.formats import ClientFile, JsonFile, PluginFile, TomlFile
from mcp_setpoint.clients.jsonc import BOM, COMMAS, COMMENTS, extensions_used
from mcp_setpoint.clients.launch import Launch
from mcp_setpoint.errors import unknown

HOOK_SECONDS = 30  # the hook gives up sooner, and then still answers
_EDITOR_FOLDER = "${workspaceFolder}"  # editors do not start servers in the project


class Events(NamedTuple):
    start: str = "SessionStart"
    prompt: str = "UserPromptSubmit"
    tool: str = "PreToolUse"
    stop: str = "Stop"


_GEMINI = Events(prompt="BeforeAgent", tool="BeforeTool", stop="AfterAgent")
_CURSOR = Events("sessionStart", "beforeSubmitPrompt", "preToolUse", "stop")


class Client(NamedTuple):
    name: str
    title: str
    programs: tuple[str, ...]
    files: tuple[ClientFile, ...]
    steps: tuple[str, ...]
    events: Events = Events()

    def unloadable(self, contents: list[SavedFile]) -> Iterator[str]:
        """What the user must take out of these, its files, before the client will load them."""
        for file, saved in zip(self.files, contents, strict=True):
            refused = file.unsupported if isinstance(file, JsonFile) else ()
            used = extensions_used((saved.content or b"").decode())
            if found := [extension for extension in used if extension in refused]:
                yield f"Remove the {' and '.join(found)} from {saved.name}: until then {self.title} does not load it."


def _program(words: list[str]) -> dict[str, Any]:
    return {"command": words[0], "args": words[1:]}


def _handler(launch: Launch, client: str) -> dict[str, Any]:
    return {"type": "command", "command": shlex.join(launch.hook(client)), "timeout": HOOK_SECONDS}


def _hooks(events: Events, handler: dict[str, Any], extra: dict[str, dict[str, Any]], *, grouped: bool) -> list[Entry]:
    return [HookEntry(event, handler | extra.get(event, {}), grouped) for event in events]


def _failing_closed(launch: Launch, client: str) -> list[Entry]:
    """Only before a tool: a broken hook must not block a prompt or trap a stop."""
    return _hooks(Events(), _handler(launch, client), {"PreToolUse": {"onFailure": "block"}}, grouped=True)


def _claude_server(launch: Launch) -> list[Entry]:
    return [ServerEntry("mcpServers", {"type": "stdio", **_program(launch.serve()), "alwaysLoad": True})]


def _claude_settings(launch: Launch) -> list[Entry]:
    """The sandbox's lists do nothing until the user switches it on."""
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", launch.home)
    return [
        *_failing_closed(launch, "claude"),
        *(DenialEntry(("permissions", "deny"), f"{tool}(/{pattern}/**)") for tool in ("Read", "Edit")),
        *(DenialEntry(("sandbox", "filesystem", kind), launch.home) for kind in ("denyRead", "denyWrite")),
    ]


def _codex_server(launch: Launch) -> ServerEntry:
    return ServerEntry("mcp_servers", {**_program(launch.serve()), "required": True})


def _codex_hooks(launch: Launch) -> list[Entry]:
    return _failing_closed(launch, "codex")


def _gemini_settings(launch: Launch) -> list[Entry]:
    handler = {"name": "setpoint", **_handler(launch, "gemini"), "timeout": HOOK_SECONDS * 1000}
    return [ServerEntry("mcpServers", _program(launch.serve())), *_hooks(_GEMINI, handler, {}, grouped=True)]


def _editor_server(table: str, launch: Launch) -> list[Entry]:
    return [ServerEntry(table, {"type": "stdio", **_program(launch.serve(_EDITOR_FOLDER))})]


def _cursor_hooks(launch: Launch) -> list[Entry]:
    """The hook counts blocked stops itself, and lets work that is making progress go on.

    No failClosed: it takes silence for a denial, and an outright "allow" may skip the user's own approval.
    """
    extra: dict[str, dict[str, Any]] = {_CURSOR.stop: {"loop_limit": None}}
    return _hooks(_CURSOR, _handler(launch, "cursor"), extra, grouped=False)


def _vscode_hooks(launch: Launch) -> list[Entry]:
    return _hooks(Events(), _handler(launch, "vscode"), {}, grouped=False)


def _opencode_settings(launch: Launch) -> list[Entry]:
    return [
        ServerEntry("mcp", {"type": "local", "command": launch.serve()}),
        DenialEntry(("permission", "external_directory"), f"{launch.home}/*", "deny"),
    ]


CLIENTS = (
    Client(
        "claude",
        "Claude Code",
        ("claude",),
        (
            JsonFile(".mcp.json", _claude_server, unsupported=(COMMENTS, COMMAS)),
            JsonFile(".claude/settings.local.json", _claude_settings, unsupported=(COMMENTS, COMMAS)),
        ),
        ("Start Claude Code here, and approve the server setpoint when it asks.",),
    ),
    Client(
        "codex",
        "Codex",
        ("codex",),
        (
            TomlFile(".codex/config.toml", _codex_server),
            JsonFile(".codex/hooks.json", _codex_hooks, unsupported=(BOM, COMMENTS, COMMAS)),
        ),
        (
            "Start Codex here, and trust the project when it asks.",
            "Type /hooks and trust the four hooks. Until you do, Codex skips them silently.",
        ),
    ),
    Client(
        "gemini",
        "Gemini CLI",
        ("gemini",),
        (JsonFile(".gemini/settings.json", _gemini_settings, unsupported=(BOM, COMMAS)),),
        ("Start Gemini CLI in this very folder, and trust it. From a subfolder it loads neither hooks nor server.",),
        _GEMINI,
    ),
    Client(
        "cursor",
        "Cursor",
        ("cursor", "cursor-agent"),
        (
            JsonFile(".cursor/mcp.json", lambda launch: _editor_server("mcpServers", launch)),
            JsonFile(".cursor/hooks.json", _cursor_hooks, blank='{\n  "version": 1\n}\n'),
        ),
        ("Open this folder in Cursor, trust it, and switch the server setpoint on in the MCP settings.",),
        _CURSOR,
    ),
    Client(
        "vscode",
        "VS Code",
        ("code", "code-insiders"),
        (
            JsonFile(".vscode/mcp.json", lambda launch: _editor_server("servers", launch)),
            JsonFile(".github/hooks/setpoint.json", _vscode_hooks),
        ),
        ("Open this folder in VS Code, trust it, and start the server setpoint from `MCP: List Servers`.",),
    ),
    Client(
        "opencode",
        "OpenCode",
        ("opencode",),
        (
            JsonFile("opencode.json", _opencode_settings, other_name="opencode.jsonc"),
            PluginFile(".opencode/plugins/setpoint.js"),
        ),
        ("Start OpenCode here; restart it if it is running.",),
    ),
)


def client_named(spelling: str) -> Client:
    """By its name or its title: `claude`, `Claude Code` and `claude-code` are one."""
    for client in CLIENTS:
        if _letters(spelling) in (client.name, _letters(client.title)):
            return client
    raise unknown("client", spelling, [client.name for client in CLIENTS])


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
