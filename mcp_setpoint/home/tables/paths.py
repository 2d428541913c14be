"""Checking a JMESPath. The library checks a function's name and arguments only when data reaches the call."""

from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.functions import Functions

from mcp_setpoint.errors import unknown
from mcp_setpoint.text import count

Node = dict[str, Any]
_FUNCTIONS: dict[str, Any] = vars(Functions)["FUNCTION_TABLE"]


def checked_jmespath(path: str) -> str:
    try:
        nodes = list(_nodes(jmespath.compile(path).parsed))
    except (ValueError, RecursionError):
        raise ValueError(f"The path {path!r} is not JMESPath. Write it like stats.rate.") from None
    for node in nodes:
        if node["type"] == "function_expression":
            _check_call(node["value"], node["children"])
        if node["type"] == "slice" and node["children"][2] == 0:
            raise ValueError(f"The path {path!r} has a slice whose step is 0. Remove the step.")
    return path


def _nodes(node: Any) -> Iterator[Node]:
    if isinstance(node, dict):  # a slice's children are numbers
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _check_call(name: str, arguments: list[Node]) -> None:
    if name not in _FUNCTIONS:
        raise ValueError(unknown("JMESPath function", name, _FUNCTIONS))
    parameters = _FUNCTIONS[name]["signature"]
    takes_more = parameters[-1].get("variadic", False)
    if len(arguments) < len(parameters) or (len(arguments) > len(parameters) and not takes_more):
        wanted = count(len(parameters), "argument") + (" or more" if takes_more else "")
        raise ValueError(f"{name}() takes {wanted}, not {len(arguments)}.")
    for number, (parameter, argument) in enumerate(zip(parameters, arguments, strict=False), 1):
        is_expression = argument["type"] == "expref"
        if is_expression != ("expref" in parameter["types"]):
            remedy = "Remove the & before it." if is_expression else "Write & before it."
            raise ValueError(f"Argument {number} of {name}() is of the wrong kind. {remedy}")
