"""How two versions of a file differ, for a person to read. No two contents that differ are shown alike."""

import bisect
import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_setpoint.rules.evals.versions import Version, is_binary
from mcp_setpoint.rules.spelling import spelt, spelt_in_diff

_CONTEXT = 3  # lines
_MOST_PAIRS = 250_000  # of lines, for difflib, whose time grows faster than their number
_NO_LINE_END = "\\ No line break at the end"

ABSENT = Version(b"", 0)


class Difference(NamedTuple):
    notes: list[str]
    lines: list[str]  # of a unified diff, without the files' names
    is_whole: bool = True  # the notes and lines leave nothing out


def difference(path: str, old: Version, new: Version) -> Difference:
    """`ABSENT` stands for the side on which there is no such file."""
    notes = _about_links(old, new)
    if new.content is None:
        was = f" It was {_bytes(old.size)}." if old.size else ""
        size = f" ({_bytes(new.size)})" if new.size else ""
        return Difference([*notes, f"It {new.why_not}{size}, so its content is not shown.{was}"], [], False)
    was_text = bool(old.content) and not is_binary(path, old.content or b"")
    is_text = bool(new.content) and not is_binary(path, new.content)
    if not was_text and not is_text and (old.content or new.content):
        return Difference([*notes, _about_binary(old, new)], [], False)
    if old.content is None:
        size = f" ({_bytes(old.size)})" if old.size else ""
        notes.append(f"What was locked {old.why_not}{size}, so there is no diff.")
        if new is not ABSENT:
            notes.append("This is the whole file as it is now." if new.content else "It is empty now.")
        return Difference(notes, [f" {spelt(line)}".removesuffix("⟨LF⟩") for line in _lines_of(new.content)], False)
    return _of_texts(old, new, notes)


def _of_texts(old: Version, new: Version, notes: list[str]) -> Difference:
    before, after = old.content or b"", new.content or b""
    if before == after:
        return Difference([*notes, "Its content is the same." if after else "It is empty."], [])
    ends = _line_ends(before), _line_ends(after)
    if before and after and all(ends) and ends[0] != ends[1]:
        only = before.replace(b"\r\n", b"\n") == after.replace(b"\r\n", b"\n")
        notes.append(f"{'Only its' if only else 'Its'} line endings have changed, from {ends[0]} to {ends[1]}.")
    elif ends[1] == "CRLF" and ends[0] != "CRLF":
        notes.append("Its lines end in CRLF.")
    if all(ends) or not before or not after:  # else each CR is shown where it stands
        before = before.replace(b"\r\n", b"\n") if ends[0] else before
        after = after.replace(b"\r\n", b"\n") if ends[1] else after
    return Difference(notes, list(_unified(_lines_of(before), _lines_of(after))))


def _about_links(old: Version, new: Version) -> list[str]:
    notes = []
    if old.link and old.link != new.link:
        notes.append(f"It was a link to {spelt(_decoded(old.link))}.")
    if new.link:
        notes.append(f"It is a link to {spelt(_decoded(new.link))}.")
    return notes


def _about_binary(old: Version, new: Version) -> str:
    if new is ABSENT:
        return f"It was binary ({_bytes(old.size or 0)}), so its content is not shown."
    was = f" It was {_bytes(old.size)}." if old.size else ""
    return f"It is binary ({_bytes(new.size or 0)}), so its content is not shown.{was}"


def _bytes(size: int) -> str:
    return f"{size:,} byte{'' if size == 1 else 's'}"


def _line_ends(content: bytes) -> str | None:
    """None if it has both kinds, or no line end at all."""
    with_cr, in_all = content.count(b"\r\n"), content.count(b"\n")
    if not in_all or 0 < with_cr < in_all:
        return None
    return "CRLF" if with_cr else "LF"


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _lines_of(content: bytes) -> list[str]:
    """Each with its LF. Nothing else ends a line, as nothing else does for a shell."""
    return re.findall(r"[^\n]*\n|[^\n]+", _decoded(content))


class _Edit(NamedTuple):
    old: range  # the lines that go
    new: range  # and those that come in their place


def _unified(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for hunk in _hunks(_edits(old, new)):
        first, last = hunk[0], hunk[-1]
        above, below = min(_CONTEXT, first.old.start), min(_CONTEXT, len(old) - last.old.stop)
        before = range(first.old.start - above, last.old.stop + below)
        after = range(first.new.start - above, last.new.stop + below)
        yield f"@@ -{before.start + bool(before)},{len(before)} +{after.start + bool(after)},{len(after)} @@"
        at = before.start
        for edit in hunk:
            yield from _marked(" ", old[at : edit.old.start])
            yield from _marked("-", old[edit.old.start : edit.old.stop])
            yield from _marked("+", new[edit.new.start : edit.new.stop])
            at = edit.old.stop
        yield from _marked(" ", old[at : before.stop])


def _marked(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield spelt_in_diff(sign + line.removesuffix("\n"))
        if sign != " " and not line.endswith("\n"):
            yield _NO_LINE_END


def _hunks(edits: Iterator[_Edit]) -> list[list[_Edit]]:
    hunks: list[list[_Edit]] = []
    for edit in edits:
        if hunks and edit.old.start - hunks[-1][-1].old.stop <= 2 * _CONTEXT:
            hunks[-1].append(edit)
        else:
            hunks.append([edit])
    return hunks


def _edits(old: Sequence[str], new: Sequence[str]) -> Iterator[_Edit]:
    """Long files are first cut at lines that each has once, so that the time stays in step with their length."""
    anchors = _anchors(old, new) if len(old) * len(new) > _MOST_PAIRS else []
    for above, below in itertools.pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        gap = _trimmed(old, new, _Edit(range(above[0] + 1, below[0]), range(above[1] + 1, below[1])))
        if gap.old and gap.new and len(gap.old) * len(gap.new) <= _MOST_PAIRS:
            yield from _edits_within(old, new, gap)
        elif gap.old or gap.new:
            yield gap


def _edits_within(old: Sequence[str], new: Sequence[str], gap: _Edit) -> Iterator[_Edit]:
    matcher = difflib.SequenceMatcher(None, old[gap.old.start : gap.old.stop], new[gap.new.start : gap.new.stop])
    for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if kind != "equal":
            yield _Edit(gap.old[old_start:old_stop], gap.new[new_start:new_stop])


def _trimmed(old: Sequence[str], new: Sequence[str], gap: _Edit) -> _Edit:
    """Without the lines at either end that are the same."""
    going, coming = gap
    while going and coming and old[going[0]] == new[coming[0]]:
        going, coming = going[1:], coming[1:]
    while going and coming and old[going[-1]] == new[coming[-1]]:
        going, coming = going[:-1], coming[:-1]
    return _Edit(going, coming)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Where both have the longest series of lines that each has just once, in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: number for number, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(number, places[line]) for number, line in enumerate(old) if line in places]
    ends: list[tuple[int, int]] = []  # for each length, the pair that ends a series of that length soonest
    previous = {}
    for pair in pairs:
        length = bisect.bisect_left(ends, pair[1], key=lambda each: each[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    series = []
    last = ends[-1] if ends else None
    while last:
        series.append(last)
        last = previous[last]
    return series[::-1]
