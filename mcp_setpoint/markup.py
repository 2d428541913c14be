"""Other people's words in Markdown. They stand in code, where they are only text."""

import re

from mcp_setpoint.text import inert, one_line


def span(text: str, width: int = 240) -> str:
    ticks = _ticks_beyond(text, least=1)
    return f"{ticks} {inert(one_line(text, width))} {ticks}"


def fenced(text: str, language: str = "text") -> str:
    ticks = _ticks_beyond(text, least=3)
    return f"{ticks}{language}\n{inert(text)}\n{ticks}" if text else ""


def _ticks_beyond(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)
