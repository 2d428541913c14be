"""The checkable criteria in a plan, and the items that only look like them.

A criterion is found by the section that it stands in, or by a form that counts anywhere: a scenario, a SHALL rule, a
checked command or a table.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mcp_setpoint.rules.plans.criterion import (
    PLACEHOLDER,
    PROMPT,
    WISH,
    holds_placeholder,
    why_not_checkable,
    without_lead,
)
from mcp_setpoint.rules.plans.groups import groups_of
from mcp_setpoint.rules.plans.labels import without_manual_mark
from mcp_setpoint.rules.plans.names import BOOKKEEPING_COLUMN, Names, columns_of, is_manual, names_of, telling_labels
from mcp_setpoint.rules.plans.passages import (
    MOST_LISTS,
    Kind,
    Passage,
    left_open,
    read_passages,
    split_prose,
    wide_headers,
)
from mcp_setpoint.rules.plans.stock import is_stock

MOST_LINES = 20_000
STOCK = "is a stock line of a template that has not been filled in"

# The titles and labels of sections.
_CRITERIA = re.compile(
    r"(?:\w+ ){0,2}(?:(?:acceptance|success|exit|completion|done|verification|validation) criteri(?:a|on)"
    r"|acceptance (?:scenarios?|tests?)|definition of done|(?:done|complete) (?:when|means)"
    r"|success metrics|measurable outcomes)(?: checklist| (?:for|per|by) .*)?"
    r"|(?:(?:automated|manual|final|overall|end to end|e2e) )?(?:verification|validation)"
    r"(?: (?:steps?|plan|commands?|checks|gates?|loop|strategy))?"
    r"|verification checklist|final validation checklist|acceptance|acs?|dod|verify|how to verify"
    r"|independent test(?: criteria)?|manual (?:tests?|testing|checks?|qa)(?: steps| checklist)?"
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

# The forms that count in any section.
_STEP = re.compile(r"(given|when|then|and|but)(?![a-z'])[_:, ]*(.*)", re.IGNORECASE)
_SCENARIO_ON_A_LINE = re.compile(
    r"(?:[^:]{1,80}: )?(?:(?:Given|GIVEN)\b.*?\b(?:Then|THEN|(?<=[,;] )then)"
    r"|(?i:given\b(?>.*?\bwhen\b).*?\bthen)|(?:When|WHEN)\b.*?[^.] (?:Then|THEN))\b(?P<outcome>.*)"
)
_SHALL = re.compile(
    r"(?:(?>.*?(?<![A-Za-z])(?:WHEN|IF|WHILE|WHERE|THE)(?![A-Za-z]))|(?:When|If|While|Where) )"
    r".*?(?<![A-Za-z])(?:SHALL|shall)(?![A-Za-z])(?P<outcome>.*)"
)
_RUN = re.compile(r"(?:step \d+: )?(?:re-?)?run\b|command:", re.IGNORECASE)
_EXPECTED = re.compile(r"expect(?:ed)?(?: (?:output|result|outcome))?", re.IGNORECASE)
_EXPECTED_INLINE = re.compile(r"\bExpected:(.*)")
_BARE_OUTPUT = re.compile(r"(?:clean|ok|empty|nothing|true|false|\d+)\.?", re.IGNORECASE)
_CRITERION_COLUMN = re.compile(
    r"(?:(?:acceptance|success|exit|completion|done|pass) )?criteri(?:on|a)|acceptance|done when|definition of done"
    r"|expected (?:result|outcome)|then"
)
_TARGET_COLUMN = re.compile(r"target|threshold|expected|verif|measure|pass|how to")
_WORDS = re.compile(r"[a-z]{2,}", re.IGNORECASE)
_MOST_STEPS = 100  # before a Then

# Code blocks, and what is not a criterion though it stands among them.
_GHERKIN = ("gherkin", "feature", "cucumber", "ears")
_UNMARKED = ("", "text", "txt")
_SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell")
_OPENING_STEP = re.compile(r"^[ \t]*+(?:Given|When|GIVEN|WHEN) ", re.MULTILINE)
_GHERKIN_TITLE = re.compile(r"\**(?:Scenario(?: Outline| \d+)?|Feature|Background|Examples)\**:")
_EXAMPLES_HEADER = re.compile(r"Examples:[^\n|]{0,80}\s*+\|(.*)")
_PARAMETER = re.compile(r"<([^<>]+)>")
_INLINE_DATA = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")
_GUIDANCE = re.compile(r"\*[^*]+\*|_[^_]+_|\([^()]+\)|.*[:：]\**")
_MARKUP = re.compile(r"(`[^`]*`)|\*\*|^\[[ xX~-]\] *(?:#\d+ )?")


@dataclass(frozen=True)
class Criterion:
    text: str
    line: int
    manual: bool = False  # the plan leaves it to a person
    label: str | None = None  # the plan's own, such as AC-3, or its number in a list; none that another item shares
    names: Names = field(default=Names(), compare=False)


@dataclass(frozen=True)
class Rejected:
    """An item that stands where a criterion should, but is a placeholder, a wish or a dummy."""

    text: str
    line: int
    why: str
    names: Names = field(default=Names(), compare=False)


@dataclass(frozen=True)
class Unread:
    """Why a plan may hold criteria that were not found. Such a plan is not to be used."""

    why: str
    remedy: str


@dataclass(frozen=True)
class Plan:
    criteria: tuple[Criterion, ...]
    rejected: tuple[Rejected, ...]
    unread: Unread | None = None


@dataclass(frozen=True, slots=True)
class _Claim:
    """Something offered as a criterion. `outcome` is the part that must be observable."""

    text: str
    outcome: str
    length: int = 1  # in passages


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
            self.headings = [(depth, counts) for depth, counts in self.headings if depth < boundary.depth]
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
        name, value = _split_label(passage)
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


def read_plan(text: str) -> Plan:
    """Read a Markdown plan. Lines count from 1; any text is a plan, though perhaps one without criteria."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.rstrip().count("\n") >= MOST_LINES:
        return Plan((), (), Unread(f"it has more than {MOST_LINES:,} lines", "Split it into several plans."))
    text = _INLINE_DATA.sub("data:", text)
    parameters = {name.strip() for header in _EXAMPLES_HEADER.findall(text) for name in header.split("|")}
    passages = list(_with_scenarios_unfenced(read_passages(text)))
    criteria, rejected = _judged(passages, parameters)
    if _is_unfilled_template(criteria, rejected, passages):
        rejected += [Rejected(each.text, each.line, STOCK, each.names) for each in criteria]
        rejected.sort(key=lambda item: item.line)
        criteria = []
    return Plan(tuple(criteria), tuple(rejected), next(_unread_parts(text, passages), None))


