"""actions.toml: what the agent can ask for, and the sensors that grade it."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mcp_setpoint.autonomy.action_types import canonical
from mcp_setpoint.autonomy.check import EVALS
from mcp_setpoint.autonomy.policy import Effect
from mcp_setpoint.autonomy.schemas import schema_fault
from mcp_setpoint.errors import unknown
from mcp_setpoint.home.tables.table import JmesPath, Table, Word, by_type, flattened, read_by
from mcp_setpoint.setpoint.patterns import clean_commands, clean_tools


def _effect(name: str) -> str:
    if canonical(name) not in list(Effect):
        raise ValueError(unknown("effect", name, Effect))
    return canonical(name)


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("A JSON Schema cannot hold dates, nan or inf. Put dates in quotes.") from None
    if fault := schema_fault(schema):
        raise ValueError(fault)
    return schema


def _scalar(value: Any) -> Any:
    if not isinstance(value, bool | int | float | str) or not re.fullmatch(r"(?!nan|-?inf).{1,200}", repr(value)):
        raise ValueError("Give a finite number, true, false or a short string.")
    return value


Schema = Annotated[dict[str, Any], AfterValidator(_schema)]
Description = Annotated[str, Field(max_length=500)]
Method = Annotated[Literal["POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda word: str(word).upper())]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Commands = Annotated[list[Annotated[Word, read_by(clean_commands)]], AfterValidator(flattened)]
Tools = Annotated[list[Annotated[Word, read_by(clean_tools)]], AfterValidator(flattened)]


class CheckTable(Table):
    sensor: Annotated[Word, AfterValidator(lambda name: EVALS if name.casefold() == EVALS else name)]
    """A sensor's name, or `evals`."""
    op: Literal["<", "<=", ">", ">=", "==", "!="] | None = None
    """How the reading is compared with `value`."""
    value: Annotated[Any, AfterValidator(lambda value: value if value is None else _scalar(value))] = None
    """A hit, if the comparison holds."""
    partial: float | None = None
    """A partial, if it holds only against this."""
    suite: Word | None = None
    """For the sensor `evals`: the suite that must run green."""

    @model_validator(mode="after")
    def _can_grade(self) -> Self:
        if self.sensor == EVALS:
            if not self.suite or (self.op, self.value, self.partial) != (None, None, None):
                raise ValueError("The sensor evals takes a suite, and nothing else.")
        elif self.suite or self.op is None or self.value is None:
            raise ValueError("A check takes a sensor, an op and a value, and may take a partial.")
        elif self.op in ("==", "!="):
            if self.partial is not None:
                raise ValueError(f"A partial means nothing with {self.op}. Remove it.")
        elif isinstance(self.value, bool | str):
            raise ValueError(f"{self.op} compares numbers. Give the value as one, without quotes.")
        elif self.partial is not None and (self.partial < self.value) == self.op.startswith("<"):
            raise ValueError("The partial must be easier to meet than the value.")
        return self


class ContactTable(Table):
    description: Description = ""
    """Shown to the agent."""
    run: list[Word] = Field(default=[])
    """A program and its arguments, from the home."""
    url: str | None = None
    """Or an address. `{name}` is an argument, and `${NAME}` a secret."""
    headers: dict[str, str] = Field(default={})
    """Sent to the address. `${NAME}` is a secret."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.url and self.run:
            raise ValueError("Give either url or run, not both.")
        if self.url and not re.match(r"(?i)https?://[^/?#{}\s]+([/?]|$)", self.url):
            raise ValueError("The url must begin with http:// or https:// and a fixed host.")
        if self.headers and not self.url:
            raise ValueError("Headers need a url. A program finds the secrets in its environment.")
        return self


class ActionTable(ContactTable):
    effects: list[Annotated[str, AfterValidator(_effect)]]
    """Any of `spends_money`, `first_contact`, `irreversible`. Each makes the type never promotable."""
    method: Method = "POST"
    """For the address."""
    timeout: Seconds = 30
    """Seconds, after which the result is unknown."""
    commands: Commands = Field(default=[])
    """Patterns for shell commands that the hook lets through only on a clearance."""
    except_commands: Commands = Field(default=[])
    """Patterns for those of them that are harmless, such as `npm publish --dry-run`."""
    tools: Tools = Field(default=[])
    """Patterns for the agent's other tools that need a clearance."""
    arguments: Schema | None = None
    """A JSON Schema. A mismatch is an error."""
    unattended: Schema | None = None
    """A JSON Schema. A mismatch goes to the owner."""
    check: CheckTable | None = None
    """Replaces the agent's check, and its grades need no review."""


class SensorTable(ContactTable):
    path: JmesPath | None = None
    """JMESPath to the reading in the JSON answer."""
    timeout: Seconds = 10
    """Seconds, after which the reading is retried."""

    @model_validator(mode="after")
    def _can_read(self) -> Self:
        if not (self.url or self.run):
            raise ValueError("Give a sensor either url or run.")
        return self


class ActionsFile(Table):
    actions: Annotated[dict[str, ActionTable], AfterValidator(by_type)] = Field(default={})
    sensors: dict[str, SensorTable] = Field(default={})
