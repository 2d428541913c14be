"""Whether an edit of a policy file changes what it says, or only how that is written.

Both versions are read by today's rules. The snapshot's settings are no guide: an earlier release resolved fewer keys.
"""

import functools
import json
import re
import tomllib
from typing import Any

from mcp_setpoint.home.owner_files import Files, OwnerFile
from mcp_setpoint.rules.durations import parse_duration

_POLICY_FILE = re.compile(r"policies/(actions|autonomy|code|fleet|interlocks|notify)\.toml")
_ABSENT = OwnerFile(b"")


def means_the_same(name: str, before: Files, after: Files) -> bool:
    """Never so of a toolbelt file, a misnamed one, or one that the edit has broken."""
    found = _POLICY_FILE.fullmatch(name)
    if found is None:
        return False
    return _texts_agree(found[1], before.get(name, _ABSENT).content, after.get(name, _ABSENT).content)


@functools.lru_cache(maxsize=12)  # every decision asks, until the edit is applied
def _texts_agree(stem: str, before: bytes, after: bytes) -> bool:
    try:
        old = tomllib.loads(before.decode("utf-8-sig"))
        new = tomllib.loads(after.decode("utf-8-sig"))
        return _spelt(old) == _spelt(new) or _settings_agree(stem, old, new)
    except (ValueError, RecursionError):
        return False


def _spelt(written: dict[str, Any], *, sort_keys: bool = False) -> str:
    """Python's own comparison takes 1 for true, which a schema does not."""
    return json.dumps(written, sort_keys=sort_keys, default=lambda moment: {"\0": repr(moment)})


def _settings_agree(stem: str, old: dict[str, Any], new: dict[str, Any]) -> bool:
    old_settings = _settings(stem, old)
    if old_settings is None:  # an earlier release applied what is now refused
        return _spelt(old, sort_keys=True) == _spelt(new, sort_keys=True)
    return _agree((stem,), old_settings, _settings(stem, new))


def _settings(stem: str, written: dict[str, Any]) -> dict[str, Any] | None:
    """With every default filled in. None if the file is not valid."""
    from mcp_setpoint.home.policy_files import FILES  # slow to import, and an edited comment does not need it

    try:
        return FILES[stem].model_validate(written).resolved()
    except ValueError:
        return None


def _agree(place: tuple[str, ...], old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_agree((*place, key), old[key], new[key]) for key in old)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(_agree(place, *pair) for pair in zip(old, new, strict=True))
    if isinstance(old, str) and isinstance(new, str) and _is_duration(place):
        return parse_duration(old) == parse_duration(new)
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)


def _is_duration(place: tuple[str, ...]) -> bool:
    match place:
        case ("autonomy", "max_due") | ("autonomy", "lapse", _) | ("autonomy", "eligibility", "overdue_after"):
            return True
        case ("actions", "actions", _, "check", "after" | "every") | ("fleet", "frame" | "stale_after"):
            return True
        case ("notify", *_, "at_most_every" | "give_up_after") | ("code", *_, "tests", "timeout"):
            return True
    return False
