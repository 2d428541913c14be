"""What an action acts on, and whether a later one acts on it too.

The agent spells the arguments, so values are compared loosely: "Shop", "shop " and ["shop", "cart"] all name the shop.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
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
    differing = [name for name in named if not same_thing(earlier.arguments[name], later.arguments[name])]
    if not differing and (len(named) == len(earlier.subject) or (shares_sensor and later.subject == ())):
        return Overlap.SAME

    mentions = _mentions(later, earlier.subject)
    mentioned = {name for name in earlier.subject if spellings(earlier.arguments[name]) & mentions}
    if mentioned and mentioned.issuperset(differing):  # an argument that differs may be one that its actuator ignores
        return Overlap.POSSIBLE
    return Overlap.NONE


def same_thing(one: Any, other: Any) -> bool:
    return not spellings(one).isdisjoint(spellings(other))


def spellings(value: Any) -> frozenset[str]:
    """One for each thing that an argument names."""
    if isinstance(value, list) and value:
        return frozenset().union(*map(spellings, value))
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return frozenset([unicodedata.normalize("NFKC", text).casefold().strip()])


def is_prose(name: str, value: Any) -> bool:
    """Such as a reason or a message, which names things without acting on them."""
    return name != "command" and isinstance(value, str) and re.search(r"\w\s+\w", value) is not None


def keys_to_store(earlier: Request) -> set[str]:
    """These and a later action's `keys_to_seek` have one in common wherever the two overlap."""
    if not earlier.subject:
        return _keys("all", _groups(earlier))
    return _keys("part", _groups(earlier)) | _keys("value", _subject_values(earlier))


def keys_to_seek(later: Request) -> set[str]:
    keys = _keys("all", _groups(later)) | _keys("value", _mentions(later, later.arguments))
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


def _mentions(request: Request, even_in: Collection[str]) -> set[str]:
    """Every value in its arguments, and the words of each. Prose is searched only in the arguments `even_in`."""
    mentions: set[str] = set()
    for name, value in _values_in(request.arguments):
        for spelling in spellings(value):
            mentions.add(spelling)
            if isinstance(value, str) and (name in even_in or not is_prose(name, value)):
                unquoted = re.sub(r"""["'\\]""", "", spelling)  # as a shell would leave it
                mentions.update(re.findall(r"[\w.-]+", unquoted), re.findall(r"[\w-]+", unquoted))
    return mentions


def _values_in(arguments: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """At any depth, each with the name of the argument that holds it."""
    if isinstance(arguments, dict):
        for key, value in arguments.items():
            yield from _values_in(value, name or key)
    elif isinstance(arguments, list):
        for value in arguments:
            yield from _values_in(value, name)
    if name:
        yield name, arguments