def _unread_parts(text: str, passages: list[Passage]) -> Iterator[Unread]:
    for passage in passages:
        if passage.kind is Kind.TOO_DEEP:
            yield Unread(f"line {passage.line} is nested more than {MOST_LISTS} deep", "Flatten its lists and quotes.")
    for line, columns in wide_headers(text):
        if any(map(_CRITERION_COLUMN.fullmatch, columns)):
            yield Unread(f"line {line} heads a table of criteria with more than 15 columns", "Remove some columns.")
    for line in _overlong_scenarios(passages):
        yield Unread(f"line {line} opens a scenario with more than {_MOST_STEPS} steps before its Then", "Shorten it.")
    if opened := left_open(text):
        line, inside = opened
        if _hides_criteria(text, line, inside):
            yield Unread(f"line {line} opens a comment or a code block that is never closed", "Close it.")


def _hides_criteria(text: str, line: int, inside: str) -> bool:
    """Whether what is left open at that line would hold criteria as Markdown. Shell commands are read as they are."""
    language, _, body = inside.partition("\n")
    as_markdown = "\n".join([*text.split("\n")[: line - 1], "", body])
    criteria, _ = _judged(read_passages(as_markdown), set())
    is_read = language.strip() in _GHERKIN + _SHELLS and not re.search(r"(?m)^(?:##+|[-*]) ", body)
    return not is_read and any(criterion.line > line for criterion in criteria)


def _judged(passages: list[Passage], parameters: set[str]) -> tuple[list[Criterion], list[Rejected]]:
    listed = list(_in_sections(passages))
    claims = dict(_claims(passages, listed))
    in_section = {index for index, part in enumerate(listed) if part}
    groups = list(groups_of(passages, in_section, claims))
    all_names = [names_of(claim.text, passages[index], groups[index]) for index, claim in claims.items()]
    criteria, rejected = [], []
    for index, names, label in zip(claims, all_names, telling_labels(all_names), strict=True):
        claim, passage = claims[index], passages[index]
        shown = _MARKUP.sub(r"\1", claim.text).strip()
        if why := _fault(claim, parameters):
            rejected.append(Rejected(shown, passage.line, why, names))
        else:
            criteria.append(Criterion(shown, passage.line, is_manual(claim.text, passage, groups[index]), label, names))
    return criteria, rejected


