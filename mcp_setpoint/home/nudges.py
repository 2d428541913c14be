"""The latest frame's nudges, where the prompt hook can read them without the ledger. Standard library only."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.fleet.nudge import Nudge, only_named


def cache_nudges(home: Home, nudges: Iterable[Nudge], frame: float, expires_at: float, folders: Iterable[str]) -> None:
    from mcp_setpoint.home.atomic import replace_file

    cache = {"frame": frame, "expires_at": expires_at, "folders": list(folders), "nudges": list(nudges)}
    content = json.dumps(cache).encode()
    if not home.nudges.exists() or home.nudges.read_bytes() != content:
        replace_file(home.nudges, content)


def cached_nudges(home: Home, workspace: Path, agent: str, now: float) -> list[Nudge]:
    """None, if the cache is missing, damaged or out of date."""
    try:
        return nudges_in(json.loads(home.nudges.read_bytes()), workspace, agent, now)
    except (OSError, ValueError):
        return []


def nudges_in(cache: Any, workspace: Path, agent: str, now: float) -> list[Nudge]:
    try:
        if now >= cache["expires_at"]:
            return []
        if not any(workspace.is_relative_to(folder) for folder in only_named(cache["folders"])):
            return []
        nudges = [Nudge._make(stored) for stored in cache["nudges"]]
        return [nudge for nudge in nudges if nudge.reaches(agent, cache["frame"])]
    except (ValueError, LookupError, TypeError):
        return []
