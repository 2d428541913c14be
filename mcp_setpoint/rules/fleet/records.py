"""From a source's text to items, by the owner's field mapping. Faults name the place, and quote nothing."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import jmespath

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.fleet.fleet import ActivitySource, Goal, Item

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAPPING = "Check the field mapping in fleet.toml."
_MILLISECONDS_FROM = 1e11  # as seconds, the year 5138


def read_items(source: ActivitySource, text: str) -> list[Item]:
    time_of = _getter(source.time)
    agent_of = _getter(source.agent)
    channel_of = _getter(source.channel)
    text_of = _getter(source.text)
    self_referential_of = _getter(source.self_referential)
    error_of = _getter(source.error)
    items = []
    for place, record in _records(source, text):
        at = _moment(time_of(record)) if isinstance(record, dict) else None
        if at is None:
            raise SetpointError(f"{place} has no ISO 8601 or Unix time at `{source.time}`.", _MAPPING)
        agent = _text(agent_of(record))
        channel = _text(channel_of(record))
        words = _text(text_of(record))
        self_referential = _truth(self_referential_of(record))
        error = error_of(record)
        failed = bool(error) and _truth(error) is not False  # an error's message counts, and "false" does not
        items.append(Item(at, agent, channel, words, self_referential, failed))
    _require_mapped(source, items)
    return items


def read_convergence(goal: Goal, text: str) -> float:
    value = _getter(goal.path)(parse(text))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise SetpointError(f"There is no number at `{goal.path}`.", "Is a goal active? " + _MAPPING)
    if not 0 <= value <= goal.scale:
        raise SetpointError(
            f"The number at `{goal.path}` is not from 0 to {goal.scale:g}.", "Set `scale` in fleet.toml."
        )
    return value / goal.scale


def parse(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise SetpointError(
            f"Line {line} is not valid JSON.", "If it is not being written just now, mend it."
        ) from None


def _require_mapped(source: ActivitySource, items: list[Item]) -> None:
    """A misspelt field must not pass for a fleet that never drifts."""
    if items and not any(item.channel for item in items):
        raise SetpointError(f"No item has a channel at `{source.channel}`.", _MAPPING)
    if items and not any(item.text or item.self_referential is not None for item in items):
        raise SetpointError(f"No item has text at `{source.text}`, or says whether it is self-referential.", _MAPPING)


def _records(source: ActivitySource, text: str) -> Iterator[tuple[str, Any]]:
    """Each after its place, for messages."""
    if source.file.casefold().endswith((".jsonl", ".ndjson")):
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield f"Line {number}", parse(line, number)
        return
    records = _getter(source.items)(parse(text))
    if not isinstance(records, list):
        raise SetpointError(f"There is no list at `{source.items}`.", "Set `items` in fleet.toml.")
    for number, record in enumerate(records, 1):
        yield f"Item {number}", record


def _getter(path: str) -> Callable[[Any], Any]:
    if path.isidentifier():  # twenty times as fast
        return lambda record: record.get(path) if isinstance(record, dict) else None
    compiled = jmespath.compile(path)

    def search(record: Any) -> Any:
        try:
            return compiled.search(record)
        except (ValueError, TypeError):
            return None

    return search


def _moment(value: Any) -> datetime | None:
    """A time with no offset is in UTC."""
    if isinstance(value, bool):
        return None
    try:
        if isinstance(value, str) and not _is_unix_time(value):
            moment = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        seconds = float(value)
        if seconds > _MILLISECONDS_FROM:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        return None


def _is_unix_time(text: str) -> bool:
    """A shorter number may be a date, such as 20300131."""
    return len(text) >= 10 and text.replace(".", "", 1).isdigit()


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(part for part in value if isinstance(part, str))
    return str(value) if isinstance(value, str | int) else ""


def _truth(value: Any) -> bool | None:
    return None if value is None else _TRUTHS.get(str(value).strip().casefold())
