"""A log as pages of whole, bounded lines, and the few lines of a page that are worth reading.

The pages depend on the log's bytes alone, not on how they were sliced. No Python code runs for each line.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcp_setpoint.rules.causes.kinds import KINDS, PLACE

PAGE_BYTES = 1 << 18
MARGIN = 40  # lines that can be read on either side of any line, whichever page they are on
_END = 600  # bytes kept from each end of a longer line
_PLACE = re.compile(rb"\.[a-z][a-z+]{0,6}(?::\d|\(\d|:? line \d)")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_SEPARATORS = (string.digits + "/\\._,;'\"()[]{}").encode()
_TO_WORDS = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_CUES = [
    (cue, max(cue.encode().translate(_TO_WORDS).split(), key=len, default=b""), cue.encode())
    for cue in {cue for kind in KINDS for cue in kind.cues} - {PLACE}
]
_SKIMMED = 16


@dataclass(frozen=True)
class Page:
    """`lines[start:stop]` belong to this page; the rest are margins shared with its neighbours."""

    number: int  # of lines[0], counted from 1
    lines: list[bytes]
    start: int
    stop: int

    @property
    def is_last(self) -> bool:
        return self.stop == len(self.lines)


def pages(chunks: Iterable[bytes]) -> Iterator[Page]:
    """Every line on exactly one page. There is always a last page, even if it is empty."""
    lines, number, start = [b""], 1, 0
    for block in _blocks(chunks):
        if len(lines) > 3 * MARGIN:
            yield Page(number, lines, start, len(lines) - MARGIN)
            number += len(lines) - 2 * MARGIN
            lines, start = lines[-2 * MARGIN :], MARGIN
        added = (lines[-1] + block).split(b"\n")
        if max(map(len, added)) > 2 * _END:
            added = [_shortened(line) for line in added]
        lines[-1:] = added
    yield Page(number, lines, start, len(lines))


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for chunk in chunks:
        for offset in range(0, len(chunk), PAGE_BYTES):
            held += chunk[offset : offset + PAGE_BYTES]
            if len(held) >= PAGE_BYTES:
                yield bytes(held[:PAGE_BYTES])
                del held[:PAGE_BYTES]
    yield bytes(held)


def _shortened(line: bytes) -> bytes:
    if len(line) <= 2 * _END:
        return line
    gap = b"\r" if b"\r" in line[_END:-_END] else b" ... "
    return line[:_END] + gap + line[-_END:]


def lines_with_cues(lines: list[bytes], *, skim: bool) -> list[tuple[int, set[str]]]:
    """The index of each line that holds a cue, in order, with its cues.

    Skimming takes only the first and last few occurrences of each cue: a flood is cheap, and a rare cue still shows.
    """
    indexes = _unrepeated(lines)
    text = _COLOUR.sub(b"", b"\n".join(map(lines.__getitem__, indexes))).lower()
    found: defaultdict[int, set[str]] = defaultdict(set)
    row = counted = 0
    occurrences = ((at, cue) for cue, offsets in _cue_offsets(text) for at in (_ends(offsets) if skim else offsets))
    for offset, cue in sorted(occurrences):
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


def _cue_offsets(text: bytes) -> Iterator[tuple[str, list[int]]]:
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
