"""The Setpoint Gate: code work starts once "done" is defined for this task."""

from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.globs import is_under

PLAN_FOLDERS = ("plans", "specs", ".kiro/specs", "openspec/changes")
IDLE_SECONDS = 24 * 3600
WORKSPACE = ""  # the conversation of a setpoint that no hook saw adopted


class Kind(StrEnum):
    SUITE = "suite"
    PLAN = "plan"
    STATEMENT = "statement"
    TESTS = "tests"  # that fail, and are to pass. With no criteria, all that do
    SMALL = "small_change"  # a wish, or words quoted from the user's prompt
    # The user's own words, which a hook adopts
    REQUEST = "request"
    QUESTION = "question"  # it lapses with its turn, unless that changed something
    PROPOSAL = "proposal"  # the agent's last message, to which they agreed
    APPROVED_PLAN = "approved_plan"  # in the client's plan mode


IN_OWN_WORDS = (Kind.REQUEST, Kind.QUESTION, Kind.PROPOSAL, Kind.APPROVED_PLAN)


class Source(StrEnum):
    """Whose word the setpoint rests on."""

    USER = "user"
    AGENT = "agent"


class Setpoint(NamedTuple):
    kind: Kind
    name: str  # the suite's folder, the plan's file or the statement
    criteria: tuple[str, ...] = ()
    task: str | None = None
    source: Source = Source.AGENT
    conversation: str = WORKSPACE
    done: bool = False  # a suite is met. Any other has been worked on, in a turn before this one

    @property
    def is_unmet_suite(self) -> bool:
        return self.kind is Kind.SUITE and not self.done

    def is_same(self, other: "Setpoint") -> bool:
        """Whoever adopted it, and for whatever task."""
        return (self.kind, self.name, self.criteria) == (other.kind, other.name, other.criteria)


def combined(named: list[Setpoint]) -> tuple[Setpoint, list[Setpoint], list[Setpoint]]:
    """Of those in one prompt: the one to adopt, those that count with it, and those that cannot."""
    suites = [each for each in named if each.kind is Kind.SUITE]
    plans = [each for each in named if each.kind is Kind.PLAN]
    statements = [each for each in named if each.kind is Kind.STATEMENT]
    chosen = (suites or plans or named)[0]
    beside = [*plans[:1], *statements] if suites else []
    if chosen.kind in (Kind.PLAN, Kind.STATEMENT):
        beside = [each for each in statements if each != chosen]
    left_out = [each for each in named if each != chosen and each not in beside]
    if not suites:
        chosen = chosen._replace(criteria=(*chosen.criteria, *(each.name for each in beside)))
    return chosen, beside, left_out


def defines_done(path: str) -> bool:
    """Plans and evals, which can be written while the gate is closed."""
    is_plan = path.lower().endswith(".md") and any(is_under(path, folder) for folder in PLAN_FOLDERS)
    return is_plan or evals_root(path) is not None


def is_other_task(setpoint: Setpoint, task: str | None) -> bool:
    """With no hook to tell conversations apart, the task is all that shows that the work has moved on."""
    return setpoint.conversation == WORKSPACE and bool(task) and _gist(task) != _gist(setpoint.task)


def _gist(task: str | None) -> list[str]:
    return (task or "").casefold().rstrip(".! ").split()
