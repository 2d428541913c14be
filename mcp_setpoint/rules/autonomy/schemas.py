"""The owner's JSON Schemas, held against an action's arguments. No schema is ever fetched.

jsonschema reads a pattern as Python does, and takes anything with an @ for an address. So arguments are checked a
second time, with patterns read as ECMA-262 does and with exact formats. They must pass both times: under `not`, the
stricter reading alone would let more through, such as "prod\\n" past `^prod$`.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from mcp_setpoint.errors import nearest

_TOKEN = r"\\.|\[\^?+\]?+(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)|."
_SPACES = r"\t-\r\x20\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_ASCII_ONLY = (r"\d", r"\D", r"\w", r"\W", r"\b", r"\B")

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_EMAIL = rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*"
_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
LOOSE_FORMATS = FormatChecker(["date", "email", "idn-email", "ipv4", "ipv6", "uuid"])
EXACT_FORMATS = FormatChecker(["date", "ipv4", "ipv6"])
_KEYWORDS = {
    *Draft202012Validator.VALIDATORS,
    *("$schema", "$defs", "$comment", "definitions", "title", "description", "default", "examples"),
    *("deprecated", "then", "else", "minContains", "maxContains"),
} - {"$dynamicRef"}
# Those that jsonschema checks whatever else is installed. It passes any value in a format that it cannot check.
_FORMATS = ("date", "email", "idn-email", "ipv4", "ipv6", "regex", "uuid")
# JSON Schema lets "999" past `maximum = 48`, since it is no number. A bound on unattended action must not.
_BOUNDS = {
    "number": ("maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf"),
    "string": ("maxLength", "minLength", "pattern", "format"),
    "array": ("maxItems", "minItems", "items", "prefixItems", "contains", "uniqueItems", "unevaluatedItems"),
    "object": (
        *("properties", "required", "maxProperties", "minProperties", "patternProperties", "propertyNames"),
        *("additionalProperties", "unevaluatedProperties", "dependentRequired", "dependentSchemas"),
    ),
}


@lru_cache(maxsize=512)
def as_ecma(pattern: str) -> str:
    r"""A Python pattern in which `$` is the very end, `.` is no line end, and `\d`, `\w` and `\b` know only ASCII."""
    flags = re.compile(pattern).flags
    token = rf"#[^\n]*|{_TOKEN}" if flags & re.VERBOSE else _TOKEN
    return re.sub(token, lambda found: _translated(found[0], flags), pattern, flags=re.DOTALL)


def _translated(token: str, flags: int) -> str:
    if token == "$" and not flags & re.MULTILINE:
        return r"\Z"
    if token == "." and not flags & re.DOTALL:
        return r"(?:(?![\r\u2028\u2029]).)"
    if token == r"\s":
        return f"[{_SPACES}]"
    if token == r"\S":
        return f"[^{_SPACES}]"
    if token in _ASCII_ONLY:
        return _in_ascii(token)
    if token.startswith("["):
        return _translated_set(token)
    return token


def _translated_set(token: str) -> str:
    members = re.findall(r"(?s)\\.|.", token)
    spelt_out = "".join(_SPACES if member == r"\s" else member for member in members)
    if token.isascii() or any(member in _ASCII_ONLY for member in members):
        return _in_ascii(spelt_out)
    return spelt_out


def _in_ascii(token: str) -> str:
    """Without the empty lookahead, `re.search` skips ahead by the pattern's first set and forgets the flag."""
    return f"(?a:(?=){token})"


def _is_email(text: object) -> bool:
    """One bare address. A quoted local part is refused, since it can hold a comma and further addresses."""
    return not isinstance(text, str) or (len(text) <= 254 and re.fullmatch(_EMAIL, text) is not None)


def _is_idn_email(text: object) -> bool:
    """The same, with the letters, marks and digits of any script."""
    if not isinstance(text, str):
        return True
    return _is_email("".join(map(_as_ascii_letter, text)))


def _as_ascii_letter(character: str) -> str:
    return "a" if unicodedata.category(character)[0] in "LMN" else character


def _is_uuid(text: object) -> bool:
    return not isinstance(text, str) or re.fullmatch(_UUID, text) is not None


def _is_regex(text: object) -> bool:
    try:
        return not isinstance(text, str) or bool(re.compile(text))
    except (re.error, ValueError, OverflowError, RecursionError):
        return False


LOOSE_FORMATS.checks("regex")(_is_regex)

