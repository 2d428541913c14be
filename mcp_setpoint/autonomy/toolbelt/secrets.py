"""Reading secrets.env. A line that could give a cut or changed value is refused by its number, and never quoted."""

import io
import re
import unicodedata
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from mcp_setpoint.errors import SetpointError

NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_QUOTED = r"""(?s)(?P<quote>["'])(?P<inside>(?:\\.|(?!(?P=quote)).)*)(?P=quote)(?P<after>.*)"""
_PEM = r"(?s)-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----"
_END_OF_BASE64 = r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]+==?|[A-Za-z0-9+/]+=="
_JOINER = r"(?<=[^ -~])[\u200c\u200d](?=[^ -~])"  # invisible, but part of an emoji or of a word in some scripts
_OTHER_QUOTES = "“”„‘’‚«»`´＂＇"
_CHANGING_ESCAPES = {'"': "\\'abfnrtv", "'": "\\"}

# Each is what is wrong with a line, and what the owner does about it.
Fault = tuple[str, str]
_NOT_A_SETTING = ("is not NAME=value, or has a quote that is not closed", "writes it as NAME=value or NAME='value'")
_BAD_NAME = ("does not begin with a name", "writes it as NAME=value, with letters, digits and _ in the name")
_CONTINUES = ("looks like the rest of the value above it", "puts that value on one line, or all of it in quotes")
_INVISIBLE = ("has a control character or an invisible one", "types it again, and saves the file as UTF-8")
_CUT = ("has a # that would cut the value short", "puts the value in single quotes, and any comment after a space")
_ODD_QUOTES = ("has a curly or unmatched quote around its value", "puts the value in plain quotes: NAME='value'")
_TWO_SETTINGS = ("seems to set two names", "gives each its own line, or puts the value in single quotes")
_SWALLOWS = ("opens a quote that takes in the lines after it", "closes the quote where the value ends")
_ESCAPED = ("has a backslash that would change the value", "writes the value exactly as it is, without quotes")


def read_values(file: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    lines: dict[str, int] = {}
    for binding in parse_stream(io.StringIO(_text_of(file))):
        line = _line_of(binding)
        if fault := _fault_in(binding):
            raise _refusal(file, line, fault)
        if binding.key is None:
            continue
        if binding.key in lines:
            raise _refusal(file, line, (f"sets the same name as line {lines[binding.key]}", "removes one of them"))
        values[binding.key], lines[binding.key] = binding.value or "", line
    return values


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SetpointError(f"{file} cannot be read: {error.strerror}.", "The owner makes it readable.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _refusal(file, line, ("is not UTF-8 text", "saves the file as UTF-8")) from None


def _refusal(file: Path, line: int, fault: Fault) -> SetpointError:
    problem, remedy = fault
    return SetpointError(f"{file}: line {line} {problem}, so no secret is used.", f"The owner {remedy}.")


def _line_of(binding: Binding) -> int:
    """The parser counts from the blank lines before it."""
    written = binding.original.string
    blank = written.removesuffix(written.lstrip())
    return binding.original.line + blank.count("\n")


def _fault_in(binding: Binding) -> Fault | None:
    written = binding.original.string.strip()
    if "\0" in written:  # UTF-16 with no byte-order mark is valid UTF-8
        return _INVISIBLE
    if binding.error:
        return _NOT_A_SETTING
    if binding.key is None:
        return None
    if binding.value is None:
        return _NOT_A_SETTING
    if not re.fullmatch(NAME, binding.key):
        return _BAD_NAME
    if re.fullmatch(_END_OF_BASE64, written):
        return _CONTINUES
    if any(map(_is_invisible, re.sub(_JOINER, "", written))):
        return _INVISIBLE
    written_value = written.partition("=")[2].strip()
    if quoted := re.fullmatch(_QUOTED, written_value):
        return _fault_in_quoted(quoted["quote"], quoted["inside"], quoted["after"])
    return _fault_in_bare(written_value, binding.value)


def _is_invisible(character: str) -> bool:
    return character not in "\t\n" and unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp")


def _fault_in_bare(written: str, value: str) -> Fault | None:
    if written != value:
        return _CUT
    if value != value.strip(_OTHER_QUOTES):
        return _ODD_QUOTES
    if value.endswith(("'", '"')) and value.count(value[-1]) % 2:
        return _ODD_QUOTES
    if re.match(r"[^\s=]*\s+(?:export\s+)?[A-Z][A-Z0-9_]*=", value):
        return _TWO_SETTINGS
    return None


def _fault_in_quoted(quote: str, inside: str, after: str) -> Fault | None:
    later_lines = re.sub(_PEM, "", inside).split("\n")[1:]
    if any(map(_stands_by_itself, later_lines)):
        return _SWALLOWS
    if after.startswith("#"):
        return _CUT
    escapes = set(re.findall(r"(?s)\\(.)", inside))
    if re.search(_PEM, inside):  # a key is often kept on one line, with \n for its line ends
        escapes -= {"n", "r"}
    if escapes.intersection(_CHANGING_ESCAPES[quote]):
        return _ESCAPED
    return None


def _stands_by_itself(line: str) -> bool:
    if re.fullmatch(_END_OF_BASE64, line.strip()):
        return False
    return re.match(rf"\s*(?:#|(?:export\s+)?{NAME}\s*=)", line) is not None
