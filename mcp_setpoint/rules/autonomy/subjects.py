"""What an action acts on, and whether a later one acts on it too.

The agent spells the arguments, so values are compared loosely: "Shop", "shop " and ["shop", "cart"] all name the shop.
"""

import json
import re
import unicodedata
from enum import Enum, auto
from typing import Any

from mcp_setpoint.rules.autonomy.request import Request

_LONGEST_KEY = 200


class Overlap(Enum):
    NONE = auto()
    POSSIBLE = auto()  # the later action names a part of the subject, or names it in some other argument
    SAME = auto()


def overlap(earlier: Request, later: Request) -> Overlap:
    if earlier.subject is None:
        return Overlap.NONE
    shares_sensor = not _groups(earlier).isdisjoint(_groups(later))
    if not earlier.subject:
        return Overlap.SAME if shares_sensor else Overlap.NONE

    named = [name for name in earlier.subject if name in later.arguments]
    if not all(same_thing(earlier.arguments[name], later.arguments[name]) for name in named):
        return Overlap.NONE
    if len(named) == len(earlier.subject) or (shares_sensor and later.subject == ()):
        return Overlap.SAME
    return Overlap.NONE if _subject_values(earlier).isdisjoint(_mentions(later)) else Overlap.POSSIBLE


def same_thing(one: Any, other: Any) -> bool:
    return not spellings(one).isdisjoint(spellings(other))


def spellings(value: Any) -> frozenset[str]:
    """One for each thing that an argument names."""
    if isinstance(value, list) and value:
        return frozenset().union(*map(spellings, value))
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return frozenset([unicodedata.normalize("NFKC", text).casefold().strip()])


def keys_to_store(earlier: Request) -> set[str]:
    """These and a later action's `keys_to_seek` have one in common wherever the two overlap."""
    if not earlier.subject:
        return _keys("all", _groups(earlier))
    return _keys("part", _groups(earlier)) | _keys("value", _subject_values(earlier))


def keys_to_seek(later: Request) -> set[str]:
    keys = _keys("all", _groups(later)) | _keys("value", _mentions(later))
    if later.subject == ():
        keys |= _keys("part", _groups(later))
    return keys


def _keys(kind: str, names: set[str]) -> set[str]:
    return {f"{kind} {name}"[:_LONGEST_KEY] for name in names}


def _groups(request: Request) -> set[str]:
    """Actions of one type are taken to share a sensor, even if they have none."""
    groups = {f"type {request.action_type}"}
    if request.check:
        groups.add(f"sensor {request.check.sensor}")
    return groups


def _subject_values(request: Request) -> set[str]:
    return {spelling for name in request.subject or () for spelling in spellings(request.arguments[name])}


def _mentions(request: Request) -> set[str]:
    """Its arguments' values, and the words or the input of a call that a hook holds."""
    values = list(request.arguments.values())
    if isinstance(command := request.arguments.get("command"), str):
        values += re.findall(r"[\w.-]+", command)
    if isinstance(tool_input := request.arguments.get("input"), dict):
        values += tool_input.values()
    return {spelling for value in values for spelling in spellings(value)}
