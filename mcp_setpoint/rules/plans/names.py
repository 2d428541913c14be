"""What else one item of a plan goes by, besides its text, and whether the plan leaves it to a person."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mcp_setpoint.rules.plans.criterion import without_lead
from mcp_setpoint.rules.plans.groups import Group
from mcp_setpoint.rules.plans.labels import (
    has_manual_mark,
    is_manual_title,
    label_key,
    lone_label,
    split_label,
    without_manual_mark,
)
from mcp_setpoint.rules.plans.passages import Kind, Passage

BOOKKEEPING_COLUMN = re.compile(r"#|id|no\.?|status|owner|priority|done|notes?")
_ID_COLUMN = re.compile(r"#|(?:\w+ )?id|no\.?|ac ?#?|sc|ref|label|key")
_METHOD_COLUMN = re.compile(r"(?:verif|how |method|evidence|checked by|tested by|covered by|eval).*|how|tests?")
_BY_A_PERSON = re.compile(r"manual(?:ly)?(?: (?:check|test|testing|qa|review))?", re.IGNORECASE)


class Names(NamedTuple):
    labels: tuple[str, ...] = ()  # the most telling first
    title: str = ""
    wordings: tuple[str, ...] = ()  # the whole of what it says, without its label or a table's bookkeeping


def names_of(text: str, passage: Passage, group: Group) -> Names:
    """`text` is the item as it is typed, and `passage` is where it starts."""
    if passage.kind is Kind.ROW:
        label, wordings = _row(passage)
    else:
        label, words = _split(text)
        wordings = (words,) if label and words else ()
    number = passage.number
    in_requirement = group.requirement and number and f"{group.requirement}.{number}"
    labels = filter(None, [label, group.label, in_requirement, number])
    return Names(tuple(labels), group.title, wordings)


def telling_labels(names: Sequence[Names]) -> list[str | None]:
    """For each item, the first of its labels that no other item has."""
    uses = Counter(key for each in names for key in set(map(label_key, each.labels)))
    labels = []
    for each in names:
        unique = [label for label in each.labels if uses[label_key(label)] == 1]
        labels.append(unique[0] if unique else None)
    return labels


def is_manual(text: str, passage: Passage, group: Group) -> bool:
    if group.manual or has_manual_mark(text) or has_manual_mark(passage.text):
        return True
    for column, cell in columns_of(passage):
        if _METHOD_COLUMN.fullmatch(column) and _BY_A_PERSON.fullmatch(cell.strip("*_ ")):
            return True
    name, colon, _ = without_lead(passage.text).partition(":")
    return bool(colon) and (is_manual_title(name) or name.strip("*_ ").lower() == "manual")


def columns_of(row: Passage) -> list[tuple[str, str]]:
    return [(name.strip("*_ ").lower(), cell) for name, cell in row.cells]


def _split(text: str) -> tuple[str | None, str]:
    label, words = split_label(text)
    if label is None:  # it may follow a mark
        label, words = split_label(without_manual_mark(text))
    return label, words


def _row(row: Passage) -> tuple[str | None, tuple[str, ...]]:
    """A column that says how a criterion is checked may be left out. One that gives its target may not."""
    label = None
    said: list[str] = []
    demanded = []
    for column, cell in columns_of(row):
        if not label and _ID_COLUMN.fullmatch(column) and lone_label(cell):
            label = lone_label(cell)
        elif cell and not BOOKKEEPING_COLUMN.fullmatch(column):
            if not label and not said:
                label, cell = _split(cell)
            if cell and not (said and _METHOD_COLUMN.fullmatch(column)):
                demanded.append(cell)
            if cell:
                said.append(cell)
    if not said:
        return label, ()
    return label, (" | ".join(said), " | ".join(demanded))
