"""The limits on every tool call, whatever its transport, and the count behind a rate limit."""

import json
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from mcp_setpoint.errors import SetpointError

MAX_BODY = 1 << 20
MAX_KEPT_BODY = 1 << 16
MAX_NESTING = 32
MAX_WORKSPACE = 1_000
FAILED_AUTHENTICATIONS_PER_MINUTE = 60


class Allowance:
    """So many in any 60 seconds. What is refused does not count, so the wait that it names holds."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._spent: deque[float] = deque(maxlen=per_minute)
        self._clock = clock

    def wait(self) -> int:
        """Seconds until there is room for one more."""
        if len(self._spent) != self._spent.maxlen:
            return 0
        oldest = self._spent[0]
        return max(0, math.ceil(oldest + 60 - self._clock()))

    def spend(self) -> None:
        self._spent.append(self._clock())


def check_arguments(arguments: dict[str, Any]) -> None:
    level: list[Any] = [arguments]
    for _ in range(MAX_NESTING):
        level = _containers_within(level)
    if level:
        raise SetpointError(f"The call nests more than {MAX_NESTING} levels deep.", "Flatten its arguments.")
    compact = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    size = len(compact.encode(errors="replace"))
    if size > MAX_BODY:
        raise SetpointError(f"The call takes {size} bytes.", f"Keep it within {MAX_BODY}: refer to large content.")


def _containers_within(containers: list[Any]) -> list[Any]:
    inner = []
    for container in containers:
        values = container.values() if isinstance(container, dict) else container
        for value in values:
            if isinstance(value, dict | list):
                inner.append(value)
    return inner
