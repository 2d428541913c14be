"""Reading and writing where the tests could have put anything: links, pipes, or files without end."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_setpoint.workspace.files import open_below

MOST_BYTES = 128 * 2**20
MOST_FILES = 2000


class UnreadableError(Exception):
    """A report that cannot be believed. The message says what is wrong with it."""


def read_start(top: Path, relative: str, size: int = 4 * 2**20) -> bytes:
    """The first bytes of a file, or none if it cannot be read."""
    try:
        with open(open_below(top, relative, os.O_RDONLY), "rb") as file:
            return file.read(min(size, os.fstat(file.fileno()).st_size))
    except (OSError, ValueError):
        return b""


def read_source(top: Path, relative: str) -> str:
    return read_start(top, relative).decode(errors="replace")


def read_report(top: Path, relative: str) -> bytes:
    try:
        with open(open_below(top, relative, os.O_RDONLY), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MOST_BYTES:
                raise UnreadableError(f"it is over {MOST_BYTES >> 20} MB")
            return file.read(size)
    except OSError as error:
        raise UnreadableError("it is missing, or not a regular file") from error


def reports_in(top: Path, folder: str, suffix: str) -> list[str]:
    """Paths from `top`, in the order of their names. Past the limit, `has_too_many_reports` must be heeded."""
    return [f"{folder}/{name}" for name in _names_in(top / folder) if name.endswith(suffix)][:MOST_FILES]


def has_too_many_reports(folder: Path) -> bool:
    return len(_names_in(folder)) > MOST_FILES


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def json_lines(content: bytes) -> Iterator[dict[str, Any]]:
    for line in content.splitlines():
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UnreadableError("a line is not JSON") from error
        if not isinstance(value, dict):
            raise UnreadableError("a line is not an object")
        yield value


def text_of(record: dict[str, Any], key: str) -> str:
    value = record.get(key)
    if value is None:
        return ""
    if not isinstance(value, str):
        raise UnreadableError(f"its {key} is not text")
    return value


def number_of(record: dict[str, Any], key: str) -> int | None:
    value = record.get(key)
    if value is not None and type(value) is not int:
        raise UnreadableError(f"its {key} is not a number")
    return value
