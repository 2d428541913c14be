"""The client's messages on standard input. The SDK refuses one that holds half an emoji, with only "Parse error"."""

import io
import os

import anyio

from mcp_setpoint.text import unicode_json


class _Messages(io.TextIOWrapper):
    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return unicode_json(super().readline(size))


def take_stdin() -> anyio.AsyncFile[str]:
    """For the rest of this process's life. Its children then read nothing, and so cannot swallow a message."""
    wire = os.fdopen(os.dup(0), "rb", closefd=False)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return anyio.wrap_file(_Messages(wire, encoding="utf-8", errors="replace"))
