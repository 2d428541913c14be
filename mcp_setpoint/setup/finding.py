"""One thing that `doctor` looked at."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    state: Literal["ok", "note", "problem"]
    detail: str
    remedy: str | None = None
