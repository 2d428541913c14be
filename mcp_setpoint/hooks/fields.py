"""Reading a payload whose shape is not promised. A field of the wrong type counts as absent."""

import json
from typing import Any

from mcp_setpoint.text import without_halves

Payload = dict[str, Any]


def text_at(fields: Any, *keys: str) -> str | None:
    """The first of these that holds a string."""
    if not isinstance(fields, dict):
        return None
    return next((fields[key] for key in keys if isinstance(fields.get(key), str)), None)


def object_at(fields: Payload, key: str) -> Payload:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def objects_at(fields: Payload, key: str) -> list[Payload]:
    values = fields.get(key)
    if not isinstance(values, list):
        return []
    return [value for value in values if isinstance(value, dict)]


def as_object(value: Any) -> Payload | None:
    """Some clients send an object as a string of JSON."""
    try:
        fields = json.loads(without_halves(value)) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None
