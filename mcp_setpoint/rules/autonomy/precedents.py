"""What autonomy must not clear again until the owner has: what they rejected, and what failed after it had started.

A small change to the arguments is no way round that, so a request is compared with each precedent in three ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from mcp_setpoint.rules.autonomy.request import Request
from mcp_setpoint.rules.autonomy.subjects import same_thing, spellings

Arguments = dict[str, Any]


class Ending(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"  # or taken back
    FAILED = "failed"  # after its program had started


@dataclass(frozen=True)
class Precedent:
    """An earlier request of the same type."""

    id: str
    ending: Ending
    seq: int  # its place in the chain
    arguments: Arguments
    agent: str
    note: str | None


def standing_against(request: Request, precedents: Sequence[Precedent], ending: Ending) -> Precedent | None:
    """The latest that ended so and is like the request, unless the owner has since approved one as like both."""

    def same_subject(one: Arguments, other: Arguments) -> bool:
        names = request.subject or ()
        return bool(names) and all(
            name in one and name in other and same_thing(one[name], other[name]) for name in names
        )

    for precedent in sorted(precedents, key=lambda each: each.seq, reverse=True):
        if precedent.ending is not ending:
            continue
        for alike in (_equal, _nested, same_subject):
            if not alike(precedent.arguments, request.arguments):
                continue
            approved = _approved_since(precedent, precedents)
            if not any(alike(each, precedent.arguments) and alike(each, request.arguments) for each in approved):
                return precedent
    return None


def _approved_since(precedent: Precedent, precedents: Sequence[Precedent]) -> list[Arguments]:
    since = [each for each in precedents if each.seq > precedent.seq and each.id != precedent.id]
    return [each.arguments for each in since if each.ending is Ending.APPROVED]


def _equal(one: Arguments, other: Arguments) -> bool:
    return one.keys() == other.keys() and _nested(one, other)


def _nested(one: Arguments, other: Arguments) -> bool:
    """They differ only by arguments that were added, or left out."""
    fewer, more = sorted((one, other), key=len)
    return all(name in more and spellings(value) == spellings(more[name]) for name, value in fewer.items())