def _is_unfilled_template(criteria: list[Criterion], rejected: list[Rejected], passages: list[Passage]) -> bool:
    """Its criteria are all stock lines, and stand beside blank ones, or in a plan that is blank for the most part."""
    if not criteria or not all(is_stock(criterion.text) for criterion in criteria):
        return False
    if any(item.why in (PLACEHOLDER, PROMPT) for item in rejected):
        return True
    filled, blank = 0, sum(item.why != WISH for item in rejected)
    judged = {item.line for item in criteria} | {item.line for item in rejected}
    for passage, after in zip(passages, [*passages[1:], None], strict=True):
        if after and passage.kind is after.kind is Kind.HEADING and after.depth <= passage.depth:
            blank += 1  # an empty section
        if passage.line in judged or passage.kind not in (Kind.HEADING, Kind.ITEM, Kind.PROSE, Kind.ROW):
            continue
        if why_not_checkable(passage.text) in (PLACEHOLDER, PROMPT):
            blank += 1
        elif passage.kind is not Kind.HEADING and not _GUIDANCE.fullmatch(passage.text):
            filled += 1
    return blank > filled


def _with_scenarios_unfenced(passages: list[Passage]) -> Iterator[Passage]:
    for passage in passages:
        may_hold_steps = passage.kind is Kind.CODE and passage.language in _GHERKIN + _UNMARKED
        if may_hold_steps and _OPENING_STEP.search(passage.text):
            yield from split_prose(passage.text, passage.line, passage.depth)
        else:
            yield passage


def _claims(passages: list[Passage], in_sections: list[Passage | None]) -> Iterator[tuple[int, _Claim]]:
    """Each with the index of its first passage."""
    unread = 0
    for index, listed in enumerate(in_sections):
        if index < unread:
            continue
        claim = _claim_at(passages, index)
        if not claim and listed and _is_item(listed, passages[index + 1 : index + 2]):
            claim = _as_claim(listed)
        if claim:
            unread = index + claim.length
            yield index, claim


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


def _fault(claim: _Claim, parameters: set[str]) -> str | None:
    def filled(text: str) -> str:
        """A Scenario Outline's `<count>` is filled in by its table of examples."""
        return _PARAMETER.sub(lambda slot: f"`{slot[1]}`" if slot[1] in parameters else slot[0], text)

    if claim.text != claim.outcome and holds_placeholder(filled(claim.text)):
        return PLACEHOLDER
    return why_not_checkable(filled(claim.outcome))


def _in_sections(passages: list[Passage]) -> Iterator[Passage | None]:
    """For each passage in turn, its part that stands in a section of criteria, or None."""
    outline = _Outline()
    for passage in passages:
        if passage.kind in (Kind.HEADING, Kind.RULE, Kind.OPENING_TAG, Kind.CLOSING_TAG):
            outline.cross(passage)
            is_item = passage.kind is Kind.HEADING and outline.counts and _NUMBERED.match(passage.text)
            yield passage if is_item else None
        else:
            yield outline.read(passage)


def _split_label(passage: Passage) -> tuple[str, str]:
    """The name and value of `Name: value`, `**Name:** value` or a lone `**Name**`; else two empty strings."""
    if passage.kind not in (Kind.ITEM, Kind.PROSE):
        return "", ""
    text = without_lead(passage.text)
    if label := _LABEL.fullmatch(text):
        if label["name"]:
            return label["name"].strip("*_ "), label["value"].strip()
        if not label["rest"].strip("*_ ") or label["bold"].lower() == "done when":
            return label["bold"], label["rest"].strip()
    if len(text) < 30 and _CRITERIA.fullmatch(text.lower()):
        return text, ""
    return "", ""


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


def _claim_at(passages: list[Passage], index: int) -> _Claim | None:
    """The claim that starts at `passages[index]`, if one does."""
    passage = passages[index]
    if passage.kind is Kind.ROW:
        return _criterion_row(passage)
    if passage.kind is Kind.CODE:
        return _checked_command(passages[index : index + 3])
    if passage.kind not in (Kind.ITEM, Kind.PROSE):
        return None
    if _RUN.match(_words(passage)):
        return _checked_command(passages[index : index + 4])
    return _scenario(passages, index) or _one_sentence(passage)


def _as_claim(passage: Passage) -> _Claim:
    """A passage taken whole: code as a code span, a row without its bookkeeping."""
    text = passage.text
    if passage.kind is Kind.CODE:
        lines = (line.strip().replace("`", "'") for line in text.split("\n"))
        text = "; ".join(f"`{line}`" for line in lines if line and not line.startswith("#"))
    elif passage.kind is Kind.ROW:
        cells = [cell for name, cell in columns_of(passage) if not BOOKKEEPING_COLUMN.fullmatch(name)]
        says_something = len(cells) == 1 or any(cells[1:])  # of several cells, the first is only a title
        return _Claim(text, " ".join(cells) if says_something else "")
    return _Claim(text, text)


