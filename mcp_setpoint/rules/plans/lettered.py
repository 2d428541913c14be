"""Lists that Markdown does not know, marked `a)`, `A.`, `(i)` or `(1)`."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from string import ascii_lowercase

MARK = r"\((?:[A-Za-z]|[ivx]{2,5}|[IVX]{2,5}|\d{1,2})\)|(?:[A-Za-z]|[ivx]{2,5}|[IVX]{2,5})[.)]"
_ITEM = re.compile(rf"(?P<indent>[ \t>]*)(?P<mark>{MARK})[ \t]+(?P<words>\S.*)")
_ONES = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ROMAN = [tens + ones for tens in ("", "x", "xx") for ones in _ONES]
_IN_ORDER = {*pairwise(ascii_lowercase), *pairwise(_ROMAN), *pairwise(map(str, range(100)))}
_ENDS_A_THOUGHT = re.compile(r"^[\s>]*(?:$|#|[-=]{3})|[.:：;>*]\s*$")


def as_markdown_lists(text: str, without_code: str) -> str:
    """With Markdown's own marks in their place. Both texts have the same number of lines."""
    lines = text.split("\n")
    for index, item in dict(_items(without_code.split("\n"))).items():
        number = item["mark"].strip("()")
        if not _is_title(lines, index):
            lines[index] = lines[index].replace(item["mark"], f"{number})" if number.isdigit() else "-", 1)
    return "\n".join(lines)


def _items(lines: Sequence[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """It takes two in a row to make a list, since a wrapped line may begin with a mark by chance."""
    last: dict[str, tuple[int, re.Match[str]]] = {}
    listed = set()
    for index, line in enumerate(lines):
        if line.startswith("#"):
            last.clear()
        item = _ITEM.match(line)
        if not item:
            continue
        style = _style(item)
        is_fresh = index == 0 or bool(_ENDS_A_THOUGHT.search(lines[index - 1]))
        is_capital = item["words"][0].isupper()
        if style in last:
            before, earlier = last[style]
            is_next = (_count(earlier), _count(item)) in _IN_ORDER
            is_after_gap = is_capital and (is_fresh or before == index - 1) and (before in listed or ")" in style)
            if is_next or is_after_gap:
                yield last[style]
                yield index, item
                listed.add(index)
            elif not is_fresh:
                continue
        elif not (is_fresh or is_capital or _ITEM.match(lines[index - 1])):
            continue
        last[style] = index, item


def _style(item: re.Match[str]) -> str:
    """What the items of one list share: their indent, their brackets, and letters of one case or digits."""
    mark = re.sub(r"\d+", "1", item["mark"])
    return item["indent"] + re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", mark))


def _count(item: re.Match[str]) -> str:
    return item["mark"].strip("().").lower()


def _is_title(lines: Sequence[str], index: int) -> bool:
    """As "B. Acceptance criteria:" is, with bullets below it that are not indented."""
    if index and lines[index - 1].strip():
        return False
    return re.match(r".*[:*] *\n+(?:[-*+]|1[.)]) ", "\n".join(lines[index : index + 3])) is not None
