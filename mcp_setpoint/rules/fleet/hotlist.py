"""Bringing a hotlist's own entries into line with a frame. All that people wrote in it stays as it is."""

from datetime import datetime
from typing import Any

from mcp_setpoint.rules.fleet.frame import Frame
from mcp_setpoint.rules.fleet.nudge import Nudge

AUTHOR = "mcp-setpoint"
_HISTORY = 50  # of our own entries


def is_hotlist(document: Any) -> bool:
    shapes = {"_meta": dict, "targets": list, "history": list}
    return isinstance(document, dict) and all(
        isinstance(document.get(key, kind()), kind) for key, kind in shapes.items()
    )


def with_nudges(hotlist: dict[str, Any], frame: Frame, now: datetime) -> dict[str, Any]:
    """A nudge that is there already is extended, not added again."""
    targets = hotlist.get("targets", [])
    theirs, ours = [e for e in targets if not _is_ours(e)], {str(e.get("directive")): e for e in targets if _is_ours(e)}
    said = [entry.get("directive") for entry in theirs if isinstance(entry, dict)]
    wanted = [nudge for nudge in frame.nudges if nudge.directive not in said and now < frame.expires_at]
    entries = [_entry(nudge, frame, ours.pop(nudge.directive, {})) for nudge in wanted]
    if theirs + entries == targets:
        return hotlist
    history = [*hotlist.get("history", []), *ours.values()]
    dropped = {id(entry) for entry in list(filter(_is_ours, history))[:-_HISTORY]}
    meta = hotlist.get("_meta", {}) | {"steered_at": _stamp(frame.at)}
    return hotlist | {
        "_meta": meta,
        "targets": theirs + entries,
        "history": [e for e in history if id(e) not in dropped],
    }


def _is_ours(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.get("added_by") == AUTHOR


def _entry(nudge: Nudge, frame: Frame, earlier: dict[str, Any]) -> dict[str, Any]:
    return {
        "title": f"Steering: {nudge.signal}",
        "directive": nudge.directive,
        "nudge_text": f"For about {nudge.intensity:.0%} of agents: {nudge.directive}",
        "intensity": nudge.intensity,
        "added_by": AUTHOR,
        "added_at": earlier.get("added_at", _stamp(frame.at)),
        "expires_at": _stamp(frame.expires_at),
    }


def _stamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