EXACT_FORMATS.checks("email")(_is_email)
EXACT_FORMATS.checks("idn-email")(_is_idn_email)
EXACT_FORMATS.checks("regex")(_is_regex)
EXACT_FORMATS.checks("uuid")(_is_uuid)


class _MistypedError(Exception):
    """It ends the whole check. As a mere failure, `not` or `if` would turn it into a pass."""


def _multiple_of(validator: Any, step: float, instance: Any, _: Any) -> Iterator[ValidationError]:
    """By the decimals as they are written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


_Validator = validators.extend(Draft202012Validator, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _insisting(kind: str, keyword: str) -> Any:
    def check(validator: Any, bound: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
        if validator.is_type(instance, kind):
            yield from _Validator.VALIDATORS[keyword](validator, bound, instance, schema)
        elif "type" not in schema or validator.evolve(schema={"type": schema["type"]}).is_valid(instance):
            raise _MistypedError(f"{instance!r} is not of type {kind!r}, as {keyword} demands")

    return check


_BoundsValidator = validators.extend(  # type: ignore[no-untyped-call]
    _Validator, {word: _insisting(kind, word) for kind, words in _BOUNDS.items() for word in words}
)


def mismatch(schema: dict[str, Any] | None, arguments: dict[str, Any]) -> str | None:
    return _worst(_Validator, schema, arguments)


def out_of_bounds(schema: dict[str, Any] | None, arguments: dict[str, Any]) -> str | None:
    try:
        return _worst(_BoundsValidator, schema, arguments)
    except _MistypedError as error:
        return _brief(str(error))


def _worst(dialect: Any, schema: dict[str, Any] | None, arguments: dict[str, Any]) -> str | None:
    root = {key: value for key, value in (schema or {}).items() if key != "$schema"}  # which would switch dialects
    exact_root, written = _with_ecma_patterns(root)
    loose = dialect(root, registry=Registry(), format_checker=LOOSE_FORMATS)
    exact = dialect(exact_root, registry=Registry(), format_checker=EXACT_FORMATS)
    try:
        error = best_match(loose.iter_errors(arguments)) or best_match(exact.iter_errors(arguments))
    except re.error:  # jsonschema joins them into one, where such flags are out of place
        return "the schema's patternProperties cannot be checked; the owner writes flags such as (?i) as (?i:...)"
    if error is None:
        return None
    message = error.message
    for translated, pattern in written.items():
        message = message.replace(repr(translated), repr(pattern))
    place = ".".join(map(str, error.absolute_path))[:80]
    return f"{place}: {_brief(message)}" if place else _brief(message)


class _ByPattern(dict[str, Any]):
    """Translated patternProperties, in which a $ref still finds a pattern as it was written."""

    def __missing__(self, pattern: str) -> Any:
        return dict(self)[as_ecma(pattern)]


def _with_ecma_patterns(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """A copy, and how each of its patterns was written."""
    copy = json.loads(json.dumps(schema))
    patterns = []
    for part in list(_parts(copy)):
        if "pattern" in part:
            patterns.append(part["pattern"])
            part["pattern"] = as_ecma(part["pattern"])
        if by_pattern := part.get("patternProperties"):
            patterns.extend(by_pattern)
            part["patternProperties"] = _ByPattern({as_ecma(key): inner for key, inner in by_pattern.items()})
    return copy, {as_ecma(pattern): pattern for pattern in patterns}


def _brief(message: str) -> str:
    return message if len(message) <= 200 else f"{message[:80]}…{message[-120:]}"


def schema_fault(schema: dict[str, Any]) -> str | None:
    """What is wrong with a schema. A misspelt keyword would be ignored, and so bound nothing."""
    try:
        Draft202012Validator.check_schema(schema, format_checker=LOOSE_FORMATS)
    except SchemaError as error:
        return f"Not a JSON Schema at '{'.'.join(map(str, error.absolute_path))}': {error.message}."
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
    for part in _parts(schema):
        for keyword in sorted(part.keys() - _KEYWORDS):
            return f"Unknown JSON Schema keyword {keyword!r}. {nearest(keyword, _KEYWORDS)}"
        if "$schema" in part and part is not schema:
            return "$schema belongs only at the top. Remove the inner one."
        if "format" in part and part["format"] not in _FORMATS:
            return f"The format {part['format']!r} is not checked. Use a pattern, or one of {', '.join(_FORMATS)}."
        try:
            resolver.lookup(part.get("$ref", "#"))
        except Unresolvable:
            return f"The $ref {part['$ref']!r} is not within this schema. Define it under $defs."
    return None


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _parts(part)
