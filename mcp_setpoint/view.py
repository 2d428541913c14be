"""What every result shares: one JSON shape, one text, and a size that any client shows whole."""

import dataclasses
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar, Protocol, TypeVar

from mcp_setpoint.text import inert, unicode_json

MAX_BYTES = 7_600  # under 8 KB: VS Code moves larger results to disk


class View(Protocol):
    """A frozen dataclass. Some clients show a model only the fields and others only the text: each is complete."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def text(self) -> str: ...


V = TypeVar("V", bound=View)


def to_json(view: View) -> str:
    """What is not Unicode is spelt out, since most readers of JSON refuse it."""
    return unicode_json(json.dumps(view, default=_plain, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def fits(view: View) -> bool:
    return max(len(to_json(view)), len(inert(view.text()).encode())) <= MAX_BYTES


def fit(build: Callable[[int], V], most: int) -> V:
    """`build(n)` for the largest n, up to `most`, that fits. `build` says what it left out."""
    if fits(whole := build(most)):
        return whole
    low, high = 0, most - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(build(middle)) else (low, middle - 1)
    return build(low)
