"""Characters that a reader could not see, spelt out in one way for every diff and log."""

import re

# Python takes these for printable, but they have no shape of their own.
_BLANKS = "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
# What shapes an emoji or a word outside ASCII, and the wide space of East Asian text.
_PART_OF_WRITING = r"((?<=[^\x00-\x7f])(?:[\ufe0e\ufe0f]|[\u200c\u200d](?=[^\x00-\x7f]))|\ufe0f(?=\u20e3)|\u3000)"
_NAMES = {"\r": "CR", "\n": "LF", "\t": "tab", " ": "space"}
_BYTES = range(0xDC80, 0xDD00)  # how Python holds those that are not UTF-8

SPELLING = rf"⟨(?:U\+[0-9A-F]{{4,6}}|x[0-9A-F]{{2}}|{'|'.join(_NAMES.values())})⟩"  # a pattern


def can_be_seen(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not re.search(_BLANKS, text))


def spelt(text: str) -> str:
    """Each character that cannot be seen, or that reorders others, as in ⟨U+202E⟩; a byte that is not UTF-8, ⟨xE9⟩."""
    if can_be_seen(text):
        return text
    unseen = [each for each in set(text) if not can_be_seen(each) and each != "\t"]
    return text.translate({ord(each): _spelling(each) for each in unseen})


def spelt_in_diff(line: str) -> str:
    """Also a blank that ends a changed line: after a backslash, it changes what a script does."""
    text = spelt(line)
    if text.startswith(("+", "-")) and text.endswith((" ", "\t")):
        return text[:-1] + _spelling(text[-1])
    return text


def spelt_in_log(text: str) -> str:
    """Emoji, and scripts that need joiners, stay as they are written."""
    if text.isascii():
        return spelt(text)
    pieces = re.split(_PART_OF_WRITING, text)
    pieces[::2] = map(spelt, pieces[::2])
    return "".join(pieces)


def _spelling(character: str) -> str:
    code = ord(character)
    if code in _BYTES:
        return f"⟨x{code & 0xFF:02X}⟩"
    return f"⟨{_NAMES.get(character) or f'U+{code:04X}'}⟩"
