"""What one conversation has to answer for in one checkout, from turn to turn."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_MOST_EDITED = 500


class Pending(NamedTuple):
    """A verification that was still running when its turn ended."""

    key: str
    receipt: int  # which said so, and which its result will replace
    changed_code: bool
    paths: list[str]  # the first of those that it measures


class Attempt(NamedTuple):
    code: str  # the digest of the checkout
    failing: list[str]  # of the tests that the agent was to make pass


class Account(NamedTuple):
    is_open: bool = False  # the agent may have changed files since it last stopped
    closed_at: float = 0.0
    edited: Mapping[str, float] = {}  # the files that its calls have named, and when
    base_is_started: bool = False
    pending: Pending | None = None
    keeps_base: bool = False  # it has given up failing tests, which later turns must still be judged by
    owed: Mapping[str, bool] = {}  # each test that a receipt left broken, and whether it has since been dropped
    awaited: tuple[str, ...] = ()  # tests that were written to fail, until the code is
    attempts: tuple[Attempt, ...] = ()  # since the last that left nothing failing
    # Since the last receipt:
    refusals: tuple[str, ...] = ()  # the rules for which the turn was sent back
    is_idle: bool = False  # it has made no call that may write since the last of those
    new_failures: tuple[str, ...] = ()  # the new tests for which it was sent back
    idle_refusals: int = 0  # since the last progress
    fewest_failing: int | None = None

    def edited_since(self, moment: float) -> set[str]:
        return {path for path, at in self.edited.items() if at >= moment}

    def opened(self, paths: Iterable[str], now: float) -> "Account":
        edited = {**self.edited, **dict.fromkeys(paths, now)}
        latest = sorted(edited, key=edited.__getitem__)[-_MOST_EDITED:]
        return self._replace(is_open=True, is_idle=False, edited={path: edited[path] for path in latest})

    def closed(self, now: float) -> "Account":
        return self._replace(is_open=False, closed_at=now, base_is_started=False)

    def with_receipt(self) -> "Account":
        return self._replace(
            pending=None, refusals=(), is_idle=False, new_failures=(), idle_refusals=0, fewest_failing=None
        )
