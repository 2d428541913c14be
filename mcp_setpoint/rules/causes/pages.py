"""The few lines of a page that are worth reading, found without running Python code for each line."""

import re
import string
from collections import defaultdict
from collections.abc import Iterator

from mcp_setpoint.rules.causes.kinds import KINDS, PLACE

_PLACE = re.compile(rb"\.[a-z][a-z+]{0,6}(?::\d|\(\d|:? line \d)")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_SEPARATORS = (string.digits + "/\\._,;'\"()[]{}").encode()
_TO_WORDS = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_CUES = [
    (cue, max(cue.encode().translate(_TO_WORDS).split(), key=len, default=b""), cue.encode())
    for cue in {cue for kind in KINDS for cue in kind.cues} - {PLACE}
]
_SKIMMED = 16


def suspects(lines: list[bytes], *, skim: bool) -> list[tuple[int, set[str]]]:
    """The index of each line that holds a cue, in order, with its cues.

    Skimming takes only the first and last few sightings of each cue: a flood is cheap, and a rare cue still shows.
    """
    indexes = _unrepeated(lines)
    text = _COLOUR.sub(b"", b"\n".join(map(lines.__getitem__, indexes))).lower()
    found: defaultdict[int, set[str]] = defaultdict(set)
    row = counted = 0
    sightings = ((at, cue) for cue, offsets in _sightings(text) for at in (_ends(offsets) if skim else offsets))
    for offset, cue in sorted(sightings):
        row += text.count(b"\n", counted, offset)
        counted = offset
        found[indexes[row]].add(cue)
    return list(found.items())


def _unrepeated(lines: list[bytes]) -> list[int]:
    """Of lines that differ only in numbers and ids, the first and the last. `0 failed` is not `2 failed`."""
    shapes = b"\n".join(lines).replace(b" 0", b" zero").translate(None, b"0123456789abcdef").split(b"\n")
    last = dict(zip(shapes, range(len(lines)), strict=False))
    first = dict(zip(reversed(shapes), reversed(range(len(lines))), strict=False))
    return sorted({*first.values(), *last.values()})


def _sightings(text: bytes) -> Iterator[tuple[str, list[int]]]:
    # A page has few distinct words, so looking among those first spares most passes over the whole text.
    vocabulary = b" ".join(set(text.translate(_TO_WORDS).split()))
    for cue, word, spelling in _CUES:
        if word in vocabulary:
            yield cue, list(_offsets(spelling, text))
    yield PLACE, [place.start() for place in _PLACE.finditer(text)]


def _offsets(spelling: bytes, text: bytes) -> Iterator[int]:
    offset = text.find(spelling)
    while offset >= 0:
        end = offset + len(spelling)
        yield end - 1  # a cue may start with the line feed before its line
        offset = text.find(spelling, end)


def _ends(offsets: list[int]) -> list[int]:
    return offsets[:_SKIMMED] + offsets[-_SKIMMED:]
