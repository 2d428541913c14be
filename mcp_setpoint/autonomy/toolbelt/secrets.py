"""secrets.env, and the secrets that a program names without declaring them.

A line that could give a cut or changed value is refused by its number, and never quoted. A program that would run
without a secret that it names is not started.
"""

import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import Files
from mcp_setpoint.rules.autonomy.contact import Contact
from mcp_setpoint.wording import Wording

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

FOR_EVERY_PROGRAM = "PATH"  # a line of secrets.env that needs no declaring
_COMMENT_LINE = r"(?m)^[ \t]*(?:#|//).*"
_COMMENT_BLOCK = r"(?ms)^[ \t]*/\*[\s*].*?\*/"
_DOCSTRING = r'(?ms)(?:\A|^[ \t]*(?:async def|def|class) [^\n]*:$)\s*+r?""".*?"""'
# Only after whole strings: within one, a # is text.
_CODE_THEN_COMMENT = r"""(?m)^((?:[^"'`\\\n]|\\.|"(?>(?:\\.|[^"\\\n])*)"|'[^'\n]*+')*?)[ \t](?:#|//)[ \t].*"""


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
        values[binding.key] = binding.value or ""
        lines[binding.key] = line
    return values


def require_declared(contact: Contact, secrets: Mapping[str, str], files: Files) -> None:
    names = [name for name, value in secrets.items() if value and name not in (*contact.secrets, FOR_EVERY_PROGRAM)]
    if not names:
        return
    texts = [*map(_without_comments, _scripts(contact.run, files)), *contact.run]
    undeclared = []
    for name in sorted(names):
        if any(_uses(text, name) for text in texts):
            undeclared.append(name)
    if undeclared:
        line = f"secrets = {json.dumps([*contact.secrets, *undeclared])}"
        raise SetpointError(
            f"{contact.run[0]} is not started: it names {', '.join(undeclared)} without declaring it.",
            Wording(
                agent=f"The owner puts the line {line} in its table in actions.toml, "
                "and runs `mcp-setpoint policy apply`.",
                person=f"Put the line {line} in its table in actions.toml, and run `mcp-setpoint policy apply`.",
            ),
        )


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        remedy = Wording(agent="The owner makes it readable.", person="Make it readable.")
        raise SetpointError(f"{file} cannot be read: {error.strerror}.", remedy) from None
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


def _scripts(run: tuple[str, ...], files: Files) -> Iterator[str]:
    """The toolbelt's files that these words name, even inside `sh -c`, and scripts named by their full paths."""
    inner_words = re.findall(r"""[^\s"'`;&|<>()=]+""", " ".join(run))
    for word in {*run, *inner_words}:
        if file := files.get(posixpath.normpath(word)):
            yield _as_text(file.content)
        elif word.startswith("/"):
            yield _as_text(_script_at(Path(word)))


def _script_at(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read() if file.read(2) == b"#!" else b""
    except (OSError, ValueError):  # starting it will say what is wrong
        return b""


def _as_text(content: bytes) -> str:
    """Of a compiled program, only the names that are whole strings: a short one could be anywhere by chance."""
    if b"\0" in content:
        content = b" ".join(re.findall(rb"(?<=\0)\w{4,}(?=\0)", content))
    return content.decode(errors="replace")


def _without_comments(script: str) -> str:
    for comment in (_COMMENT_BLOCK, _COMMENT_LINE, _DOCSTRING):
        script = re.sub(comment, "", script)
    return re.sub(_CODE_THEN_COMMENT, r"\1", script)


def _uses(text: str, name: str) -> bool:
    """As a whole word, so X-API-KEY does not name KEY. Nor does a script that first sets a variable of that name."""
    if name not in text:
        return False
    word = re.escape(name)
    mention = rf"(?<=[${{]){word}(?!\w)|(?<!\w)(?<!\w-){word}(?!-?\w)"
    first_line = next((line for line in text.splitlines() if re.search(mention, line)), None)
    if first_line is None:
        return False
    assigned = re.match(rf"(?:export |readonly )?{word}=(.*)", first_line)
    return assigned is None or re.search(mention, assigned[1]) is not None
