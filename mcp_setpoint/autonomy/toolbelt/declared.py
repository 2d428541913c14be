"""Finding the secrets that a program names and does not declare. It would run without them, so it is not started."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import Files
from mcp_setpoint.rules.autonomy.contact import Contact

FOR_EVERY_PROGRAM = "PATH"  # a line of secrets.env that needs no declaring
_COMMENT_LINE = r"(?m)^[ \t]*(?:#|//).*"
_COMMENT_BLOCK = r"(?ms)^[ \t]*/\*[\s*].*?\*/"
_DOCSTRING = r'(?ms)(?:\A|^[ \t]*(?:async def|def|class) [^\n]*:$)\s*+r?""".*?"""'
# Only after whole strings: within one, a # is text.
_CODE_THEN_COMMENT = r"""(?m)^((?:[^"'`\\\n]|\\.|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')*?)[ \t](?:#|//)[ \t].*"""


def require_declared(contact: Contact, secrets: Mapping[str, str], files: Files) -> None:
    names = [name for name, value in secrets.items() if value and name not in (*contact.secrets, FOR_EVERY_PROGRAM)]
    if not names:
        return
    texts = [*map(_without_comments, _scripts(contact.run, files)), *contact.run]
    undeclared = sorted(name for name in names if any(_uses(text, name) for text in texts))
    if undeclared:
        line = f"secrets = {json.dumps([*contact.secrets, *undeclared])}"
        raise SetpointError(
            f"{contact.run[0]} is not started: it names {', '.join(undeclared)} without declaring it.",
            f"The owner puts the line {line} in its table in actions.toml, and runs `mcp-setpoint policy apply`.",
        )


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
