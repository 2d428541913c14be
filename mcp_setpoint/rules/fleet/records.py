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
    fields = (source.time, source.agent, source.channel, source.text, source.self_referential, source.error)
    time, agent, channel, words, says_so, error = map(_getter, fields)
    items = []
    for place, record in _records(source, text):
        if not isinstance(record, dict) or (at := _moment(time(record))) is None:
            raise SetpointError(f"{place} has no ISO 8601 or Unix time at `{source.time}`.", _MAPPING)
        failed = bool(fault := error(record)) and _truth(fault) is not False
        said = _text(words(record)), _truth(says_so(record)), failed
        items.append(Item(at, _text(agent(record)), _text(channel(record)), *said))
    _require_mapped(source, items)
    return items


def _require_mapped(source: ActivitySource, items: list[Item]) -> None:
    """A misspelt field must not pass for a fleet that never drifts."""
    if items and not any(item.channel for item in items):
        raise SetpointError(f"No item has a channel at `{source.channel}`.", _MAPPING)
    if items and not any(item.text or item.self_referential is not None for item in items):
        raise SetpointError(f"No item has text at `{source.text}`, or says whether it is self-referential.", _MAPPING)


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


def _records(source: ActivitySource, text: str) -> Iterator[tuple[str, Any]]:
    if source.file.casefold().endswith((".jsonl", ".ndjson")):
        return ((f"Line {n}", parse(line, n)) for n, line in enumerate(text.split("\n"), 1) if line.strip())
    if not isinstance(records := _getter(source.items)(parse(text)), list):
        raise SetpointError(f"There is no list at `{source.items}`.", "Set `items` in fleet.toml.")
    return ((f"Item {number}", record) for number, record in enumerate(records, 1))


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
    try:
        if isinstance(value, str) and not (len(value) >= 10 and value.replace(".", "", 1).isdigit()):
            moment = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if isinstance(value, bool):
            return None
        return datetime.fromtimestamp(number / 1000 if (number := float(value)) > _MILLISECONDS_FROM else number, UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        return None


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(part for part in value if isinstance(part, str))
    return str(value) if isinstance(value, str | int) else ""


def _truth(value: Any) -> bool | None:
    return None if value is None else _TRUTHS.get(str(value).strip().casefold())
