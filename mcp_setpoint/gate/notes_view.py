"""Lessons, a report of being blocked, and accepted changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_setpoint.journal.notes import Lesson
from mcp_setpoint.text import one_line
from mcp_setpoint.view import fit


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
