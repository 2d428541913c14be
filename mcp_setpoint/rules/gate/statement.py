"""The user's own definition of done: "done = X", "done when X", "definition of done: X"."""

import re

OPENING = r"(?:definition\s+of\s+done[ \t*_]*(?:[:=]|is\b:?|(?=\n))|done[ \t*_]*(?:=(?!=)|when\b:?|means\b:?))"


def without_opening(statement: str) -> str:
    opening = re.match(rf"(?i)\s*{OPENING}", statement)
    return " ".join(statement[opening.end() if opening else 0 :].split())
