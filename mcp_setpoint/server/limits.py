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


def check_arguments(arguments: dict[str, Any]) -> None:
    level: list[Any] = [arguments]
    for _ in range(MAX_NESTING):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise SetpointError(f"The call nests more than {MAX_NESTING} levels deep.", "Flatten its arguments.")
    compact = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    if (size := len(compact.encode(errors="replace"))) > MAX_BODY:
        raise SetpointError(f"The call takes {size} bytes.", f"Keep it within {MAX_BODY}: refer to large content.")


class Allowance:
    """So many in any 60 seconds. What is refused does not count, so the wait that it names holds."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._spent: deque[float] = deque(maxlen=per_minute)
        self._clock = clock

    def wait(self) -> int:
        """Seconds until there is room for one more."""
        is_full = len(self._spent) == self._spent.maxlen
        return max(0, math.ceil(self._spent[0] + 60 - self._clock())) if is_full else 0

    def spend(self) -> None:
        self._spent.append(self._clock())
