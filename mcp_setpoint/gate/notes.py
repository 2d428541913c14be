"""Lessons, which outlive a conversation, and the report of being blocked, which is the honest way out of one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import notes, setpoints
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.journal.notes import BlockedReport, Lesson
from mcp_setpoint.rules.gate.setpoint import Setpoint
from mcp_setpoint.site import Site
from mcp_setpoint.text import one_line
from mcp_setpoint.view import fit

MOST_LESSONS = 20
LONGEST_LESSON = 240


def note_lesson(site: Site, text: str | None, solved: int | None) -> list[Lesson]:
    """Add one, delete one, both or neither. Noting a lesson again raises its rank."""
    with site.journal.writing():
        if solved is not None:
            _solve(site, solved)
        if text is not None:
            _add(site, " ".join(text.split()))
    return notes.lessons(site.journal, site.repository, site.workspace)


def _solve(site: Site, solved: int) -> None:
    ids = [lesson.id for lesson in notes.lessons(site.journal, site.repository, site.workspace)]
    if solved not in ids:
        raise SetpointError(f"There is no open lesson {solved}.", f"The open ones are: {ids or 'none'}.")
    notes.remove_lesson(site.journal, solved)


def _add(site: Site, text: str) -> None:
    if not 0 < len(text) <= LONGEST_LESSON:
        remedy = f"Say what was hard and what helps, in up to {LONGEST_LESSON}."
        raise SetpointError(f"The lesson has {len(text)} characters.", remedy)
    notes.add_lesson(site.journal, site.repository, text, site.now())
    if len(notes.lessons(site.journal, site.repository, site.workspace)) > MOST_LESSONS:
        raise SetpointError(f"{MOST_LESSONS} lessons are open already.", "Give the id of an outdated one as `solved`.")


def report_blocked(site: Site, reason: str) -> Setpoint | None:
    """End the setpoint, and leave word for the owner. Its lock stays."""
    if not reason.strip():
        raise SetpointError("The reason is empty.", "Say what you tried, and what you need from the user.")
    setpoint = site.setpoint()
    with site.journal.writing():
        name = setpoint.name if setpoint else None
        notes.add_block(site.journal, site.workspace, site.conversation, name, reason.strip(), site.now())
        setpoints.end(site.journal, site.workspace, setpoint.conversation if setpoint else site.conversation)
    return setpoint


def recent_blocks(home: Home) -> list[BlockedReport]:
    """Of the last week, in every workspace. Adopting a setpoint again clears one."""
    if not home.journal.exists():
        return []
    with Journal(home) as journal:
        return notes.blocks(journal, time.time() - 7 * 24 * 3600)


@dataclass(frozen=True)
class LessonView:
    id: int
    text: str
    times_noted: int


@dataclass(frozen=True)
class LessonsView:
    lessons: list[LessonView]
    total: int

    def text(self) -> str:
        lines = [f"  {lesson.id}. {lesson.text}" for lesson in self.lessons]
        return "\n".join([f"Open lessons: {self.total}. Pass an id as `solved` once it no longer holds.", *lines])


def lessons_view(lessons: Sequence[Lesson]) -> LessonsView:
    return fit(lambda most: LessonsView([LessonView(*each) for each in lessons[:most]], len(lessons)), len(lessons))


@dataclass(frozen=True)
class BlockedView:
    ended_setpoint: str | None
    done: bool = False
    next: str = "Stop now. Tell the user plainly that the work is not done, what you tried, and what you need."

    def text(self) -> str:
        ended = f"The setpoint {self.ended_setpoint} has ended, unmet, and the gate is closed. "
        return f"Recorded for the owner. {ended if self.ended_setpoint else ''}{self.next}"


def blocked_view(setpoint_name: str | None) -> BlockedView:
    return BlockedView(setpoint_name and one_line(setpoint_name))


@dataclass(frozen=True)
class AcceptedView:
    accepted: list[str]

    def text(self) -> str:
        return "Accepted. Run the evals again." if self.accepted else "No locked eval has changed."
