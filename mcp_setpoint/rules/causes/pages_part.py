"""A log as pages of whole, bounded lines. The pages depend on its bytes alone, not on how they were sliced."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

PAGE_BYTES = 1 << 18
MARGIN = 40  # lines that can be read on either side of any line, whichever page they are on
_END = 600  # bytes kept from each end of a longer line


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
