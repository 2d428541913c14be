"""The `**Covers**:` lines of an eval's README. Their text is a plan's, and may hold what looks like a key."""

import re

from mcp_setpoint.rules.evals.metadata import Covers

_KEY = r"(?:\*\*|__)covers ?(?:[:：](?:\*\*|__)|(?:\*\*|__) ?(?:[:：|]|$))"
_OPENING = r"[-*+>|#\s]{0,16}?(?:\d{1,3}[.)]\s)?"
_ANY_KEY = r"(?:\*\*|__)[a-z][a-z -]{0,30}?(?:\([a-z ]{1,20}\))?(?::(?:\*\*|__)|(?:\*\*|__) ?[:|])"
_PLAIN_KEY = r"(?:timeout|isolation|expected outcome|optional|judged by|covers):"
_SETTING = (  # a key that we read, with a value that suits it
    r"(?:\*\*|__)(?:timeout(?: ?\([a-z ]{1,20}\))?[*_:| `~]+\d|isolation[*_:| `]+(?:parallel|destructive|non-)"
    r"|optional[*_:| `]+(?:yes|no|true)\b|expected outcome[*_:| `]+expected|judged by[*_:| `]+(?:tests|exit))"
)
_FIRST = re.compile(
    rf"{_OPENING}(?:{_KEY}|[*_]covers(?::[*_]|[*_]:)|covers ?[:：])|#+ covers$|\| *covers *\|(?= *\S)", re.IGNORECASE
)
_STARTS_WITH_KEY = re.compile(rf"{_OPENING}(?:{_ANY_KEY}|{_PLAIN_KEY})", re.IGNORECASE)
_LATER = re.compile(rf"`[^`]*`|(?P<key>(?<!\S){_KEY}|[·•] covers:)", re.IGNORECASE)
_END = re.compile(rf"`[^`]*`|(?P<end>\s[·•] +(?:{_ANY_KEY}|{_PLAIN_KEY})|\s(?:{_SETTING}|{_KEY}))", re.IGNORECASE)
_LISTED_SETTING = re.compile(rf"{_SETTING}|{_KEY}|{_PLAIN_KEY}", re.IGNORECASE)
_BULLET = re.compile(r"(?P<indent>[>\s]*+)(?:[-*+•]|\d{1,3}[.)])\s+(?P<text>.*)")
_STARTS_AFRESH = re.compile(r"\s*(?:$|[#|])")
_MOST_FOLLOWING = 12


def take_covers(prose: str) -> tuple[tuple[Covers, ...], list[str]]:
    """The README's Covers, and its lines without them."""
    lines = prose.split("\n")
    found = []
    for index, line in enumerate(lines):
        if "covers" not in line.lower():
            continue
        texts, lines[index] = _split_line(line.rstrip())
        if texts == [""] and (listed := _take_list(lines, index, line)):
            found += listed
            continue
        found += [Covers(index + 1, text) for text in texts]
        if texts and line.rstrip().endswith(texts[-1]):
            found[-1] = found[-1]._replace(following=_following(lines, index))
    return tuple(found), lines


def _split_line(line: str) -> tuple[list[str], str]:
    """The text after each Covers key, and the rest of the line."""
    key = _FIRST.match(line)
    if not key and _STARTS_WITH_KEY.match(line):
        key = _outside_code(_LATER, line)
    texts, others = [], []
    while key:
        others.append(line[: key.start()])
        line = line[key.end() :]
        end = _outside_code(_END, line)
        length = end.start() if end else len(line)
        texts.append(line[:length].strip().strip(" |"))
        line = line[length:]
        key = _outside_code(_LATER, line)
    return texts, "".join([*others, line])


def _outside_code(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    return next((found for found in pattern.finditer(line) if found.lastgroup), None)


def _take_list(lines: list[str], label_index: int, label: str) -> list[Covers]:
    """The bullets below a label. If the label is a bullet itself, they are those nested in it."""
    label_bullet = _BULLET.match(label)
    least_indent = len(label_bullet["indent"]) + 1 if label_bullet else 0
    found: list[Covers] = []
    wrapped_until = 0
    for index in range(label_index + 1, len(lines)):
        if index <= wrapped_until or not lines[index].strip():
            continue
        bullet = _BULLET.match(lines[index])
        if not bullet or len(bullet["indent"]) < least_indent or _LISTED_SETTING.match(bullet["text"]):
            break
        found.append(Covers(index + 1, bullet["text"].strip(), _following(lines, index)))
        wrapped_until = index + len(found[-1].following)
        lines[index] = ""
    return found


def _following(lines: list[str], index: int) -> tuple[str, ...]:
    following = []
    for line in lines[index + 1 : index + 1 + _MOST_FOLLOWING]:
        if _STARTS_AFRESH.match(line) or _BULLET.match(line) or _STARTS_WITH_KEY.match(line):
            break
        following.append(line.strip())
    return tuple(following)
