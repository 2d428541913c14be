"""Advice has two readers: an agent, which calls tools and has a user, and a person, who types commands."""

from enum import Enum
from typing import NamedTuple


class Reader(Enum):
    """A door knows which it has, and passes that down to where the advice is chosen."""

    AGENT = "agent"
    PERSON = "person"


class Wording(NamedTuple):
    """One piece of advice, for when no single sentence serves both."""

    agent: str
    person: str


Advice = str | Wording


def worded(advice: Advice, reader: Reader) -> str:
    if isinstance(advice, str):
        return advice
    return advice.person if reader is Reader.PERSON else advice.agent
