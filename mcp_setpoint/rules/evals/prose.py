"""What an eval's README says in its own voice: all but its comments, code blocks and examples."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_PROSE = re.compile(
    r"^[ \t>]*+(?:[-*+] +|\d{1,3}[.)] +)?(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)"
    r"(?:^[ \t>]*+(?P=fence)[`~]*[ \t]*$|(?P<open_fence>\Z))"
    r"|(?P<span>`[^`\n]*`)"
    r"|(?<!\\)<!--(?s:.*?)(?:-->|(?P<open_comment>\Z))"
    r"|^ *<pre\b(?s:.*?)(?:</pre>|(?P<open_pre>\Z))"
    r"|~~[^~\n]+~~",
    re.MULTILINE,
)
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200a\u202f\u3000]|&nbsp;")
_INVISIBLE = re.compile(r"[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_HOLDS_INDENTED_TEXT = re.compile(r" *(?:[-*+•] |\d{1,3}[.)] |<)")
_EXAMPLE_HEADING = re.compile(r"##+ +(?:an? )?examples?(?: (?:readme|metadata|settings)\S*)?[ :#]*", re.IGNORECASE)
_INTRODUCES_EXAMPLE = re.compile(r"\b(?:examples?|for instance|e\.g\.)[*_]*:[*_ ]*$", re.IGNORECASE)
_MAY_HAVE_MORE_TO_BLANK = re.compile(r"```|    |\t|[Ee]xample|EXAMPLE|instance|[Ee]\.g\.")
_BOUNDARY = re.compile(r"#{1,6} |-{3,} *$")


class Prose(NamedTuple):
    text: str  # every line keeps its number
    unclosed: str = ""  # a comment or a code block that runs on to the end
    unclosed_at: int = 0  # its first line


def prose_of(readme: str) -> Prose:
    text = readme.replace("\r\n", "\n").replace("\r", "\n")
    text = _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text))
    unclosed, unclosed_at = "", 0

    def blanked(found: re.Match[str]) -> str:
        nonlocal unclosed, unclosed_at
        if found.lastgroup in ("open_fence", "open_comment", "open_pre"):
            unclosed, unclosed_at = found[0], text.count("\n", 0, found.start()) + 1
        if found["span"]:
            return found["span"]
        mark = "```" if found["fence"] else ""  # it may be the example that the line above introduces
        return mark + "\n" * found[0].count("\n")

    prose = _NOT_PROSE.sub(blanked, text)
    if _MAY_HAVE_MORE_TO_BLANK.search(prose):
        lines = prose.split("\n")
        for index in [*_indented_code(lines), *_examples(lines)]:
            lines[index] = ""
        prose = "\n".join("" if line == "```" else line for line in lines)
    return Prose(prose, unclosed, unclosed_at)


def _indented_code(lines: list[str]) -> Iterator[int]:
    is_code = may_be_code = False
    for index, line in enumerate(lines):
        if not line.strip():
            is_code = may_be_code
        elif not line.startswith(("    ", "\t")):
            is_code, may_be_code = False, not line.startswith(" ") and not _HOLDS_INDENTED_TEXT.match(line)
        elif is_code:
            yield index


def _examples(lines: list[str]) -> Iterator[int]:
    """A section that is headed "Example", and the block that follows "For example:"."""
    for index, line in enumerate(lines):
        is_section = bool(_EXAMPLE_HEADING.fullmatch(line))
        if not is_section and not (":" in line and _INTRODUCES_EXAMPLE.search(line[-40:])):
            continue
        has_begun = False
        for later in range(index + 1, len(lines)):
            is_blank = not lines[later].strip()
            ends_block = has_begun and (is_blank or _INTRODUCES_EXAMPLE.search(lines[later - 1][-40:]))
            if _BOUNDARY.match(lines[later]) or (ends_block and not is_section):
                break
            has_begun = has_begun or not is_blank
            yield later
