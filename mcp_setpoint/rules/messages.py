"""Notices as one short message. A title holds only our own words, since some services make a header of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_setpoint.rules.notify import Kind, Notice

LISTED = 5
_WORDS = {  # for one, for several, and what leads its line
    Kind.TRIPPED: ("A breaker tripped", "{} breakers tripped", "Back to manual"),
    Kind.WAITING: ("A request waits for you", "{} requests wait for you", "Waiting"),
    Kind.BLOCKED: ("An agent is blocked", "{} agents are blocked", "Blocked in"),
    Kind.REVIEW: ("The weekly review is due", "", "Grades to review"),
    Kind.UNATTENDED: ("An action ran unattended", "{} actions ran unattended", "Unattended"),
}
# Each service has its own markup and its own escapes, but none gives these look-alikes a meaning.
_LOOK_ALIKES = str.maketrans("@<>&*`~|#[]\\", "＠‹›＆∗ˋ∼∣＃［］＼")


@dataclass(frozen=True)
class Message:
    title: str
    body: str


def message_of(notices: Sequence[Notice], console: str | None) -> Message:
    ordered = sorted(notices, key=lambda notice: list(Kind).index(notice.kind))
    counts = Counter(notice.kind for notice in ordered)
    title = ". ".join(_WORDS[kind][number > 1].format(number) for kind, number in counts.items())
    only = ordered[0].prediction if len(ordered) == 1 else None
    lines = [_line(notice, 240 if len(ordered) == 1 else 100) for notice in ordered[:LISTED]]
    more = [f"And {len(ordered) - LISTED} more."] if len(ordered) > LISTED else []
    return Message(f"Setpoint: {title}", "\n".join([*lines, *more, _where(console, only)]))


def trial_message(channel: str, console: str | None) -> Message:
    return Message("Setpoint: A test", f"The channel {channel} works.\n{_where(console, None)}")


def _line(notice: Notice, room: int) -> str:
    which = f" ({notice.prediction})" if notice.prediction else ""
    detail = f". {as_text(notice.detail, room)}" if notice.detail else ""
    return f"{_WORDS[notice.kind][2]}: {as_text(notice.subject, 64)}{which}{detail}"


def _where(console: str | None, prediction: str | None) -> str:
    if not console:
        return "See: mcp-setpoint inbox"
    return f"{console}/predictions/{prediction}" if prediction else f"{console}/"


def as_text(words: str, limit: int) -> str:
    """An agent's words on one short line, with no markup, mention or link."""
    flat = "".join(filter(str.isprintable, " ".join(words.split())))
    flat = flat if len(flat) <= limit else flat[: limit - 1] + "…"
    flat = re.sub(r"(?<![^\W_])_|_(?![^\W_])", "＿", flat.translate(_LOOK_ALIKES))  # within a word it is no emphasis
    return re.sub(r"(?<=\w)\.(?=[^\W\d]{2})", "․", flat).replace("://", ":∕∕")
