"""What all tables of the policy files share: exact types, no unknown key, and faults in plain words.

The docstring below each key is its entry in docs/reference.md.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.tables.paths import checked_jmespath
from mcp_setpoint.rules.autonomy.policy import FORECAST, type_name
from mcp_setpoint.rules.durations import read_duration

T = TypeVar("T")

_PLAIN = {
    "missing": "This key is required.",
    "model_type": "This should be a table.",
    "dict_type": "This should be a table.",
    "list_type": "This should be a list, in square brackets.",
    "string_type": "This should be text, in quotes.",
    "int_type": "This should be a whole number, without quotes.",
    "float_type": "This should be a number, without quotes.",
    "bool_type": "This should be true or false, without quotes.",
}


Word = Annotated[str, Field(min_length=1, max_length=500)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]


def _duration(written: Any) -> str:
    """It is stored as it was written. A number goes on to be refused for having no unit."""
    try:
        read_duration(str(written), "This")
    except SetpointError as error:
        raise ValueError(error) from None
    return str(written)


JmesPath = Annotated[Word, AfterValidator(checked_jmespath)]
Duration = Annotated[str, BeforeValidator(_duration)]


class Table(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        unknown_keys = [key for key in written if key not in cls.model_fields]
        if unknown_keys:
            raise ValueError(" ".join(str(unknown("key", key, cls.model_fields)) for key in unknown_keys[:5]))
        return written

    def resolved(self) -> dict[str, Any]:
        """As JSON, with every default filled in."""
        return self.model_dump()


def read_by(read: Callable[[str], T]) -> AfterValidator:
    """A validator, from a reader that refuses with a SetpointError."""

    def validate(written: str) -> T:
        try:
            return read(written)
        except SetpointError as error:
            raise ValueError(error) from None

    return AfterValidator(validate)


def flattened(lists: list[list[str]]) -> list[str]:
    """An entry can stand for several patterns. The resolved policy lists them all."""
    return list(dict.fromkeys(each for listed in lists for each in listed))


def full_path(written: str) -> Path:
    if not written.startswith(("/", "~/")):
        raise ValueError(f"{written!r} is not a full path. Begin it with / or ~/.")
    return Path(written).expanduser()


def faults(error: ValidationError) -> list[str]:
    """One sentence for each, after the key that it is about."""
    sentences = []
    for fault in error.errors():
        place = ".".join(map(str, fault["loc"]))
        text = _PLAIN.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        if not text.endswith((".", "?")):
            text += "."
        sentences.append(f"{place}: {text}" if place else text)
    return sentences


def by_type(tables: dict[str, T]) -> dict[str, T]:
    named: dict[str, T] = {}
    for spelling, table in tables.items():
        try:
            name = type_name(spelling)
        except SetpointError as error:
            raise ValueError(error) from None
        if name == FORECAST or name in named:
            clash = "is reserved" if name == FORECAST else "names the same type as another table"
            raise ValueError(f"{spelling!r} {clash}. Rename or remove it.")
        named[name] = table
    return named
