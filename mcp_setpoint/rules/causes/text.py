"""A line of a log as a reader should see it: text only, with nothing left that could steer a terminal."""

import re
from itertools import pairwise

from mcp_setpoint.rules.spelling import spelt_in_log

_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?"  # colour and cursor movement
    r"|\x1b[\]PX^_][^\x07\x1b\r\n]*(?:\x07|\x1b\\)"  # titles, links and other strings
    r"|\x1b[ -/]*[0-~]"  # character sets and the remaining short sequences
)
# Controls, Unicode's line separators, direction overrides, the byte-order mark and lone surrogates.
_UNSEEN = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")
_SIGNALS = re.compile(r"[\x07\x0e\x0f]")  # the bell, and the shifts with which some terminals end a colour
# A passed check starts a line, or follows output that had no line end, such as a response's body.
_PASSED_CHECK = re.compile(r"(?:^|(?<=[\w}\].]))✓ .*")
OUR_OWN = ("setpoint: ", "✗ ")  # these lines may quote anything


def clean(line: str) -> str:
    """Drop escapes, controls and trailing blanks, expand tabs, and keep the last redrawing of the line."""
    if line.isprintable():
        return line.rstrip()
    for drawing in reversed(_ESCAPE.sub("", line).split("\r")):
        if shown := _UNSEEN.sub("", _backspaced(drawing)).rstrip():
            return shown.expandtabs()
    return ""


def drawings(line: str) -> list[str]:
    """Each text that the line showed until a carriage return or a backspace overwrote it, and last the one that stayed.

    Escapes are dropped. What else cannot be seen is spelt out.
    """
    if line.isprintable():
        return [spelt_in_log(line.rstrip(" "))]
    texts = []
    for drawing in _SIGNALS.sub("", _ESCAPE.sub("", line)).split("\r"):
        texts += [drawing, _backspaced(drawing)] if "\b" in drawing else [drawing]
    shown = [spelt_in_log(text.expandtabs().rstrip(" ")) for text in texts if text.strip(" \t")]
    lost = [text for text, following in pairwise(shown) if not following.startswith(text)]
    return [*lost, *shown[-1:]] or [""]


def without_label(text: str) -> str:
    """A passed check's label says nothing of a failure, whatever its words. On a line of its own, its mark is kept."""
    if "✓" not in text or text.startswith(OUR_OWN):
        return text
    return _PASSED_CHECK.sub("", text) or "✓"


def _backspaced(text: str) -> str:
    if "\b" not in text:
        return text
    kept: list[str] = []
    for piece in text.split("\b"):
        del kept[-1:]
        kept.extend(piece)
    return "".join(kept)
