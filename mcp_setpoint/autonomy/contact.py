"""How an actuator or a sensor reaches the world: by a program, or by an address with placeholders."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from mcp_setpoint.errors import SetpointError

PLACEHOLDER = re.compile(r"(?P<secret>\$)?\{(?P<name>[^{}]+)\}")


@dataclass(frozen=True, kw_only=True)
class Contact:
    run: tuple[str, ...] = ()
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # the names of those that a program gets
    timeout: float = 30

    @property
    def needs(self) -> list[str]:
        """The arguments that its address is filled in from."""
        return sorted({found["name"] for found in PLACEHOLDER.finditer(self.url or "") if not found["secret"]})


@dataclass(frozen=True)
class Sensor(Contact):
    description: str = ""
    path: str | None = None


def address_value(name: str, arguments: dict[str, Any]) -> str:
    """No encoding keeps an empty value or dots alone from changing which path is meant."""
    value = arguments.get(name)
    if not isinstance(value, int | float | str) or value in ("", ".", ".."):
        raise SetpointError(
            f"The argument {name} goes into an address, so it must be a name or a number.", "Add it, or correct it."
        )
    return value if isinstance(value, str) else json.dumps(value)
