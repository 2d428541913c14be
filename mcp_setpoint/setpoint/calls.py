"""A tool call as a hook sees it, in words that are the same for every client."""

from typing import Any, NamedTuple

# The server answers these for one conversation, and only a hook can tell it which.
CLAIMED_TOOLS = ("check_gate", "run_evals", "get_report", "cancel_run", "report_blocked")


class Edit(NamedTuple):
    """A change to one file. `old` is None where the whole file is replaced, and `new` is "" where it is deleted."""

    path: str  # as the client gave it, perhaps relative
    old: str | None
    new: str
    everywhere: bool = False  # each occurrence of `old` is replaced


class ToolCall(NamedTuple):
    tool: str
    input: dict[str, Any]
    id: str | None = None  # the same if the hook fires twice for one call
    edits: tuple[Edit, ...] = ()
    command: str | None = None

    @property
    def is_ours(self) -> bool:
        return plain_name(self.tool).startswith("setpoint_")


def plain_name(tool: str) -> str:
    """Clients spell one tool mcp__mail__send, mcp_mail_send, mail_send or MCP:mail.send."""
    words = tool.casefold().translate(dict.fromkeys(map(ord, ":./-"), "_")).split("_")
    return "_".join(filter(None, words)).removeprefix("mcp_")


def lines_changed(edit: Edit, content: str) -> int:
    """A line that is reworded counts once. `content` is the file as it is now."""
    from collections import Counter

    old, new = Counter((content if edit.old is None else edit.old).splitlines()), Counter(edit.new.splitlines())
    times = content.count(edit.old) if edit.everywhere and edit.old else 1
    return max((old - new).total(), (new - old).total(), 1) * max(times, 1)
