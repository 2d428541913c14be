"""The names of action types, which match whatever their letter case, hyphens or spaces."""

import re
import unicodedata
from collections.abc import Iterable

from mcp_setpoint.errors import SetpointError

FORECAST = "forecast"  # reserved: predictions with no action stand under it


def canonical(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\-\u2010-\u2015]+", "_", folded).strip("_")


def type_name(name: str) -> str:
    if not re.fullmatch(r"[\w.]{1,64}", spelling := canonical(name)):
        raise SetpointError(
            f"{name[:80]!r} cannot name an action type.",
            "Use up to 64 letters, digits, dots and underscores, as in pause_campaign.",
        )
    return spelling


def first_match(action_type: str, patterns: Iterable[str]) -> str | None:
    return next((pattern for pattern in patterns if _matches(action_type, pattern)), None)


def _matches(action_type: str, pattern: str) -> bool:
    from wcmatch import fnmatch  # most policies have no interlock, and are spared this import

    return fnmatch.fnmatch(action_type, pattern, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX)
