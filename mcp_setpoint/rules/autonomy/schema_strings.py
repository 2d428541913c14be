"""A schema's patterns and formats, read as JSON Schema means them where Python's reading is looser."""

import re
import unicodedata
from functools import lru_cache

from jsonschema import FormatChecker

_TOKEN = r"\\.|\[\^?+\]?+(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)|."
_SPACES = r"\t-\r\x20\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_ASCII_ONLY = (r"\d", r"\D", r"\w", r"\W", r"\b", r"\B")

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_EMAIL = rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*"
_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"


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


LOOSE_FORMATS = FormatChecker(["date", "email", "idn-email", "ipv4", "ipv6", "uuid"])
LOOSE_FORMATS.checks("regex")(_is_regex)

EXACT_FORMATS = FormatChecker(["date", "ipv4", "ipv6"])
EXACT_FORMATS.checks("email")(_is_email)
EXACT_FORMATS.checks("idn-email")(_is_idn_email)
EXACT_FORMATS.checks("regex")(_is_regex)
EXACT_FORMATS.checks("uuid")(_is_uuid)
