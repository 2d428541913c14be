"""Finds the checkable criteria in a plan, and the items that only look like them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcp_setpoint.rules.plans.criterion import PLACEHOLDER, holds_placeholder, why_not_checkable
from mcp_setpoint.rules.plans.passages import Kind, Passage, read_passages, split_prose
from mcp_setpoint.rules.plans.plan_forms import Claim, as_claim, claim_at
from mcp_setpoint.rules.plans.plan_sections import in_sections


@dataclass(frozen=True)
class Criterion:
    text: str
    line: int


@dataclass(frozen=True)
class Rejected:
    """An item that stands where a criterion should, but is a placeholder, a wish or a dummy."""

    text: str
    line: int
    why: str


@dataclass(frozen=True)
class Plan:
    criteria: tuple[Criterion, ...]
    rejected: tuple[Rejected, ...]


MOST_LINES = 20_000

_GHERKIN = ("gherkin", "feature", "cucumber", "ears")
_UNMARKED = ("", "text", "txt")
_SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell")
_OPENING_STEP = re.compile(r"^[ \t]*+(?:Given|When|GIVEN|WHEN) ", re.MULTILINE)
_GHERKIN_TITLE = re.compile(r"\**(?:Scenario(?: Outline| \d+)?|Feature|Background|Examples)\**:")
_EXAMPLES_HEADER = re.compile(r"Examples:[^\n|]{0,80}\s*+\|(.*)")
_PARAMETER = re.compile(r"<([^<>]+)>")
_GUIDANCE = re.compile(r"\*[^*]+\*|_[^_]+_|\([^()]+\)|.*[:：]\**")
_MARKUP = re.compile(r"(`[^`]*`)|\*\*|^\[[ xX~-]\] *(?:#\d+ )?")


def read_plan(text: str) -> Plan:
    """Read a Markdown plan. Lines count from 1; any text is a plan, though perhaps one without criteria."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", MOST_LINES)
    text = "\n".join(lines[:MOST_LINES])
    parameters = {name.strip() for header in _EXAMPLES_HEADER.findall(text) for name in header.split("|")}
    criteria, rejected = [], []
    for line, claim in _claims(list(_with_scenarios_unfenced(read_passages(text)))):
        shown = _MARKUP.sub(r"\1", claim.text).strip()
        if why := _fault(claim, parameters):
            rejected.append(Rejected(shown, line, why))
        else:
            criteria.append(Criterion(shown, line))
    if unread := "".join(lines[MOST_LINES:]).strip():
        why = f"lies past line {MOST_LINES:,}, where reading stops"
        rejected.append(Rejected(unread[:80].partition("\n")[0], MOST_LINES + 1, why))
    return Plan(tuple(criteria), tuple(rejected))


def _with_scenarios_unfenced(passages: list[Passage]) -> Iterator[Passage]:
    for passage in passages:
        may_hold_steps = passage.kind is Kind.CODE and passage.language in _GHERKIN + _UNMARKED
        if may_hold_steps and _OPENING_STEP.search(passage.text):
            yield from split_prose(passage.text, passage.line, passage.depth)
        else:
            yield passage


def _claims(passages: list[Passage]) -> Iterator[tuple[int, Claim]]:
    unread = 0
    for index, listed in enumerate(in_sections(passages)):
        if index < unread:
            continue
        claim = claim_at(passages, index)
        if not claim and listed and _is_item(listed, passages[index + 1 : index + 2]):
            claim = as_claim(listed)
        if claim:
            unread = index + claim.length
            yield passages[index].line, claim


def _is_item(passage: Passage, following: list[Passage]) -> bool:
    """Whether a passage in a section of criteria is one of them, not a title, an introduction or a sample."""
    if passage.kind is Kind.CODE:
        return passage.language in _SHELLS + _UNMARKED
    if passage.kind is Kind.HEADING:  # "### AC1: ..." is the criterion only if nothing spells it out
        return all(after.kind is Kind.HEADING for after in following)
    if _GHERKIN_TITLE.match(passage.text):
        return False
    if passage.kind is Kind.PROSE and passage.depth and passage.text.startswith("**"):
        return False  # a field such as "**Plans**: 3", which Markdown joins to the item above it
    if passage.kind is Kind.PROSE:
        introduces = any(after.kind in (Kind.ITEM, Kind.ROW) for after in following) and not passage.depth
        return not introduces and not _GUIDANCE.fullmatch(passage.text)
    return not passage.text.rstrip("*").endswith(":")


def _fault(claim: Claim, parameters: set[str]) -> str | None:
    def filled(text: str) -> str:
        """A Scenario Outline's `<count>` is filled in by its table of examples."""
        return _PARAMETER.sub(lambda slot: f"`{slot[1]}`" if slot[1] in parameters else slot[0], text)

    if claim.text != claim.outcome and holds_placeholder(filled(claim.text)):
        return PLACEHOLDER
    return why_not_checkable(filled(claim.outcome))
