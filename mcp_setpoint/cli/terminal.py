"""The terminal: asking a question there, and opening the owner's editor.

asyncio turns Ctrl-C into a cancellation, which a blocking prompt would never see.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from mcp_setpoint.errors import SetpointError


@contextmanager
def interruptible() -> Iterator[None]:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def confirm(question: str, *, default: bool = False) -> bool:
    with interruptible():
        return typer.confirm(question, default=default, err=True)


def open_in_editor(path: Path, *, share_stdin: bool) -> None:
    """As with git, the variable is a shell command, so it may hold flags. The path is only ever an argument."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if editor == "vi" and not (share_stdin and sys.stdin.isatty()):
        raise SetpointError("There is no terminal for vi.", f"Edit {path}, then run `mcp-setpoint policy apply`.")
    command = ["sh", "-c", f'{editor} "$@"', "editor", str(path)]
    if status := subprocess.run(command, stdin=None if share_stdin else subprocess.DEVNULL).returncode:
        raise SetpointError(
            f"The editor {editor!r} ended with status {status}; nothing was applied.",
            f"Check VISUAL and EDITOR. Whatever you saved is in {path}, for `mcp-setpoint policy apply`.",
        )