def _words(passage: Passage) -> str:
    return without_lead(without_manual_mark(passage.text)).replace("**", "")


def _scenario(passages: list[Passage], start: int) -> _Claim | None:
    """Steps in a row, from a Given or When through its Then to the last And."""
    steps: list[Passage] = []
    outcomes: list[str] = []
    for index in range(start, len(passages)):
        if not outcomes and len(steps) > _MOST_STEPS:
            break
        passage = passages[index]
        keyword, rest = _step(passage)
        if not keyword and steps and passage.kind is Kind.ITEM and passage.depth > steps[0].depth:
            keyword, rest = "and", passage.text  # a step's details, listed beneath it
        if keyword not in _next_keywords(steps, outcomes):
            break
        if keyword == "then" or outcomes:
            outcomes.append(rest)
        elif sentence := _one_sentence(passage):
            outcomes.append(sentence.outcome)
        steps.append(passage)
    if not outcomes:
        return None
    return _Claim(" ".join(step.text for step in steps), " and ".join(filter(None, outcomes)), len(steps))


def _overlong_scenarios(passages: list[Passage]) -> Iterator[int]:
    """The first line of each that `_scenario` gives up on."""
    steps: list[Passage] = []
    for passage in passages:
        keyword, _ = _step(passage)
        is_detail = bool(steps) and passage.kind is Kind.ITEM and passage.depth > steps[0].depth
        if keyword == "then" and len(steps) > _MOST_STEPS:
            yield steps[0].line
        if keyword == "then" or not (keyword or is_detail) or _one_sentence(passage):
            steps = []
        elif keyword == "given":
            steps = [passage]
        elif steps or keyword == "when":
            steps.append(passage)


def _next_keywords(steps: list[Passage], outcomes: list[str]) -> tuple[str, ...]:
    if outcomes:
        return ("then", "and", "but")
    if not steps:
        return ("given", "when")
    last_keyword, _ = _step(steps[-1])
    if last_keyword == "when":
        return ("then", "and", "but")
    return ("when", "then", "and", "but")


def _step(passage: Passage) -> tuple[str, str]:
    if passage.kind not in (Kind.ITEM, Kind.PROSE) or _is_narrative(passage):
        return "", ""
    step = _STEP.match(_words(passage))
    return (step[1].lower(), step[2]) if step else ("", "")


def _one_sentence(passage: Passage) -> _Claim | None:
    words = _words(passage)
    found = _SCENARIO_ON_A_LINE.match(words) or _SHALL.match(words)
    return _Claim(passage.text, found["outcome"]) if found else None


def _is_narrative(passage: Passage) -> bool:
    """In "When we began, it was slow." and "Then we add a cache." the first word is not a keyword."""
    text = passage.text
    return text.startswith(("Then we ", "Then I'll ", "Then, ")) or (
        passage.kind is Kind.PROSE and text.startswith(("When ", "Given ")) and text.endswith((".", ":"))
    )


def _checked_command(passages: list[Passage]) -> _Claim | None:
    """`Run:` or a bare code block, then `Expected:`. Either label may keep its value in a code block."""
    run, *rest = passages
    inline = None if run.kind is Kind.CODE else _EXPECTED_INLINE.search(_words(run))
    if inline:
        return _Claim(run.text, inline[1])
    commands = rest[:1] if rest and rest[0].kind is Kind.CODE else []
    expected = rest[len(commands) :]
    name, outcome = _split_label(expected[0]) if expected else ("", "")
    if not _EXPECTED.fullmatch(name):
        return None
    parts = [run, *commands, expected[0]]
    if not outcome and expected[1:] and expected[1].kind in (Kind.CODE, Kind.ITEM):
        parts.append(expected[1])
        outcome = _as_claim(expected[1]).text
    if _BARE_OUTPUT.fullmatch(outcome):
        outcome = f"`{outcome}`"
    return _Claim(" ".join(_as_claim(part).text for part in parts), outcome, len(parts))


def _criterion_row(row: Passage) -> _Claim | None:
    """A row under a criterion column, unless the table only weighs options ("Cost | high | low")."""
    columns = columns_of(row)
    for name, cell in columns:
        if not _CRITERION_COLUMN.fullmatch(name):
            continue
        targets = [value for other, value in columns if other != name and _TARGET_COLUMN.match(other)]
        is_bare_column = name.startswith("criteri")
        is_a_few_words = cell.isascii() and len(_WORDS.findall(cell)) <= 2
        if is_bare_column and is_a_few_words and not targets:
            continue
        text = " | ".join(filter(None, [cell, *targets]))
        outcome = text if cell else ""
        return _Claim(text if is_bare_column else row.text, outcome)
    return None
