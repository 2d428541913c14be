"""How an actuator or a sensor reaches the world: by a program, or by an address or a query with placeholders."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy import promql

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
        return sorted(_arguments_in(self.address))

    @property
    def address(self) -> str:
        return self.url or ""

    @property
    def needed_secrets(self) -> list[str]:
        """Those that its program declares, or that its address and headers are filled in from."""
        if self.run:
            return list(dict.fromkeys(self.secrets))
        names: set[str] = set()
        for text in (self.address, *self.headers.values()):
            names.update(found["name"] for found in PLACEHOLDER.finditer(text) if found["secret"])
        return sorted(names)

    def require_values(self, arguments: dict[str, Any]) -> None:
        """Refuses arguments that it could not be filled in from."""
        for name in sorted(_arguments_in(self.address)):
            address_value(name, arguments)


@dataclass(frozen=True)
class Sensor(Contact):
    description: str = ""
    path: str | None = None
    prometheus: str | None = None
    query: str | None = None

    @property
    def address(self) -> str:
        return self.url or self.prometheus or ""

    @property
    def needs(self) -> list[str]:
        """The arguments that its address or its query is filled in from."""
        return sorted({*super().needs, *self.query_needs})

    @property
    def query_needs(self) -> list[str]:
        return promql.arguments_in(self.query) if self.query else []

    def require_values(self, arguments: dict[str, Any]) -> None:
        super().require_values(arguments)
        for name in self.query_needs:
            _label_value(name, arguments)

    def query_for(self, arguments: dict[str, Any]) -> str:
        assert self.query
        return promql.filled(self.query, {name: _label_value(name, arguments) for name in self.query_needs})


def _arguments_in(address: str) -> set[str]:
    return {found["name"] for found in PLACEHOLDER.finditer(address) if not found["secret"]}


def _label_value(name: str, arguments: dict[str, Any]) -> str:
    """An empty one would match every series that lacks the label."""
    value = arguments.get(name)
    if not isinstance(value, int | float | str) or value == "":
        raise SetpointError(
            f"The argument {name} is a label's value in a query, so it must be a number, or text that is not empty.",
            "Add it, or correct it.",
        )
    return value if isinstance(value, str) else json.dumps(value)


def address_value(name: str, arguments: dict[str, Any]) -> str:
    """No encoding keeps an empty value or dots alone from changing which path is meant."""
    value = arguments.get(name)
    if not isinstance(value, int | float | str) or value in ("", ".", ".."):
        raise SetpointError(
            f"The argument {name} goes into an address, so it must be a name or a number.", "Add it, or correct it."
        )
    return value if isinstance(value, str) else json.dumps(value)
