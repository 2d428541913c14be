"""Follows headings, labels and tags to find the passages that stand in a section of criteria."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mcp_setpoint.rules.plans.criterion import without_lead
from mcp_setpoint.rules.plans.passages import Kind, Passage

_CRITERIA = re.compile(
    r"(?:\w+ ){0,2}(?:(?:acceptance|success|exit|completion|done|verification|validation) criteri(?:a|on)"
    r"|acceptance (?:scenarios?|tests?)|definition of done|(?:done|complete) (?:when|means)"
    r"|success metrics|measurable outcomes)(?: checklist| (?:for|per|by) .*)?"
    r"|(?:(?:automated|manual|final|overall|end to end|e2e) )?(?:verification|validation)"
    r"(?: (?:steps?|plan|commands?|checks|gates?|loop|strategy))?"
    r"|verification checklist|final validation checklist|acceptance|acs?|dod|verify|how to verify"
    r"|independent test(?: criteria)?"
    r"|受け?入れ?(?:基準|条件)|完了条件|成功基準|验收标准|驗收標準|成功标准"
    r"|(?:인수|수용|완료|성공) ?(?:기준|조건)"
    r"|akzeptanzkriterien|abnahmekriterien|critères d.acceptation|criterios de aceptación"
    r"|critérios de aceit(?:e|ação)|критерии при[её]мки"
)
_ASIDE = re.compile(
    r"(?:\w+ )?(?:notes?|files?|goals?|risks?|questions|references|dependencies|depends on|assumptions|tasks"
    r"|out of scope|next steps|priority|status|estimate|effort|owner|author|date|updated|user story)"
)
_SUBGROUP = re.compile(r"automat|manual|functional|technical|performance|quality|scenario|must|ac ?\d", re.I)
_NUMBERED = re.compile(r"(?:AC|SC)[- ]?\d")
_TITLE_PARTS = re.compile(r"[:：(（)）&/,—–]| - | and ")
_LABEL = re.compile(r"(?P<name>[^:：`]{1,60})[:：](?!//)[*_]*(?P<value>.*)|(?P<bold>[^:：`*]{1,60})\*\*(?P<rest>.*)")


@dataclass(slots=True)
class _Label:
    depth: int
    counts: bool
    used: bool = False


@dataclass(slots=True)
class _Outline:
    """Where the reader stands: the open headings and tags, and the label in force beneath them."""

    headings: list[tuple[int, bool]] = field(default_factory=list)
    tags: list[tuple[str, bool]] = field(default_factory=list)
    label: _Label | None = None

    @property
    def counts(self) -> bool:
        if self.label:
            return self.label.counts
        return any(counts for _, counts in self.tags[-1:] + self.headings[-1:])

    def cross(self, boundary: Passage) -> None:
        self.label = None
        if boundary.kind is Kind.HEADING:
            self.headings = [heading for heading in self.headings if heading[0] < boundary.depth]
            inherited = self.counts and not _names_aside(boundary.text)
            self.headings.append((boundary.depth, inherited or _names_criteria(boundary.text)))
        elif boundary.kind is Kind.OPENING_TAG:
            counts = boundary.text == "done" or _names_criteria(boundary.text)
            self.tags.append((boundary.text, counts or self.counts))
        elif boundary.kind is Kind.CLOSING_TAG and self.tags:
            name, _ = self.tags.pop()
            if name not in ("details", "summary", "div", "p"):
                self.headings = []

    def read(self, passage: Passage) -> Passage | None:
        """The part of `passage` that stands where a criterion should, if any does."""
        name, value = split_label(passage)
        if self.label and _ends_label(self.label, passage, name):
            self.label = None
        if _names_criteria(name):
            if value and not value.endswith(":"):
                return replace(passage, kind=Kind.ITEM, text=value)
            self.label = _Label(passage.depth, counts=True)
        elif _names_aside(name) and (passage.kind is Kind.PROSE or not value):
            if not value and not self.label:
                self.label = _Label(passage.depth, counts=False)
        elif value or not name or (passage.kind is Kind.ITEM and not passage.text.rstrip("*").endswith(":")):
            if self.label:
                self.label.used = True
            return passage if self.counts else None
        return None


def in_sections(passages: list[Passage]) -> Iterator[Passage | None]:
    """For each passage in turn, its part that stands in a section of criteria, or None."""
    outline = _Outline()
    for passage in passages:
        if passage.kind in (Kind.HEADING, Kind.RULE, Kind.OPENING_TAG, Kind.CLOSING_TAG):
            outline.cross(passage)
            is_item = passage.kind is Kind.HEADING and outline.counts and _NUMBERED.match(passage.text)
            yield passage if is_item else None
        else:
            yield outline.read(passage)


def split_label(passage: Passage) -> tuple[str, str]:
    """The name and value of `Name: value`, `**Name:** value` or a lone `**Name**`; else two empty strings."""
    if passage.kind not in (Kind.ITEM, Kind.PROSE):
        return "", ""
    text = without_lead(passage.text)
    if label := _LABEL.fullmatch(text):
        if label["name"]:
            return label["name"].strip("*_ "), label["value"].strip()
        if not label["rest"].strip("*_ ") or label["bold"].lower() == "done when":
            return label["bold"], label["rest"].strip()
    return (text, "") if len(text) < 30 and _CRITERIA.fullmatch(text.lower()) else ("", "")


def _ends_label(label: _Label, passage: Passage, name: str) -> bool:
    if passage.depth < label.depth:
        return True
    if passage.depth > label.depth:
        return False
    if passage.kind is not Kind.PROSE:
        return passage.kind is Kind.ITEM
    if name:
        return _names_aside(name) or (label.used and not (label.counts and _SUBGROUP.match(name)))
    return label.used


def _title_parts(title: str) -> list[str]:
    parts = _TITLE_PARTS.split(without_lead(title[:200]).lower())
    return [" ".join(re.findall(r"[^\W_]+", part)).lstrip("0123456789 ") for part in parts]


def _names_criteria(title: str) -> bool:
    if not title:
        return False
    parts = _title_parts(title)
    # "Task 3: Validation" and "Parsing and validation" are things to build; "Testing & Validation" is not.
    if not parts[0].startswith(("test", "validation")):
        parts = [part for part in parts if part != "validation"]
    return any(_CRITERIA.fullmatch(part) for part in parts)


def _names_aside(title: str) -> bool:
    return bool(title and _ASIDE.fullmatch(_title_parts(title)[0]))
