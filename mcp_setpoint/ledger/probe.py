"""Whether the ledger takes writes, found out by a small one that adds no event.

However many ask, one probe runs at a time, and the next only after a rest. It stays out of the queue of this process's
writers, so none of them waits behind it for a lock that another process holds.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.store import UnavailableError

REST_SECONDS = 1.0
WAIT_SECONDS = 1.0  # from a probe's start. Whoever asks later is told what the last one found
STUCK_SECONDS = 10.0  # with no commit by anyone. A ledger that is merely busy has them all the time


class WriteProbe:
    def __init__(self, name: str, try_write: Callable[[], Awaitable[bool]]) -> None:
        self._name, self._try_write = name, try_write
        self._probe: asyncio.Task[None] | None = None
        self._began = self._ended = 0.0
        self._fault: SetpointError | None = None
        self._is_closing = False

    async def fault(self) -> SetpointError | None:
        if self._probe is None or (self._probe.done() and time.monotonic() - self._ended >= REST_SECONDS):
            self._began = time.monotonic()
            self._probe = asyncio.create_task(self._run())
        if not self._probe.done() and self._age() < WAIT_SECONDS:
            await asyncio.wait([self._probe], timeout=WAIT_SECONDS - self._age())
        if self._probe.done():
            self._probe.result()  # a bug must not pass for health
        elif self._age() >= STUCK_SECONDS:  # as on a disk that hangs
            self._fault = self._stuck()
        return self._fault

    async def aclose(self) -> None:
        self._is_closing = True
        if self._probe:
            await asyncio.wait([self._probe])

    def _age(self) -> float:
        return time.monotonic() - self._began

    async def _run(self) -> None:
        try:
            while not await self._try_write():
                if self._is_closing or self._age() >= STUCK_SECONDS:
                    raise self._stuck()
            self._fault = None
        except SetpointError as error:
            self._fault = error
        finally:
            self._ended = time.monotonic()

    def _stuck(self) -> UnavailableError:
        return UnavailableError(
            f"The ledger ({self._name}) has taken no write for {STUCK_SECONDS:.0f} s: it is locked, or its disk hangs.",
            "End the process or the session that holds it, such as a database shell with an open transaction.",
        )
