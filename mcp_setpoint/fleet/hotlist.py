"""The hotlist's file. People write in it too, so one that could not be written back whole is left alone."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.fleet.files import opened, too_large
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.rules.fleet.frame import Frame
from mcp_setpoint.rules.fleet.hotlist import is_hotlist, with_nudges
from mcp_setpoint.rules.fleet.json_stream import JsonStream, too_deep

MAX_BYTES = 4_000_000
_MEND = "Mend it, or move it aside."


def write_hotlist(path: Path, frame: Frame, now: datetime) -> None:
    if path.is_symlink():  # it could lead to any file that the server can read or write
        raise SetpointError("It is a symbolic link.", "Name the file itself in fleet.toml.")
    text = _text_if_present(path)
    try:
        hotlist = {"_meta": {}, "targets": [], "history": []} if text is None else _parse(text)
        steered = with_nudges(hotlist, frame, now)
        if steered == hotlist and text is not None:
            return
        content = _content(steered)
    except RecursionError:
        raise too_deep() from None
    if _text_if_present(path) != text:
        raise SetpointError("Someone is changing it just now.", "The next step tries again.")
    try:
        replace_file(path, content, mode=0o644)
    except OSError as error:
        raise SetpointError(f"It cannot be written: {error.strerror}.", "Check its folder's permissions.") from error


def _text_if_present(path: Path) -> str | None:
    if not path.exists():
        return None
    with opened(path, MAX_BYTES) as file:
        return "".join(file.pieces)


def _parse(text: str) -> Any:
    list(JsonStream([text]).document())  # it refuses what `json` does, and names the cause
    document = json.loads(text, object_pairs_hook=_with_every_key)
    if not is_hotlist(document):
        raise SetpointError("It is not an object with the lists `targets` and `history`.", _MEND)
    return document


def _with_every_key(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise SetpointError("An object has one key twice, and writing it back would lose the first.", _MEND)
    return found


def _content(hotlist: dict[str, Any]) -> bytes:
    """In parts, since indenting can make a small file vast."""
    content = bytearray()
    for part in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(hotlist):
        content += part.encode(errors="backslashreplace")
        if len(content) >= MAX_BYTES:
            raise too_large(MAX_BYTES)
    return bytes(content) + b"\n"
