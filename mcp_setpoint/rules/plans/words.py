"""When two texts are the same words. Marks and spacing do not count; signs such as `<` and `-` do."""

import re
import unicodedata
from functools import lru_cache

from mcp_setpoint.rules.plans.labels import without_manual_mark
from mcp_setpoint.text import inert

Words = tuple[str, ...]

_ESCAPE = re.compile(r"\\([*_`<>|#!:\[\]])")
_LINK = re.compile(r"\[([^\[\]]*)\]\(([^()\s]*)\)")
_CODE = re.compile(r"`([^`]+)`")
_EMPHASIS = re.compile(r"(?<![^\W_])(\*|_{1,2})(?=[^\s*_])(.{1,300}?)(?<=\S)\1(?![^\W_])")
_TYPOGRAPHY = str.maketrans("‐‑–—−。", "-----.", "\u200b\u00ad\ufe0f")
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
_WORD = re.compile(rf"\d+(?:\.\d+)*|[^\W\d{_UNSPACED}]+|[^\s,、\"'‘’“”„«»「」]")
_LIMITING = re.compile(r"\b(?:not|no|never|none|nor|neither|cannot|\w+n t|only|unless|except|without|but|until)\b")
_ADDING = frozenset({"and", "or", "also", "plus", "then", "while", "if", "when", "as", "even", ";", ".", "&", "(", "-"})


@lru_cache(maxsize=4096)
def words_of(text: str) -> Words:
    text = _LINK.sub(r"\1", without_manual_mark(_as_shown(text))).replace("<br>", " ")
    text = _EMPHASIS.sub(r"\2", text.replace("`", "").replace("**", ""))
    text = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    words = _WORD.findall(text.lstrip("| "))
    while words and words[-1] in ".;:!|\\":
        words.pop()
    return tuple(words)


@lru_cache(maxsize=4096)
def literals_of(text: str) -> Words:
    """Its code spans and link targets, which tell `-v` from `-V` where a plan has both."""
    text = _as_shown(text)
    return (*_CODE.findall(text), *(target for _, target in _LINK.findall(text)))


def is_plain_part(part: Words, whole: Words) -> bool:
    """A run of its words, where the rest neither limits them nor goes on to a further demand."""
    for start in range(len(whole) - len(part) + 1):
        if part and whole[start : start + len(part)] == part:
            before, after = whole[:start], whole[start + len(part) :]
            rest = " ".join(before + after)
            is_english = not re.search(r"[^\W\x00-\x7f]", rest)  # or else a limit would go unseen
            return is_english and not _LIMITING.search(rest) and _ADDING.isdisjoint(after)
    return False


def _as_shown(text: str) -> str:
    return _ESCAPE.sub(r"\1", inert(" ".join(text.split())))
