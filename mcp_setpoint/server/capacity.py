"""How many requests a replica holds open: for each token, so that one cannot shut out the others, and in all."""

import resource
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from starlette.exceptions import HTTPException

REQUESTS_PER_TOKEN = 800  # its sessions' streams, its subscriptions and its waiting calls leave 200 for the rest
SUBSCRIPTIONS_PER_TOKEN = 200
REQUESTS_IN_ALL = 10_000
_SPARE_FILES = 200  # for the ledger, actuators, the console and /health
_FILES_WANTED = 16_384
_RETRY = {"Retry-After": "5"}


def allow_more_files() -> None:
    """Each connection is an open file, and many systems start a process with leave for only 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # the capacity then follows the limit as it is
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Capacity:
    def __init__(self) -> None:
        self._in_all = _requests_in_all()
        self._per_token = min(REQUESTS_PER_TOKEN, self._in_all // 2)
        self._requests: Counter[str] = Counter()
        self._subscriptions: Counter[str] = Counter()
        self._open = 0

    def is_full(self) -> bool:
        return self._open >= self._in_all

    @contextmanager
    def holding(self, agent: str, *, subscription: bool) -> Iterator[None]:
        """For as long as a request is open."""
        if subscription and self._subscriptions[agent] >= SUBSCRIPTIONS_PER_TOKEN:
            raise at_limit(agent, f"{SUBSCRIPTIONS_PER_TOKEN} subscriptions")
        if self._requests[agent] >= self._per_token:
            raise at_limit(agent, f"{self._per_token} requests")
        if self.is_full():
            problem = f"This server has {self._in_all} requests open, and can take no more; nothing was done."
            raise HTTPException(503, f"{problem} Try again shortly.", _RETRY)
        self._count(agent, subscription, +1)
        try:
            yield
        finally:
            self._count(agent, subscription, -1)

    def _count(self, agent: str, subscription: bool, change: int) -> None:
        self._open += change
        self._requests[agent] += change
        if subscription:
            self._subscriptions[agent] += change


def at_limit(agent: str, what: str) -> HTTPException:
    remedy = "Try again when one has ended, or have the owner give each client a token of its own."
    return HTTPException(429, f"{agent} has {what} open, which is the limit; nothing was done. {remedy}", _RETRY)


def _requests_in_all() -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return REQUESTS_IN_ALL
    return min(REQUESTS_IN_ALL, max(files - _SPARE_FILES, files // 2))
