"""The forms that are criteria wherever they stand: scenarios, SHALL rules, checked commands and tables."""

import re
from dataclasses import dataclass

from mcp_setpoint.rules.plans.criterion import without_lead
from mcp_setpoint.rules.plans.passages import Kind, Passage
from mcp_setpoint.rules.plans.plan_sections import split_label


@dataclass(frozen=True, slots=True)
class Claim:
    """Something offered as a criterion. `outcome` is the part that must be observable."""

    text: str
    outcome: str
    length: int = 1  # in passages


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
_BOOKKEEPING_COLUMN = re.compile(r"#|id|no\.?|status|owner|priority|done|notes?")
_WORDS = re.compile(r"[a-z]{2,}", re.IGNORECASE)
_MOST_STEPS = 20


def claim_at(passages: list[Passage], index: int) -> Claim | None:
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


def as_claim(passage: Passage) -> Claim:
    """A passage taken whole: code as a code span, a row without its bookkeeping."""
    text = passage.text
    if passage.kind is Kind.CODE:
        lines = (line.strip().replace("`", "'") for line in text.split("\n"))
        text = "; ".join(f"`{line}`" for line in lines if line and not line.startswith("#"))
    elif passage.kind is Kind.ROW:
        cells = [cell for name, cell in _columns(passage) if not _BOOKKEEPING_COLUMN.fullmatch(name)]
        return Claim(text, " ".join(cells) if any(cells[1:]) or len(cells) == 1 else "")
    return Claim(text, text)


def _words(passage: Passage) -> str:
    return without_lead(passage.text).replace("**", "")


def _columns(row: Passage) -> list[tuple[str, str]]:
    return [(name.strip("*_ ").lower(), cell) for name, cell in row.cells]


def _scenario(passages: list[Passage], start: int) -> Claim | None:
    """Steps in a row, from a Given or When through its Then to the last And."""
    steps: list[Passage] = []
    outcomes: list[str] = []
    for passage in passages[start : start + _MOST_STEPS]:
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
    return Claim(" ".join(step.text for step in steps), " and ".join(filter(None, outcomes)), len(steps))


def _next_keywords(steps: list[Passage], outcomes: list[str]) -> tuple[str, ...]:
    if outcomes:
        return ("then", "and", "but")
    if not steps:
        return ("given", "when")
    return ("then", "and", "but") if _step(steps[-1])[0] == "when" else ("when", "then", "and", "but")


def _step(passage: Passage) -> tuple[str, str]:
    if passage.kind not in (Kind.ITEM, Kind.PROSE) or _is_narrative(passage):
        return "", ""
    step = _STEP.match(_words(passage))
    return (step[1].lower(), step[2]) if step else ("", "")


def _one_sentence(passage: Passage) -> Claim | None:
    words = _words(passage)
    found = _SCENARIO_ON_A_LINE.match(words) or _SHALL.match(words)
    return Claim(passage.text, found["outcome"]) if found else None


def _is_narrative(passage: Passage) -> bool:
    """In "When we began, it was slow." and "Then we add a cache." the first word is not a keyword."""
    text = passage.text
    return text.startswith(("Then we ", "Then I'll ", "Then, ")) or (
        passage.kind is Kind.PROSE and text.startswith(("When ", "Given ")) and text.endswith((".", ":"))
    )


def _checked_command(passages: list[Passage]) -> Claim | None:
    """`Run:` or a bare code block, then `Expected:`. Either label may keep its value in a code block."""
    run, *rest = passages
    if run.kind is not Kind.CODE and (inline := _EXPECTED_INLINE.search(_words(run))):
        return Claim(run.text, inline[1])
    commands = rest[:1] if rest and rest[0].kind is Kind.CODE else []
    expected = rest[len(commands) :]
    name, outcome = split_label(expected[0]) if expected else ("", "")
    if not _EXPECTED.fullmatch(name):
        return None
    parts = [run, *commands, expected[0]]
    if not outcome and expected[1:] and expected[1].kind in (Kind.CODE, Kind.ITEM):
        parts.append(expected[1])
        outcome = as_claim(expected[1]).text
    if _BARE_OUTPUT.fullmatch(outcome):
        outcome = f"`{outcome}`"
    return Claim(" ".join(as_claim(part).text for part in parts), outcome, len(parts))


def _criterion_row(row: Passage) -> Claim | None:
    """A row under a criterion column, unless the table only weighs options ("Cost | high | low")."""
    columns = _columns(row)
    for name, cell in columns:
        if not _CRITERION_COLUMN.fullmatch(name):
            continue
        targets = [value for other, value in columns if other != name and _TARGET_COLUMN.match(other)]
        if targets or not name.startswith("criteri") or len(_WORDS.findall(cell)) > 2 or not cell.isascii():
            text = " | ".join(filter(None, [cell, *targets]))
            return Claim(text if name.startswith("criteri") else row.text, text if cell else "")
    return None
