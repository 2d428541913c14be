"""interlocks.toml: limits that no score lifts."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.tables.table import Table, Word, flattened, read_by
from mcp_setpoint.rules.autonomy.policy import canonical
from mcp_setpoint.rules.globs import expand_braces, translate_anywhere
from mcp_setpoint.rules.patterns import clean_path

_RANGE_DASH = re.compile(r"(?<=[^\W_])\s*[-\u2010-\u2015]\s*(?=[^\W_][^\[\]]*\])")  # as in [0-9]
_GLOB = re.compile(r"([\w.*?]|\[[!^]?([\w.-]|\[:(alnum|alpha|digit|lower|word|xdigit):\])+\])+")


def _type_patterns(written: str) -> list[str]:
    """An interlock that no name can match would hold nothing back, and look as if it did."""
    patterns = ["-".join(map(canonical, _RANGE_DASH.split(each))) for each in expand_braces(written)]
    if not patterns or not all(map(_can_match, patterns)):
        remedy = 'Give one name or pattern a string, as in "deploy_*".'
        raise SetpointError(f"{written!r} can match no action type.", remedy)
    return patterns


def _can_match(pattern: str) -> bool:
    is_backwards = any(first > last for first, last in re.findall(r"(.)-(.)", pattern))
    return not is_backwards and _GLOB.fullmatch(pattern) is not None


TypePatterns = Annotated[list[Annotated[Word, read_by(_type_patterns)]], AfterValidator(flattened)]


class InterlocksFile(Table):
    never_promote: TypePatterns = Field(default=[])
    """Patterns, such as `deploy_*`, for types that always wait for the owner."""
    forbid: TypePatterns = Field(default=[])
    """Patterns for types that are refused."""
    protect: list[Annotated[Word, read_by(clean_path)]] = Field(default=[])
    """Globs for further paths that agents and their evals cannot change."""

    def resolved(self) -> dict[str, Any]:
        """With `protect` translated, so that hooks need no library."""
        globs = {pattern: [list(glob) for glob in translate_anywhere([pattern])] for pattern in self.protect}
        return self.model_dump() | {"globs": globs}
