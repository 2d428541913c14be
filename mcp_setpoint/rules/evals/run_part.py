"""A run: which evals, on what code and on what terms, and how it stands."""

from enum import StrEnum
from typing import Literal, NamedTuple


class State(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


class Terms(NamedTuple):
    """What was asked for. A second request on the same terms and code joins the run."""

    evals: dict[str, str]  # path: name, in order
    outputs: list[str]
    strict: bool
    against: list[list[str]]  # the path and the kind of each change since the revision given
    unconfined_by: Literal["user", "agent"] | None = None  # who gave --no-sandbox, against the policy


class Run(NamedTuple):
    number: int
    suite: str | None
    code: str
    sandbox: str
    terms: Terms
    started_at: float
    state: State
    in_flight: list[str]
    touched: list[str]
    fault: str | None  # why it fails, whatever its evals said
    ended_at: float | None

    @property
    def id(self) -> str:
        return f"r{self.number}"
