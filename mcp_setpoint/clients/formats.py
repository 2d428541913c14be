"""The kinds of file that clients keep. Each turns text into text, and raises ValueError for what it cannot read."""

import json
import re
import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import tomlkit

from mcp_setpoint.clients import jsonc
from mcp_setpoint.clients.entries import NAME, DenialEntry, Entry, ServerEntry, without
from mcp_setpoint.clients.launch import Launch, launch_in

_ANY = Launch("", "")  # servers and hooks are found by their form, whatever they start


class JsonFile(NamedTuple):
    name: str
    entries: Callable[[Launch], list[Entry]]
    blank: str = "{}\n"
    other_name: str | None = None  # used instead, where it exists
    unsupported: tuple[str, ...] = ()  # the client does not load a file that uses one of these extensions of JSON

    def launches(self, text: str) -> set[Launch]:
        data = jsonc.parse(self._object(text))
        launches = set()
        for entry in self.entries(_ANY):
            for path in entry.paths(data):
                if launch := launch_in(jsonc.value_at(data, path)):
                    launches.add(launch)
        return launches

    def connected(self, text: str, launch: Launch) -> str:
        text = self._object(text)
        wanted = self.entries(launch)
        for entry in self._written(text):
            if isinstance(entry, DenialEntry) and entry not in wanted:
                text = without(text, entry)
        for entry in wanted:
            text = entry.add(text)
        return text

    def disconnected(self, text: str) -> str:
        for entry in self._written(text):
            text = without(text, entry)
        words = text.split()
        is_blank = words == self.blank.split() or "".join(words) == "{}"
        return "" if is_blank else text

    def _written(self, text: str) -> list[Entry]:
        return [entry for launch in self.launches(text) for entry in self.entries(launch)]

    def _object(self, text: str) -> str:
        if jsonc.is_empty(text):
            return f"{text}\n{self.blank}".lstrip()
        if not isinstance(jsonc.parse(text), dict):
            raise ValueError("it does not hold a JSON object")
        return text


class TomlFile(NamedTuple):
    name: str
    server: Callable[[Launch], ServerEntry]
    other_name: None = None

    def launches(self, text: str) -> set[Launch]:
        entry = jsonc.value_at(tomllib.loads(text), (self.server(_ANY).table, NAME))
        launch = launch_in(entry)
        return {launch} if launch else set()

    def connected(self, text: str, launch: Launch) -> str:
        server = self.server(launch)
        present = server.present(tomllib.loads(text))
        if present is None:
            return self._with_new(text, server)
        changed = {key: value for key, value in server.fields.items() if present.get(key) != value}
        document: Any = tomlkit.parse(text)
        document[server.table][NAME].update(changed)
        return str(document.as_string())

    def _with_new(self, text: str, server: ServerEntry) -> str:
        table = tomlkit.dumps({server.table: {NAME: server.fields}})
        longer = f"{text}\n{table}" if text else table
        try:
            tomllib.loads(longer)
        except tomllib.TOMLDecodeError:  # the servers are in an inline table, which no header can extend
            document: Any = tomlkit.parse(text)
            document[server.table][NAME] = server.fields
            return str(document.as_string())
        return longer

    def disconnected(self, text: str) -> str:
        """Key by key: tomlkit counts the comments above the next table as part of this one."""
        table = self.server(_ANY).table
        document: Any = tomlkit.parse(text)
        for key in list(document[table][NAME]):
            del document[table][NAME][key]
        document = tomlkit.parse(re.sub(rf"(?m)\n?^\[{table}\.{NAME}\]\n", "", document.as_string()))
        document.get(table, {}).pop(NAME, None)
        return str(document.as_string())


class PluginFile(NamedTuple):
    """OpenCode's plugin, which is ours from the first line to the last."""

    name: str
    other_name: None = None

    def launches(self, text: str) -> set[Launch]:
        found = re.search(r"(?m)^const HOOK = (\[.*\]);$", text)
        if not found:
            return set()
        launch = launch_in({"command": json.loads(found[1])})
        return {launch} if launch else set()

    def connected(self, text: str, launch: Launch) -> str:
        if text.strip() and not self.launches(text):
            raise ValueError("it is a plugin that `connect` did not write, and will not overwrite")
        source = files(__package__).joinpath("opencode.js").read_text("utf-8")
        return source.replace("const HOOK = [];", f"const HOOK = {json.dumps(launch.hook('opencode'))};")

    def disconnected(self, text: str) -> str:
        return ""


ClientFile = JsonFile | TomlFile | PluginFile
