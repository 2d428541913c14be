"""The commands that clients run, and how to know them again in a client's files."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError

_MODULE = ["-E", "-P", "-m", "mcp_setpoint"]  # neither PYTHONPATH nor the working directory may supply code


class Launch(NamedTuple):
    python: str
    home: str
    url: str = ""  # of the team server

    def hook(self, client: str) -> list[str]:
        return [self.python, *_MODULE, "hook", client, *self._options]

    def serve(self, workspace: str | None = None) -> list[str]:
        words = [self.python, *_MODULE, "serve", *self._options]
        if workspace:
            words += ["--workspace", workspace]
        return words

    @property
    def _options(self) -> list[str]:
        options = ["--home", self.home]
        if self.url:
            options += ["--url", self.url]
        return options


def this_launch(home: Path, url: str = "") -> Launch:
    """This installation, for commands that must still work next month."""
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents[:2]):  # as uv and pipx mark theirs
        raise SetpointError(
            f"This copy runs from a throw-away environment, {sys.prefix}, and the hooks would break when it goes.",
            "Install it with `uv tool install` or `pipx install`, and connect from there.",
        )
    launch = Launch(sys.executable, str(home), url)
    for path in launch:
        if not path.isprintable() or re.search(r"\$|\{(env|file):", path):
            raise SetpointError(
                f"Clients would misread the path {path!r}.",
                "Choose a folder whose path is UTF-8, with no $, {env:, {file: or control character.",
            )
    return launch


def launch_in(entry: Any) -> Launch | None:
    """What a server's entry or a hook's handler starts, if `connect` wrote it."""
    match _without_module(_command_in(entry)):
        case [str(python), "hook", _, "--home", str(home), "--url", str(url)]:
            return Launch(python, home, url)
        case [str(python), "serve", "--home", str(home), "--url", str(url), *_]:
            return Launch(python, home, url)
        case [str(python), "hook", _, "--home", str(home)] | [str(python), "serve", "--home", str(home), *_]:
            return Launch(python, home)
    return None


def _command_in(entry: Any) -> list[Any]:
    match entry:
        case {"command": str(program), "args": list(arguments)}:
            return [program, *arguments]
        case {"command": list(words)}:
            return words
        case {"command": str(line)}:
            try:
                return shlex.split(line)
            except ValueError:
                return []
    return []


def _without_module(words: list[Any]) -> list[Any]:
    """The interpreter and our own arguments. The user may have put variables or a wrapper before them."""
    for start in range(1, len(words)):
        end = start + len(_MODULE)
        if words[start:end] == _MODULE:
            return [words[start - 1], *words[end:]]
    return []
