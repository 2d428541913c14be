"""The evals that a plan still lacks: a folder's name, a heading and a `Covers` line for each."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mcp_setpoint.rules.plans.coverage import Coverage, covers_texts
from mcp_setpoint.rules.plans.labels import split_label
from mcp_setpoint.rules.plans.plan import Criterion
from mcp_setpoint.text import inert

_MOST_WORDS = 5
_LONGEST_NAME = 40
_LEFT_OUT = re.compile(r"an?|the|is|are|be|of|to|it|its|that|i|given|when|then|and|shall|should|must|run|expected")
_OUTCOME = re.compile(r"\b(?:Then|THEN|SHALL|(?<=, )then)\b")
# What a README would take for a comment or a key.
_MARKUP = re.compile(
    r"<(?=!--)|(\*\*|__)(?=[a-z][a-z -]*(?::(?:\*\*|__)|(?:\*\*|__) ?(?:[:|]|$)))"
    r"|(?:(?<=covers)|(?<=covers[*_ ])|(?<=timeout)|(?<=isolation)|(?<=outcome)|(?<=optional)|(?<=judged by)):",
    re.IGNORECASE,
)


class Stub(NamedTuple):
    name: str
    heading: str
    covers: str


def stubs_for(covered: Coverage, taken: Collection[str]) -> list[Stub]:
    """`taken` holds the names in the suite's folder. Numbers go on from the highest of them."""
    texts = covers_texts(list(covered.evals))
    wanted: dict[str, Criterion] = {}
    for criterion, evals in covered.evals.items():
        if not evals and not criterion.manual:
            wanted.setdefault(texts[criterion], criterion)
    stubs = []
    for number, (text, criterion) in enumerate(wanted.items(), _highest_number(taken) + 1):
        name = "-".join([f"{number:02}", *_words_for_name(criterion)])[:_LONGEST_NAME].rstrip("-")
        stubs.append(Stub(name, _as_text(criterion.text), _as_text(text)))
    return stubs


def _highest_number(names: Iterable[str]) -> int:
    highest = 0
    for name in names:
        if number := re.match(r"(?:[A-Za-z]{1,4}-)?([0-9]+)(?:\W|_|$)", name):
            highest = max(highest, int(number[1]))
    return highest


def _words_for_name(criterion: Criterion) -> list[str]:
    """Scenarios often share their opening, so one is named by its title or its outcome."""
    statement = next(iter(criterion.names.wordings), split_label(criterion.text)[1])
    text = criterion.names.title or _OUTCOME.split(statement, maxsplit=1)[-1]
    text = re.sub(r"['’]|\]\([^()\s]*\)", "", unicodedata.normalize("NFC", text.lower()))
    letters = [character if unicodedata.category(character)[0] in "LMN" else " " for character in text]
    words: list[str] = []
    for word in "".join(letters).split():
        if len(words) == _MOST_WORDS or (words and len("-".join(["00", *words, word])) > _LONGEST_NAME):
            break
        if not _LEFT_OUT.fullmatch(word):
            words.append(word)
    return words


def _as_text(text: str) -> str:
    """On one line, and unable to open a comment or to set a key."""
    line = inert(" ".join(text.split()))
    return _MARKUP.sub(lambda marks: "".join(f"\\{mark}" for mark in marks[0]), line)
