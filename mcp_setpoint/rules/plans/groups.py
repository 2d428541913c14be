"""What a passage takes from the headings and labels above it: a label, a title, and being left to a person."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mcp_setpoint.rules.plans.criterion import without_lead
from mcp_setpoint.rules.plans.labels import has_manual_mark, is_manual_title, split_label
from mcp_setpoint.rules.plans.passages import Kind, Passage

_SCENARIO = re.compile(r"\**Scenario(?: Outline)?\**:\**\s*(.+)", re.IGNORECASE)
_REQUIREMENT = re.compile(r"Requirement (\d{1,2})\b")
_STEP = re.compile(r"(?:given|when|then|and|but|expected)\b", re.IGNORECASE)
_ONLY_A_LABEL = re.compile(r".{1,120}[:：][*_]*|\*\*[^*]+\*\*")
_AUTOMATED = re.compile(r"automat(?:ed|ic)\b", re.IGNORECASE)


class Group(NamedTuple):
    label: str | None = None  # the AC-3 of "### AC-3: Card payments"
    title: str = ""  # its "Card payments", or a scenario's name
    manual: bool = False
    requirement: str | None = None  # Kiro calls the second criterion of "Requirement 1" 1.2


@dataclass(slots=True)
class _Opened:
    kind: Kind
    depth: int
    group: Group
    used: bool = False


def groups_of(passages: list[Passage], in_section: Container[int], items: Container[int]) -> Iterator[Group]:
    """For each passage in turn, the group that it stands in.

    `in_section` holds the indexes of those that stand among criteria, and `items` of those that are offered as one.
    """
    opened = [_Opened(Kind.HEADING, 0, Group())]
    for index, passage in enumerate(passages):
        depth = _depth(passage, passages[index + 1 : index + 2])
        while len(opened) > 1 and _closes(passage, depth, opened[-1]):
            if opened.pop().kind is Kind.OPENING_TAG:
                break
        around = opened[-1]
        around.used = True
        yield around.group
        if passage.kind in (Kind.HEADING, Kind.OPENING_TAG, Kind.ITEM) or _introduces(passage):
            group = around.group._replace(manual=_is_manual(around.group, passage, index + 1 in in_section))
            if index not in items:  # a criterion keeps its label to itself
                group = _named(group, passage)
            elif passage.kind is Kind.PROSE:
                continue
            opened.append(_Opened(passage.kind, depth, group))


def _introduces(passage: Passage) -> bool:
    if passage.kind is not Kind.PROSE or _STEP.match(without_lead(passage.text)):
        return False
    text = passage.text
    return bool(_ONLY_A_LABEL.fullmatch(text) or _SCENARIO.match(text) or split_label(text)[0])


def _depth(passage: Passage, following: list[Passage]) -> int:
    """Markdown joins a label to the item just above it, though it introduces the items below."""
    for after in following:
        if after.kind is Kind.ITEM and after.depth <= passage.depth and _introduces(passage):
            return after.depth - 1
    return passage.depth


def _closes(passage: Passage, depth: int, opened: _Opened) -> bool:
    if opened.kind is Kind.OPENING_TAG:
        return passage.kind is Kind.CLOSING_TAG
    if opened.kind is Kind.HEADING:
        return passage.kind is Kind.HEADING and depth <= opened.depth
    if passage.kind in (Kind.HEADING, Kind.RULE, Kind.CLOSING_TAG) or depth < opened.depth:
        return True
    if depth > opened.depth:
        return False
    if passage.kind is not Kind.PROSE or opened.kind is Kind.ITEM:
        return passage.kind is Kind.ITEM
    return _introduces(passage) or (opened.used and not _STEP.match(without_lead(passage.text)))


def _named(group: Group, opening: Passage) -> Group:
    label, title = split_label(opening.text)
    if scenario := _SCENARIO.match(opening.text):
        return group._replace(title=scenario[1].strip("* "))
    if label and not label[0].isdigit():  # "## 4. Verification" numbers a section
        return group._replace(label=label, title=title.strip("*: "))
    if requirement := _REQUIREMENT.match(opening.text):
        return group._replace(requirement=requirement[1])
    return group


def _is_manual(outer: Group, opening: Passage, among_criteria: bool) -> bool:
    name = without_lead(opening.text).replace("_", " ")
    if has_manual_mark(opening.text) or is_manual_title(name):
        return True
    if name.lower().strip("*: ") == "manual":  # elsewhere that is a book
        return among_criteria
    is_title = opening.kind is not Kind.ITEM or _ONLY_A_LABEL.fullmatch(opening.text)
    return outer.manual and not (is_title and _AUTOMATED.match(name))
