"""Other people's words, made safe and short. Hooks import this: standard library only, and little of it."""

import re
from collections.abc import Sequence

_NOT_TEXT = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def inert(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder what it shows."""
    return text if text.isprintable() else re.sub(_NOT_TEXT, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 240) -> str:
    """Someone else's words, unable to pass for further lines of ours."""
    flat = " ".join(text.split())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def some_of(names: Sequence[str], total: int | None = None, most: int = 5) -> str:
    shown = [one_line(name, 120) for name in names[:most]]
    left_out = (len(names) if total is None else total) - len(shown)
    return f"{', '.join(shown)} and {left_out} more".removeprefix(" and ") if left_out else ", ".join(shown)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
