"""Why a log failed, in at most three lines, from one pass over it in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from mcp_setpoint.rules.causes import noise
from mcp_setpoint.rules.causes.dossier import Dossier
from mcp_setpoint.rules.causes.evidence import Line, weigh
from mcp_setpoint.rules.causes.finder import MAX_LINES, choose
from mcp_setpoint.rules.causes.pages import suspects
from mcp_setpoint.rules.causes.pages_part import Page, pages

MAX_WIDTH = 240
_READ_IN_FULL = 8  # pages; later ones are skimmed, except the last
_LOOK_BACK = 100  # lines of a page searched for one with meaning


@dataclass(frozen=True)
class Cause:
    lines: tuple[str, ...]  # clean text, most telling first
    line: int | None  # where the first is in the log, counted from 1


def find_cause(chunks: Iterable[bytes]) -> Cause:
    """The cause of a log given in slices of any size. With no evidence, its last meaningful lines."""
    dossier = Dossier()
    ending: list[Line] = []
    for count, page in enumerate(pages(chunks)):
        skim = count >= _READ_IN_FULL and not page.is_last
        for offset, cues in suspects(page.lines[page.start : page.stop], skim=skim):
            if evidence := weigh(page, page.start + offset, cues):
                dossier.add(evidence)
        ending = [*_ending(page), *ending][:MAX_LINES]
    lines = choose(dossier, ending)
    return Cause(tuple(map(_fitted, lines)), lines[0].number if lines else None)


def _ending(page: Page) -> list[Line]:
    """The page's last meaningful lines, latest first."""
    indexes = filter(page.lines.__getitem__, reversed(range(page.start, page.stop)))
    lines = (Line.read(page.number + index, page.lines[index]) for index in islice(indexes, _LOOK_BACK))
    return list(islice((line for line in lines if not noise.is_filler(line.message)), MAX_LINES))


def _fitted(line: Line) -> str:
    """A long line keeps both ends: one says what it is about, the other often what went wrong."""
    text = line.text.strip()
    if len(text) > MAX_WIDTH:
        text = " ".join(text.split())
    if len(text) <= MAX_WIDTH:
        return text
    head = MAX_WIDTH * 2 // 3
    return f"{text[:head]}…{text[head + 1 - MAX_WIDTH :]}"
