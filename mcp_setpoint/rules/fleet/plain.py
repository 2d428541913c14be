"""Text that looks the same is read the same, whichever of Unicode's forms it was typed in."""

import re
import unicodedata

# The soft hyphen, characters of no width, marks of direction, variation selectors and the byte-order mark.
_INVISIBLE = re.compile("[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_HYPHENS = re.compile("[\u2010-\u2013\u2212]")


def plain(text: str) -> str:
    """A no-break space becomes a space, a full-width digit a digit, and a letter and its accent one character."""
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _HYPHENS.sub("-", composed)
