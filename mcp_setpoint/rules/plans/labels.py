"""A plan's own labels for its criteria, such as `AC-3`, and its mark for those that are left to a person."""

import re
from functools import lru_cache

_USUAL_PREFIX = r"(?:ac|sc|n?fr|req|us|tc|dod|criterion|scenario)"
_NUMBER = r"\d{1,6}(?:[.-]\d{1,6}){0,3}[a-z]?"
_USUAL = rf"{_USUAL_PREFIX}[-_ ]?#?{_NUMBER}|#\d{{1,6}}"
_ANY = rf"(?:{_USUAL}|[a-z]{{1,6}}\d{{0,3}}(?:[-_.][a-z]{{1,12}})?[-_]?{_NUMBER}|\d{{1,2}}(?:\.\d{{1,2}}){{0,3}})"
_SEPARATOR = r"(?:[:：]|[.)](?!\S)|\s[-–—|]\s|[–—])"
# "UTF-8 input is accepted" has no label. So one with an unusual prefix counts only where it is set apart.
_LEADING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"[*_`]*[\[(](?P<label>{_ANY})[\])](?:\([^()\s]*\))?[*_`]*{_SEPARATOR}?",
        rf"[*_`]*(?P<label>{_ANY})[*_`]*{_SEPARATOR}(?!\d)(?:\*\*|__)?",
        rf"[*_`]*(?P<label>{_USUAL})[*_`]*(?!\S){_SEPARATOR}?",
        rf"\*\*(?P<label>{_ANY})\*\*(?=\s+(?-i:[^a-z\s]))",
    )
]
_ALONE = re.compile(rf"[\s*_`\"'\[(]*(?P<label>{_ANY}|\d{{1,6}})[\s*_`\"'\]).:]*", re.IGNORECASE)
_BETWEEN_LABELS = re.compile(r"(?:[,;/&+·、，]|\band\b)|(?<=[\d*`\]])\s(?=[*`\[]*[A-Za-z#])", re.IGNORECASE)
_BOX = re.compile(r"\s*(?:[-*+•]\s+)?(?:\[[ xX~-]\]\s*)?(?:[✅☐☑✓✔⬜]\ufe0f?\s*)?")

_BY_HAND = r"check|test|verification|validation|review|step|qa|only|checked|tested|verified|testing|inspection"
_MANUAL_OR_CODE = re.compile(
    rf"(?P<code>`[^`]*`)|[*_]{{0,3}}(?:(?<![^\W_])|(?<=[^\x00-\x7f]))[(\[（][*_ ]*"
    rf"(?:manual(?:ly)?(?:[ -](?:{_BY_HAND})s?){{0,2}}|(?:check|test|verif)\w* manually)"
    r"[*_ ]*(?:(?::|[-–—] )[^()\[\]]*)?(?:[)）]|\](?![(\[]))[*_]{0,3}",
    re.IGNORECASE,
)
_MANUAL_TITLE = re.compile(
    rf"(?:[^:]+: )?manual(?: (?:{_BY_HAND}|acceptance|criteria|checklist|plan|required)s?)+(?: ?[(:–—].*| - .*)?"
)


@lru_cache(maxsize=4096)
def split_label(text: str) -> tuple[str | None, str]:
    """`**AC-3**: words` as its label and its words. A bullet or checkbox before them is dropped."""
    text = without_box(text)
    for pattern in _LEADING:
        if found := pattern.match(text):
            return found["label"], text[found.end() :].strip()
    return None, text


def without_box(text: str) -> str:
    return _BOX.sub("", text, count=1).strip()


def lone_label(text: str) -> str | None:
    found = _ALONE.fullmatch(text)
    return found["label"] if found else None


def listed_labels(text: str) -> list[str]:
    """Those of `AC-1, AC-2`. There are none if the text holds anything else."""
    labels = []
    for piece in filter(str.strip, _BETWEEN_LABELS.split(text)):
        label = lone_label(piece)
        if label is None:
            return []
        labels.append(label)
    if len({label[0].isalpha() for label in labels}) > 1:  # the 2 of "AC-1, 2" is not some list's second item
        return []
    return labels


def label_key(label: str) -> tuple[str, ...]:
    """What `AC-03` and `ac3` share, and `3`, `#3` and `criterion 3`."""
    parts = re.findall(r"[a-z]+|\d+", label.lower().removeprefix("criterion"))
    return tuple(part.lstrip("0") for part in parts)


def without_manual_mark(text: str) -> str:
    if "manual" not in text.lower():
        return text
    return _MANUAL_OR_CODE.sub(lambda found: found["code"] or "", text)


def has_manual_mark(text: str) -> bool:
    return without_manual_mark(text) != text


def is_manual_title(title: str) -> bool:
    """Of a heading or a label, such as "Manual verification"."""
    return bool(_MANUAL_TITLE.fullmatch(title[:200].lower().replace("*", "").strip("_: ")))
